"""Joins each release's predictions to their labels, works out the gates' metrics, and writes `quality.json`."""

import json
import sys
from array import array
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from evaluation_rows import check_slices, slice_names
from evaluation_scores import Scores, Undefined
from labels import Labels, distinct
from late_labels import Key, LateLabels
from own_job import BadData, arguments, channel, output, run, run_settings
from own_metrics import load
from past_predictions import CapturedPredictions, Predicted, scored_rows
from predictions import Predictions

# As Python's objects, replies take ten times the room. Beyond this, a sample of the rows is scored.
_MOST_CHARACTERS = 30_000_000
_FEWEST_IN_A_PERIOD, _MOST_POINTS = 30, 500


class ScoresInTime(Scores):
    # With an evaluation's few stretches, a model that fails halfway through the window would look like noise.
    stretches = 40


class _Log:
    """One release's predictions, oldest first, in little memory. `numbers` numbers the keys of all releases."""

    def __init__(self, predictions: Iterable[Predicted], numbers: dict[Key, int]) -> None:
        keys, times, self.replies, self.cells = array("q"), array("d"), list[str](), list[Any]()
        self.in_batches = 0
        """The rows that share their request's id with others."""
        for each in predictions:
            key = each.key if each.key is None or each.row is None else (each.key, each.row)
            keys.append(-1 if key is None else numbers.setdefault(key, len(numbers)))
            times.append(datetime.fromisoformat(each.time).timestamp())
            self.replies.append(json.dumps(each.reply))
            self.cells += [sys.intern(cell or "") for cell in each.cells]
            self.in_batches += each.row is not None
        self.keys, self.times = np.array(keys, int), np.array(times)

    def last_of_each_key(self, rows: Any) -> Any:
        """A row that was sent again is no further evidence."""
        backwards = rows[np.argsort(self.times[rows], kind="stable")][::-1]
        return backwards[np.sort(np.unique(self.keys[backwards], return_index=True)[1])][::-1]


class _Joined:
    """The labels of all releases' predictions."""

    def __init__(self, labels: LateLabels, numbers: dict[Key, int], settings: Mapping[str, Any]) -> None:
        self._settings, self._of_requests = settings, labels.lacking
        found, self._roles, self._whole = labels.join(numbers)
        # The last place is for the rows with no key.
        self._label_of = np.full(len(numbers) + 1, -1)
        self._label_of[[numbers[key] for key in found]] = list(found.values())
        self.unused = labels.count - len(self._roles)
        self._functions = {
            name: load(settings["code"], *each) for name, each in settings["functions"].items()
        }

    def report(self, log: _Log) -> dict[str, Any]:
        keyed = np.flatnonzero(log.keys >= 0)
        once = log.last_of_each_key(keyed)
        rows = self._labelled(log, once)
        report = {
            "rows": len(rows),
            "unmatched": len(once) - len(rows) + len(log.keys) - len(keyed),
            "duplicates": len(keyed) - len(once),
            "in_batches": log.in_batches,
            "last": log.times.max(initial=0),
            "scores": [],
        }
        if len(rows) < self._settings["min_rows"]:
            return report
        try:
            scores, slices = self._scores(log, rows)
            return report | {"scores": [_score(scores, each, slices) for each in self._settings["metrics"]]}
        except Undefined as error:
            return report | {"undefined": str(error)}
        except BadData as error:
            return report | {"problem": str(error)}

    def points(self, log: _Log) -> Iterator[dict[str, Any]]:
        """For the chart: the metrics of each period that has enough rows."""
        settings, rows = self._settings, self._labelled(log, np.arange(len(log.keys)))
        starts = log.times[rows] // settings["period"] * settings["period"]
        for start in np.unique(starts):
            if len(own := log.last_of_each_key(rows[starts == start])) >= _FEWEST_IN_A_PERIOD:
                with suppress(BadData):
                    scores = self._scores(log, own)[0]
                    values = {
                        gate["name"]: scores.of_gate(wanted | {"is_alone": False})["candidate"]
                        for gate, wanted in zip(settings["gates"], settings["metrics"], strict=True)
                    }
                    yield {"start": start, "time": log.times[own].mean(), "values": values}

    def _labelled(self, log: _Log, rows: Any) -> Any:
        return rows[self._label_of[log.keys[rows]] >= 0]

    def _scores(self, log: _Log, rows: Any) -> tuple[Scores, dict[str, Any]]:
        if (size := sum(len(log.replies[n]) for n in rows)) > _MOST_CHARACTERS:
            rows = rows[np.random.default_rng(0).random(len(rows)) < _MOST_CHARACTERS / size]
        places = self._label_of[log.keys[rows]]
        roles = {name: self._roles[name].take(places).combine_chunks() for name in self._roles.column_names}
        for n, column in enumerate(self._of_requests):
            cells = pa.array(log.cells[n :: len(self._of_requests)], pa.string())
            roles[f"by {column}"] = slice_names(cells.take(rows))
        if len(only := distinct(roles["label"])[0]) == 1:
            raise Undefined(
                "candidate", f"all its labels are {only[0]!r:.60}. The other rows need theirs too."
            )
        model = Predictions(
            [json.loads(log.replies[n]) for n in rows],
            Labels(roles["label"], self._settings["classes"]),
            self._settings["prediction"],
        )
        groups = distinct(roles["group"].fill_null(""))[1] if "group" in roles else None
        frame = self._whole and self._whole.take(places).to_pandas
        return ScoresInTime(
            {"candidate": model}, groups, self._settings["seed"], self._functions, frame
        ), roles


