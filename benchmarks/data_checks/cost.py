"""What an evaluation with its checks costs, beside reading the rows with pandas and scoring them once.

    python -m benchmarks.data_checks.cost

Each side runs as whole processes, imports included. Times are processor seconds. Scoring's memory is measured too.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.tables import table
from pipelines.specs.jobs.own_scripts import SCRIPTS

BASELINE = """
import sys, pandas, sklearn.metrics
rows = pandas.read_csv(sys.argv[1])
sklearn.metrics.average_precision_score(rows.y, rows.x0)
"""
# A child starts with its parent's peak of memory, so a small process stands between this one and the job.
MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measured(*words: Any, **folders: Path) -> Cost:
    for name, folder in folders.items():
        if name.startswith("OUTPUT"):
            folder.mkdir(exist_ok=True)
    environment = os.environ | {f"SM_{name}": str(folder) for name, folder in folders.items()}
    printed = subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, words)], env=environment)
    return Cost(*map(float, printed.split()))


def write_rows(folder: Path, rows: int, columns: int, seed: int) -> Path:
    random = np.random.default_rng(seed)
    features = {f"x{n}": random.normal(size=rows).round(4) for n in range(columns)}
    folder.mkdir()
    label = (features["x0"] + random.normal(size=rows) > 2.5).astype(int)
    pyarrow.csv.write_csv(pa.table(features | {"y": label}), folder / "rows.csv")
    return folder


def write_replies(requests: list[Any], folder: Path) -> None:
    folder.mkdir(parents=True)
    random = np.random.default_rng(len(folder.name))
    for name, _, sent in requests:
        (folder / f"{name}.out").write_text("\n".join(map("{:.6f}".format, random.random(sent))))


def evaluation(folder: Path, rows: int, columns: int) -> list[Cost]:
    """Against a live model's profile and as many training rows, with two models and an interval."""

    def rows_job(data: Path, **found: Path) -> Cost:
        (folder / "settings.json").write_text(
            json.dumps({"live_columns": None, "has": dict.fromkeys(found, True)})
        )
        settings = {"name": "test", "label": "y", "content_type": "text/csv", "is_folder": False}
        inputs = {
            f"CHANNEL_CHECKS_{name.upper()}": each for name, each in (found | {"settings": folder}).items()
        }
        outputs = {"OUTPUT_FEATURES": folder / "features", "OUTPUT_LABELS": stored}
        return measured(
            SCRIPTS / "evaluation_rows_script.py",
            json.dumps(settings),
            CHANNEL_TEST=data,
            **inputs,
            **outputs,
        )

    stored, training = folder / "labels", write_rows(folder / "training", rows, columns, 1)
    rows_job(write_rows(folder / "earlier", min(rows, 50_000), columns, 2))
    profile = shutil.copytree(stored, folder / "profile")
    first = rows_job(folder / "test", profile=profile, training=training)
    assert json.loads((stored / "checks.json").read_text()) == []
    for whose in ("candidate", "live-1"):
        write_replies(json.loads((stored / "requests.json").read_text()), folder / "replies" / whose)
    wanted = json.dumps({"seed": 0, "metrics": [{"metric": "pr_auc", "confidence": 0.95}]})
    places = {
        "CHANNEL_LABELS": stored,
        "CHANNEL_PREDICTIONS": folder / "replies",
        "OUTPUT_EVALUATION": folder,
    }
    second = measured(SCRIPTS / "evaluation_metrics_script.py", wanted, **places)
    assert json.loads((folder / "evaluation.json").read_text())["scores"][0]["difference"]
    return [first, second]


def scoring(folder: Path) -> float:
    """The higher peak of its two jobs."""
    settings: dict[str, Any] = {"columns": None, "exclude": [], "content_type": "text/csv", "instances": 1}
    (folder / "settings.json").write_text(json.dumps(settings))
    kept, plans, replies = folder / "kept", folder / "plans", folder / "scored"
    outputs = {"OUTPUT_FEATURES": folder / "sent", "OUTPUT_ROWS": kept, "OUTPUT_PLANS": plans}
    first = measured(
        SCRIPTS / "scoring_rows_script.py", CHANNEL_DATA=folder / "test", CHANNEL_SETTINGS=folder, **outputs
    )
    write_replies(json.loads(next(plans.iterdir()).read_text())["files"]["rows.csv"], replies)
    inputs = {"CHANNEL_ROWS": kept, "CHANNEL_PLANS": plans, "CHANNEL_PREDICTIONS": replies}
    second = measured(
        SCRIPTS / "scoring_join_script.py", "--keep-input", OUTPUT_SCORES=folder / "scores", **inputs
    )
    return max(first.megabytes, second.megabytes)


def main() -> None:
    lines = []
    for rows, columns in ((100_000, 20), (1_000_000, 20), (20_000, 100), (20_000, 1000)):
        with tempfile.TemporaryDirectory() as name:
            data = write_rows((folder := Path(name)) / "test", rows, columns, 0)
            baseline, jobs = measured("-c", BASELINE, data / "rows.csv"), evaluation(folder, rows, columns)
            seconds = sum(each.seconds for each in jobs)
            lines.append(
                [
                    f"{rows:,} by {columns:,}",
                    " + ".join(f"{each.seconds:.1f}" for each in jobs) + " s",
                    f"{baseline.seconds:.1f} s",
                    f"{seconds / baseline.seconds:.1f}",
                    f"{max(each.megabytes for each in jobs):.0f} MB",
                    f"{scoring(folder):.0f} MB" if columns == 20 else "-",
                ]
            )
    print(
        table(
            ["Rows by columns", "The two jobs", "pandas and scikit-learn", "Ratio", "Memory", "Scoring's"],
            lines,
        )
    )


if __name__ == "__main__":
    main()
