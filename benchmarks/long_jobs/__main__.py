"""What a NaN at 80% of a job costs with the real Trainer and Lightning. It needs `make images`.

    python -m benchmarks.long_jobs [--seconds 60] [--seed 0]

docs/measurements.md gives the figures.

It runs on the local cloud, on scikit-learn's digits. Each step sleeps, and the loss is made NaN unless the
optimizer's rate is lower than it was given.
"""

import argparse
import tempfile
from itertools import product
from typing import Any

from benchmarks.long_jobs.measure import LIBRARIES, measure
from benchmarks.tables import table
from pipelines.local import LocalCloud

# Without checkpoints, a search would go on to further rates. It is held to the least that it can cost.
CASES: dict[str, dict[str, Any]] = {
    "No NaN": {"checkpoints": False, "nan_at": 2, "max_attempts": 1, "seconds": 0},
    "NaN, no checkpoints": {"checkpoints": False, "max_attempts": 2},
    "NaN, checkpoints": {"checkpoints": True},
}

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60, help="of a whole job")
parser.add_argument("--seed", type=int, default=0)
given, rows = vars(parser.parse_args()), []
for script, case in product(LIBRARIES, CASES):
    with tempfile.TemporaryDirectory() as folder, LocalCloud(folder):
        found = measure(script, **given | CASES[case])
    rows.append([script, case, f"{found.whole_runs:.2f}", f"{found.accuracy:.3f}"])
print(table(["Script", "Case", "Whole runs", "Accuracy"], rows))
