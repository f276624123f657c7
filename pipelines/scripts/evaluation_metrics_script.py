"""Scores the candidate's and the live model's predictions against the labels, and writes `evaluation.json`."""

import json
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from evaluation_scores import NotScored, Scores
from labels import Labels, distinct
from model_replies import read_replies
from own_job import BadData, arguments, channel, output, read_json, run
from own_metrics import load
from predictions import Predictions


def evaluate(stored: Path, replies: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """`replies` has the folder `candidate`, and `live-<n>` for each time that a live model was scored.

    `scores` has an entry for each of the `metrics` in `settings`. A `problem` says whose it is in `of`. If it is the
    live model's, the candidate is scored alone.
    """
    table, requests = pq.read_table(stored / "labels.parquet"), read_json(stored / "requests.json")
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    labels = Labels(columns["label"], settings.get("classes"))
    groups = distinct(columns["group"])[1] if "group" in columns else None
    functions = {
        name: load(settings["code"], *place) for name, place in settings.get("functions", {}).items()
    }
    frame = cache(lambda: pq.read_table(stored / "rows.parquet").to_pandas())

    def model(whose: str, folder: Path) -> Predictions:
        try:
            read = list(chain.from_iterable(read_replies(folder, requests)))
            return Predictions(read, labels, settings.get("prediction"))
        except BadData as error:
            raise NotScored(whose, error) from None

    def report(folders: dict[str, Path]) -> dict[str, Any]:
        models = {whose: model(whose, folder) for whose, folder in folders.items()}
        scores, found = Scores(models, groups, settings["seed"], functions, frame), []
        for wanted in settings["metrics"]:
            by = columns.get(f"by {wanted.get('by')}")
            found.append(scores.of_gate(wanted, None if by is None else distinct(by)))
        return {"rows": len(labels), "scores": found}

    candidate, live = {"candidate": replies / "candidate"}, max(replies.glob("live-*"), default=None)
    try:
        try:
            return report(candidate | ({"live": live} if live else {}))
        except NotScored as error:
            if error.whose != "live":
                raise
            return report(candidate) | {"problem": str(error), "of": "live"}
    except NotScored as error:
        return {"rows": len(labels), "scores": [], "problem": str(error), "of": "candidate"}


def main() -> None:
    report = json.dumps(evaluate(channel("labels"), channel("predictions"), arguments()))
    (output("evaluation") / "evaluation.json").write_text(report)
    print(report)


if __name__ == "__main__":
    run(main)
