"""Copies the curves in a job's log to its MLflow run. A tag of that run keeps the place in the log."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pipelines.functions.lib.mlflow_api import Run, key_for
from pipelines.functions.lib.timed_log import Entry, TimedLog

_NAMES, _PLACE = "pipelines.curves", "pipelines.log_position"
_SERIES = ("loss", "validation_loss", "grad_norm")
_COUNTERS = {"rate": "learning_rate", "epoch": "epoch"}
_ALL_POINTS = 2000
"""Beyond these a curve gets every second value, then every fourth, and so on: 1,000 more each time that it doubles."""


def copy_curves(
    run: Run, job: Mapping[str, Any], until: int | None, has_time: Callable[[], bool]
) -> set[str]:
    """Gives the names that the run now has values for. One that the script logs itself is left to the script."""
    state = json.loads(run.tags.get(_PLACE) or "{}")
    log, counts = TimedLog(job, state), state.get("counts", {})
    ours = set(json.loads(run.tags.get(_NAMES) or "[]"))
    theirs = run.metrics.keys() - ours
    for entries in log.pages(until):
        points, last = [], {}
        for entry in entries:
            for key, value in _values(log, entry):
                if key not in theirs:
                    step = counts[key] = counts.get(key, 0) + 1
                    last[key] = point = (key, _as_json(value), entry.at, step)
                    points += [point] * (step % (1 << (step // _ALL_POINTS).bit_length()) == 0)
        if not ours >= last.keys():
            run.log(tags={_NAMES: sorted(ours := ours | last.keys())})
        place = json.dumps(log.state | {"counts": counts}, separators=(",", ":"))
        run.log(metrics=list(dict.fromkeys([*points, *last.values()])), tags={_PLACE: place})
        if not has_time():
            break
    return ours | theirs


def _values(log: TimedLog, entry: Entry) -> Iterator[tuple[str, float]]:
    read = [each for each in entry.values if each[0] in _SERIES]
    found = dict(log.place.pop("scores", {}))
    if any(series == "loss" for series, _ in read):
        found |= {key: log.place[name] for name, key in _COUNTERS.items() if name in log.place}
    for name, metric in log.metrics.items():
        for _, line in metric.candidates([entry.message]):
            if printed := metric.last_in(line):
                found[key_for(name)] = printed.value
    yield from read
    yield from (
        (key, math.nan if value is None else value) for key, value in found.items() if key not in dict(read)
    )


def _as_json(value: float) -> float | str:
    return value if math.isfinite(value) else json.dumps(value)
