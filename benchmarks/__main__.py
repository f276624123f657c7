"""`make bench`: all but the longer studies, `python -m benchmarks.repair` and `python -m benchmarks.tuning`."""

import subprocess
import sys

# Each in a process of its own, because one of them measures its peak of memory.
for name in ("speed", "data", "scan", "evaluation", "data_checks", "data_checks.cost", "earlier_rows"):
    print(f"\n# {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
