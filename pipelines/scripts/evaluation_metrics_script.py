"""Scores the candidate's and the live model's predictions against the labels, and writes `evaluation.json`."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any

from model_replies import read_replies
from paired_bootstrap import Bootstrap, value
from predictions import Labels, Predictions
from table_files import BadData


def evaluate(labels_folder: Path, replies: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """`replies` has the folder `candidate`, and `live-<n>` for each time that a live model was scored.

    `scores` has an entry for each metric and confidence in `settings`. A `problem` says whose it is in `of`.
    """
    stored = json.loads((labels_folder / "labels.json").read_text())
    labels, wanted = Labels(stored["label"], settings.get("classes")), settings["metrics"]
    folders = {"candidate": replies / "candidate", "live": max(replies.glob("live-*"), default=None)}
    scores: list[dict[str, Any]] = [{} for _ in wanted]
    report, models = {"rows": len(labels.values), "scores": scores}, {}
    prefer_labels = all(metric in ("accuracy", "f1") for metric, _ in wanted)
    for whose, folder in folders.items():
        try:
            if folder:
                read = read_replies(folder, len(labels.values), prefer_labels=prefer_labels)
                models[whose] = Predictions(read, labels)
                for n, (metric, _) in enumerate(wanted):
                    scores[n][whose] = value(metric, models[whose])
        except BadData as error:
            return {**report, "problem": str(error), "of": whose}
    if "live" in models:
        try:
            bootstrap = Bootstrap(len(labels.values), stored.get("group"), settings["seed"])
        except BadData as error:
            return {**report, "problem": str(error), "of": "live"}
        for n, (metric, confidence) in enumerate(wanted):
            scores[n]["difference"] = bootstrap.interval(
                metric, models["candidate"], models["live"], confidence
            )
    return report


def main() -> None:
    labels, replies, output = (
        Path(os.environ[f"SM_{name}"])
        for name in ("CHANNEL_LABELS", "CHANNEL_PREDICTIONS", "OUTPUT_EVALUATION")
    )
    report = json.dumps(evaluate(labels, replies, json.loads("".join(sys.argv[1:]))))
    (output / "evaluation.json").write_text(report)
    print(report)


if __name__ == "__main__":
    main()