def _score(scores: Scores, wanted: Mapping[str, Any], roles: Mapping[str, Any]) -> dict[str, Any]:
    if wanted["by"] is None:
        return scores.of_gate(wanted)
    check_slices(role := f"by {wanted['by']}", roles[role])
    return scores.of_gate(wanted, distinct(roles[role]))


def check_quality(predictions: Path, labels: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings` has the `releases`, each with the folders of `predictions` that are its own. One of them is `live`."""
    truth, numbers, logs, counts = LateLabels(labels, settings), dict[Key, int](), {}, {}
    for name, folders in settings["releases"].items():
        try:
            logs[name], counts[name] = _read(predictions, folders, settings, truth.lacking, numbers)
        except BadData:
            # An earlier release may have been sent other requests.
            if name == settings["live"]:
                raise
    joined = _Joined(truth, numbers, settings)
    numbers.clear()
    releases = {
        name: joined.report(log) | counts[name]
        for name, log in logs.items()
        if len(log.keys) or counts[name]["skipped_requests"]
    }
    if problem := releases.get(settings["live"], {}).get("problem"):
        raise BadData(str(problem).replace("the Evaluation", "the QualityPipeline"))
    points = [each | {"release": name} for name, log in logs.items() for each in joined.points(log)]
    return {
        "gates": settings["gates"],
        "releases": releases,
        "labels": truth.count,
        "unmatched_labels": joined.unused,
        "points": _after_earlier_points(points, settings),
    }


def _after_earlier_points(points: list[dict[str, Any]], settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A period that began before the window keeps the point that an earlier check gave it, from more of its rows."""
    start = datetime.fromisoformat(settings["start"]).timestamp()
    earlier = [each for each in settings["points"] if each["start"] < start]
    merged = {(each["release"], each["start"]): each for each in (*points, *earlier)}
    return sorted(merged.values(), key=lambda each: each["time"])[-_MOST_POINTS:]


def _read(
    root: Path,
    folders: Mapping[str, str | None],
    settings: Mapping[str, Any],
    further: list[str | int],
    numbers: dict[Key, int],
) -> tuple[_Log, dict[str, int]]:
    """A folder of scores comes with their time. Captured requests have their own."""
    if settings["is_batch"]:
        scored = (
            scored_rows(root / each, str(time), settings["on"], further) for each, time in folders.items()
        )
        return _Log(chain.from_iterable(scored), numbers), {"skipped_requests": 0, "without_id": 0}
    (folder,) = folders
    log = _Log(captured := CapturedPredictions(root / folder, settings, further), numbers)
    captured.check_is_readable("cannot be joined to labels")
    return log, {"skipped_requests": captured.skipped, "without_id": captured.without_id}


def main() -> None:
    settings = arguments() | run_settings()
    found = check_quality(channel("predictions"), channel("labels"), settings)
    (output("quality") / "quality.json").write_text(json.dumps(found))
    print(f"{sum(each['rows'] for each in found['releases'].values()):,} rows")


if __name__ == "__main__":
    run(main)
