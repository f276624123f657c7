"""`Judge Quality`: holds each release's metrics against the gates, and makes the result's `quality` and `note`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict

from pipelines.functions.lib.clients import retried_by_the_machine
from pipelines.functions.lib.report_limits import MOST_RELEASES
from pipelines.functions.lib.s3 import read_json, write_json
from pipelines.functions.lib.slices import missed_slices

_NOTHING = {"rows": 0, "unmatched": 0, "duplicates": 0, "scores": []}

_Gates = Sequence[Mapping[str, Any]]
"""Each has the `name` of its metric with any option, and its bounds."""


class Event(TypedDict):
    report: str
    live: str
    min_rows: int
    timeline: str
    """Where the points of the chart are left for the next check."""
    key: str | None


def handler(event: Event, context: object) -> dict[str, Any]:
    with retried_by_the_machine():
        found = read_json(event["report"])
        write_json(event["timeline"], found["points"], event["key"])
    gates, live = found["gates"], event["live"]
    own = found["releases"].get(live, _NOTHING)
    newest = sorted(found["releases"].items(), key=lambda each: -each[1]["last"])[:MOST_RELEASES]
    releases = [{"model_name": name, **summary(gates, each)} for name, each in newest]
    quality: dict[str, Any] = summary(gates, own) | {
        "slices": _slices(gates, own["scores"]),
        "duplicates": own["duplicates"],
        "unmatched_labels": found["unmatched_labels"],
        "releases": releases,
        "report": event["report"],
        "retraining": None,
    }
    note = [_verdict_in_words(event, gates, own, quality["degraded"]), *_caveats(own, found["labels"])]
    if earlier := [
        each["model_name"] for each in releases if each["degraded"] and each["model_name"] != live
    ]:
        note.append(f"Of the releases that are not live, these had degraded: {', '.join(earlier[:3])}.")
    return {"quality": quality, "note": " ".join(note)}


def summary(gates: _Gates, release: Mapping[str, Any]) -> dict[str, Any]:
    """`degraded` is true if any gate is surely missed, and false only if each gate could tell."""
    pairs = list(zip(gates, release["scores"], strict=False))
    is_missed = any(
        _is_missed(*pair) or missed_slices(pair[0], pair[1].get("slices", {})).bounds for pair in pairs
    )
    can_tell = pairs and all("range" in score for _, score in pairs)
    return {
        "degraded": True if is_missed else False if can_tell else None,
        "rows": release["rows"],
        "unmatched": release["unmatched"],
        "metrics": {gate["name"]: _shown(score) for gate, score in reversed(pairs)},
    }


def _is_missed(gate: Mapping[str, Any], score: Mapping[str, Any]) -> bool:
    return bool(missed_slices(gate, {"all": score}).bounds)


def _shown(score: Mapping[str, Any]) -> dict[str, Any]:
    return {"value": score["candidate"], "interval": score.get("range")}


def _slices(gates: _Gates, scores: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    slices: dict[str, Any] = {}
    for gate, score in zip(gates, scores, strict=False):
        for value, each in score.get("slices", {}).items():
            slices.setdefault(str(gate["by"]), {}).setdefault(value, {}).setdefault(
                gate["name"], _shown(each)
            )
    return slices


def _verdict_in_words(event: Event, gates: _Gates, own: Mapping[str, Any], degraded: bool | None) -> str:
    live, rows = event["live"], f"{own['rows']:,} labelled predictions"
    if own.get("undefined"):
        return f"The {rows} of {live} cannot tell: {own['undefined']}"
    if not own["scores"]:
        return f"There are too few rows to tell: {live} has {rows}, and a check needs {event['min_rows']:,}."
    details = "; ".join(_detail(*pair) for pair in zip(gates, own["scores"], strict=True))
    verdict = {True: "has degraded", False: "has not surely degraded", None: "cannot be judged"}[degraded]
    return f"On {rows}, {live} {verdict}: {details}."


def _detail(gate: Mapping[str, Any], score: Mapping[str, Any]) -> str:
    detail = f"{gate['name']} is {score['candidate']:.4g}"
    if "range" not in score:
        return f"{detail}, with {score['too_few'].replace('luck from a lead', 'how sure that is')}"
    bounds = [f"a {side} of {gate[side]:g}" for side in ("minimum", "maximum") if gate[side] is not None]
    relation = "which surely misses" if _is_missed(gate, score) else "against"
    detail += " ({:.4g} to {:.4g}), ".format(*score["range"]) + f"{relation} {' and '.join(bounds)}"
    return ", ".join(filter(None, [detail, missed_slices(gate, score.get("slices", {})).bounds]))


def _caveats(own: Mapping[str, Any], labels: int) -> Iterator[str]:
    if own["unmatched"]:
        yield f"Predictions with no label: {own['unmatched']:,}."
    if own.get("skipped_requests"):
        yield f"Requests that could not be read: {own['skipped_requests']:,}."
    if own["unmatched"] <= own["rows"]:
        return
    if own["without_id"]:
        yield f"Requests with no InferenceId: {own['without_id']:,}. Send one, or give on=..., a key column."
    elif own["in_batches"]:
        yield "Where a request has several rows, its labels need a column row, which counts them from 0."
    elif labels and not own["rows"]:
        yield f"None of the {labels:,} labels has the key of one of them."
