"""How often the quality check raises a false alarm, how often it finds a fall, and what the join costs.

    python -m benchmarks.quality [--trials 4000] [--rows 1000000]

docs/measurements.md gives the figures.
"""

import argparse
import base64
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import special

from pipelines import Gate, QualityPipeline
from pipelines.functions.judge_quality import summary
from pipelines.specs.jobs.own_scripts import SCRIPTS

sys.path.insert(0, str(SCRIPTS))

from labels import Labels
from predictions import Predictions
from quality_script import ScoresInTime

FLOOR, LABELS = 0.85, 2000


def settings_of(gate: Gate) -> dict[str, Any]:
    """What the job of such a pipeline is given."""
    return QualityPipeline("m", "s3://lake/labels/", label="y", gate=gate).job_settings


def draw(random: Any, rows: int, auc: Any, positives: float) -> tuple[Any, Any]:
    """Labels, and normal scores whose true AUC is `auc`."""
    labels = random.random(rows) < positives
    return labels.astype(int), special.expit(random.normal(size=rows) + labels * 2**0.5 * special.ndtri(auc))


def is_degraded(settings: dict[str, Any], labels: Any, scores: Any, regions: Any) -> bool:
    model = Predictions(scores.tolist(), Labels(pa.array(labels).cast(pa.string())))
    (wanted,) = settings["metrics"]
    slices = (list("abcde"), regions) if wanted["by"] else None
    score = ScoresInTime({"candidate": model}).of_gate(wanted, slices)
    return bool(summary(settings["gates"], {"scores": [score], "rows": 0, "unmatched": 0})["degraded"])


def simulate(trials: int) -> None:
    plain, sliced = (settings_of(Gate("auc", minimum=FLOOR, by=by)) for by in (None, "region"))
    halves = np.repeat([FLOOR, FLOOR - 0.1], LABELS // 2)
    print(f"The gate's minimum is {FLOOR}, and a check has {LABELS:,} labels.")
    print("true AUC       positives  slices  checks  degraded")
    for name, auc, positives, settings, count in [
        *((f"{FLOOR:.2f}", FLOOR, share, plain, trials) for share in (0.5, 0.3, 0.1, 0.02)),
        (f"{FLOOR:.2f}", FLOOR, 0.3, sliced, trials // 4),
        (f"{FLOOR + 0.01:.2f}", FLOOR + 0.01, 0.3, plain, trials // 4),
        *(
            (f"{FLOOR - 0.05:.2f}", FLOOR - 0.05, share, plain, trials // 4)
            for share in (0.5, 0.3, 0.2, 0.1, 0.02)
        ),
        ("0.85, then 0.75", halves, 0.3, plain, trials // 4),
    ]:
        random = np.random.default_rng(1)
        alarms = sum(
            is_degraded(settings, *draw(random, LABELS, auc, positives), random.integers(5, size=LABELS))
            for _ in range(count)
        )
        print(
            f"{name:<15}{positives:>9.0%}  {5 * (settings is sliced):>6}  {count:>6}  {alarms / count:>8.1%}",
            flush=True,
        )


def write_capture(folder: Path, rows: int) -> None:
    """Requests of one row of 20 columns each, over two weeks, and a label for each in another order."""

    def half(text: str) -> dict[str, str]:
        data = base64.b64encode(text.encode()).decode()
        return {"observedContentType": "text/csv", "encoding": "BASE64", "data": data}

    labels, scores = draw(random := np.random.default_rng(0), rows, FLOOR, 0.3)
    request = half(",".join(f"{each:.4f}" for each in random.random(20)))
    with (folder / "live/captured.jsonl").open("w") as file:
        for n in range(rows):
            metadata = {
                "inferenceId": f"{n:036x}",
                "inferenceTime": f"2026-01-{1 + 14 * n // rows:02}T12:00:00Z",
            }
            halves = {"endpointInput": request, "endpointOutput": half(str(scores[n]))}
            file.write(json.dumps({"captureData": halves, "eventMetadata": metadata}) + "\n")
    with (folder / "labels/labels.csv").open("w") as file:
        file.write("inference_id,y\n")
        file.writelines(f"{n:036x},{labels[n]}\n" for n in random.permutation(rows))


def cost(rows: int) -> tuple[float, float]:
    """The processor's seconds and the peak megabytes of the job's script."""
    with tempfile.TemporaryDirectory() as name:
        for each in ("live", "labels"):
            Path(name, each).mkdir()
        write_capture(folder := Path(name), rows)
        found = {
            "live": "live",
            "releases": {"live": {"live/": None}},
            "is_batch": False,
            "columns": None,
            "points": [],
        }
        window = {"start": "2026-01-01T00:00:00Z", "end": "2026-01-15T00:00:00Z"}
        (folder / "settings.json").write_text(json.dumps(found | window))
        places = dict.fromkeys(["SM_CHANNEL_PREDICTIONS", "SM_CHANNEL_SETTINGS", "SM_OUTPUT_QUALITY"], name)
        job = subprocess.Popen(
            [
                sys.executable,
                SCRIPTS / "quality_script.py",
                json.dumps(settings_of(Gate("auc", minimum=FLOOR))),
            ],
            env=os.environ | places | {"SM_CHANNEL_LABELS": str(folder / "labels")},
        )
        _, status, usage = os.wait4(job.pid, 0)
        assert status == 0
        assert json.loads((folder / "quality.json").read_text())["releases"]["live"]["rows"] == rows
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    (small_time, small_peak), (large_time, large_peak) = cost(arguments.rows // 10), cost(arguments.rows)
    print(
        f"Ten times the rows take {large_time / small_time:.1f} times the time ({large_time:.0f} s),", end=" "
    )
    print(f"and {large_peak:.0f} MB in place of {small_peak:.0f} MB.", flush=True)
    simulate(arguments.trials)


if __name__ == "__main__":
    main()
