"""How often the drift check raises a false alarm, how often it finds a shift, and the memory that it takes.

    python -m benchmarks.drift [--trials 100]

Where Evidently is installed, its default tests judge the same windows. docs/measurements.md gives the figures.

The columns are continuous ones of four shapes, counts, flags and categories. The reference has 2,000 rows. A
false alarm is any column that is called drifted where none has moved.
"""

import argparse
import base64
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pipelines.specs.jobs.own_scripts import SCRIPTS

sys.path.insert(0, str(SCRIPTS))

from cells import as_text
from column_values import Values
from drift_statistics import compare_columns

REFERENCE_ROWS, CONTINUOUS = 2000, 12


def table(random: Any, rows: int) -> dict[str, Any]:
    """Twelve continuous columns of four shapes, two of counts, two flags and four of categories."""
    shapes = [random.normal, random.uniform, random.exponential, random.lognormal]
    columns = [shapes[n % 4](size=rows) for n in range(CONTINUOUS)]
    columns += [random.poisson(mean, rows) for mean in (1, 20)]
    columns += [random.binomial(1, share, rows) for share in (0.5, 0.05)]
    for count in (3, 6, 12, 50):
        weights = 1 / np.arange(1, count + 1)
        columns.append(random.choice([f"c{n}" for n in range(count)], rows, p=weights / weights.sum()))
    return {f"column {n}": values for n, values in enumerate(columns)}


def values(column: Any) -> Values:
    return Values(as_text(pa.array(column)))


def ours(reference: dict[str, Any], current: dict[str, Any]) -> set[str]:
    found = compare_columns(
        {name: (values(reference[name]), values(current[name])) for name in reference}, 0.1
    )
    return {each["name"] for each in found if each["drifted"]}


def evidently(reference: dict[str, Any], current: dict[str, Any]) -> set[str]:
    """The test and the threshold that its drift preset picks for each column."""
    import pandas as pd
    from evidently.legacy.calculations.stattests import get_stattest
    from evidently.legacy.core import ColumnType

    found = set()
    for name in reference:
        pair = pd.Series(reference[name]), pd.Series(current[name])
        kind = ColumnType.Categorical if reference[name].dtype.kind == "U" else ColumnType.Numerical
        if get_stattest(*pair, kind, None)(*pair, kind, None).drifted:
            found.add(name)
    return found


def simulate(trials: int) -> None:
    checks = {"ours": ours} | ({"Evidently": evidently} if importlib.util.find_spec("evidently") else {})
    print("window  trials  check       any false alarm  half the columns  shift found")
    for rows in (500, 5000, 50_000):
        random, count = np.random.default_rng(rows), trials if rows < 50_000 else trials // 20
        tally = {name: np.zeros(3) for name in checks}
        for trial in range(count):
            reference, current, moved = (
                table(random, REFERENCE_ROWS),
                table(random, rows),
                f"column {trial % CONTINUOUS}",
            )
            shifted = current | {moved: current[moved] + 0.5 * reference[moved].std()}
            for name, check in checks.items():
                alarms = check(reference, current)
                tally[name] += [
                    bool(alarms),
                    len(alarms) >= len(reference) / 2,
                    moved in check(reference, shifted),
                ]
        for name, (any_column, half, found) in tally.items():
            shares = f"{any_column / count:>15.1%}  {half / count:>16.1%}  {found / count:>11.1%}"
            print(f"{rows:>6}  {count:>6}  {name:<10}  {shares}", flush=True)


def cost(rows: int) -> tuple[float, float]:
    """The seconds and the peak megabytes of the job's script, on requests of one row each."""
    with tempfile.TemporaryDirectory() as name:
        folder, random = Path(name), np.random.default_rng(0)
        (folder / "reference").mkdir()
        lines = [",".join(map(str, row)) for row in zip(*table(random, REFERENCE_ROWS).values(), strict=True)]
        (folder / "reference/rows.csv").write_text("\n".join(lines))
        with (folder / "captured.jsonl").open("w") as file:
            for n in range(rows):
                data = base64.b64encode(lines[n % len(lines)].encode()).decode()
                half = {"observedContentType": "text/csv", "encoding": "BASE64", "data": data}
                event = {"captureData": {"endpointInput": half}, "eventMetadata": {"inferenceTime": "2026"}}
                file.write(json.dumps(event) + "\n")
        settings = {"start": "", "columns": None, "is_evaluation": False, "has_predictions": False}
        (folder / "settings.json").write_text(
            json.dumps(settings | {"min_rows": 500, "min_reference_rows": 100, "min_distance": 0.1})
        )
        places = dict.fromkeys(
            ["SM_CHANNEL_CAPTURED", "SM_CHANNEL_PREDICTIONS", "SM_CHANNEL_SETTINGS", "SM_OUTPUT_DRIFT"], name
        )
        environment = os.environ | places | {"SM_CHANNEL_REFERENCE": str(folder / "reference")}
        began = time.monotonic()
        job = subprocess.Popen([sys.executable, SCRIPTS / "drift_script.py"], env=environment)
        _, status, usage = os.wait4(job.pid, 0)
        assert status == 0
        return time.monotonic() - began, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    trials = parser.parse_args().trials
    (small_time, small_peak), (large_time, large_peak) = cost(100_000), cost(1_000_000)
    print(
        f"Ten times the rows take {large_time / small_time:.1f} times the time ({large_time:.0f} s)", end=" "
    )
    print(f"and {large_peak / small_peak:.2f} times the memory ({large_peak:.0f} MB).", flush=True)
    simulate(trials)


if __name__ == "__main__":
    main()
