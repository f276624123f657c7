"""`Judge Evaluation`: reads what the evaluations' jobs wrote, and holds it against their floors and ceilings."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NotRequired, TypedDict

from botocore.exceptions import ClientError

from pipelines.functions.lib import gate
from pipelines.functions.lib.clients import client, retried_by_the_machine
from pipelines.functions.lib.lineage import read_lineage
from pipelines.functions.lib.s3 import read_json, read_json_or_none, split_uri
from pipelines.functions.lib.slices import missed_slices

_LARGEST_REPORT = 10 << 20


class CandidateNotScored(Exception):
    """The rows, or the new model's replies, give no value."""


class LiveNotScored(Exception):
    """Only the comparison is impossible."""


class _Gate(gate.GateDict):
    full_name: str


class Event(TypedDict):
    evaluations: list[dict[str, Any]]
    live: str | None
    """The model that was scored beside the candidate."""
    table: NotRequired[str]


def handler(event: Event, context: object) -> dict[str, Any]:
    """`gated` is for `Judge`, which compares the candidate with the live model."""
    results, gated, live = [], [], event["live"]
    for each in event["evaluations"]:
        rows, scores = _scores_of(each, event)
        result = {"name": each["name"], "rows": rows, "live_model": live, "metrics": {}}
        for one, score in zip(each["gates"], scores, strict=True):
            result["metrics"].setdefault(one["metric"], _shown(score))
            for value, of_slice in score.get("slices", {}).items():
                by_value = result.setdefault("slices", {}).setdefault(str(one["by"]), {})
                by_value.setdefault(value, {}).setdefault(one["metric"], _shown(of_slice))
            gated.append(_gated(each["name"], one, score))
        results.append(result)
    missed = ";\n".join(each["verdict"]["detail"] for each in gated if not each["verdict"]["passed"])
    return {"evaluations": results, "live": live, "gated": gated, "missed": missed or None}


def _scores_of(evaluation: Mapping[str, Any], event: Event) -> tuple[int | None, list[Any]]:
    """Its number of rows, and a score for each of its gates."""
    live, read = event["live"], _of_script if "candidate" in evaluation else _of_rows
    try:
        with retried_by_the_machine():
            differs = (
                live and evaluation.get("columns") and _has_other_columns(evaluation, live, event["table"])
            )
            return read(evaluation, bool(live and not differs))
    except (CandidateNotScored, LiveNotScored) as error:
        raise type(error)(f"On {evaluation['name']}: {error}") from None


def _shown(score: Mapping[str, Any]) -> dict[str, Any]:
    return {key: score[key] for key in ("candidate", "live", "difference")}


def _gated(evaluation: str, one: _Gate, score: Mapping[str, Any]) -> dict[str, Any]:
    name = one["full_name"]
    verdict = gate.check_floors([one | {"metric": name}], {name: score["candidate"]}, {})["gate"][0]
    where = (
        f"{evaluation} and its {len(score['slices'])} slices by {one['by']}" if "by" in one else evaluation
    )
    verdict |= {
        "metric": one["metric"],
        "evaluation": evaluation,
        "detail": f"On {where}, {verdict['detail']}",
    }
    verdict |= {"by": one["by"]} if "by" in one else {}
    if untold := sum(
        bool(each["candidate"] is None or each.get("too_few")) for each in score.get("slices", {}).values()
    ):
        verdict["detail"] += f" ({untold} of the slices cannot tell, for too few rows or positives)"
    missed = missed_slices(one, score.get("slices", {}))
    if missed.bounds:
        verdict |= {"passed": False, "detail": f"{verdict['detail']}; {missed.bounds}"}
    return {
        "gate": one,
        "verdict": verdict,
        "live": score["live"],
        "difference": score["difference"],
        "too_few": score.get("too_few"),
        "worse_slices": missed.comparison,
    }


def _has_other_columns(evaluation: Mapping[str, Any], live: str, table: str) -> bool:
    """CSV has no names. A live model that is sent other columns than it knows loses to any model at all.

    The data checks stop such rows, unless a person has accepted them or another model has gone live since.
    """
    files = (read_lineage(client("dynamodb"), table, live) or {}).get("evaluation_files")
    # A lifecycle rule may have removed it.
    known = files and read_json_or_none(files["columns"])
    sent = read_json(evaluation["columns"])
    if not (known and sent) or [name.casefold() for name in known] == [name.casefold() for name in sent]:
        return False
    if any(each["beat_live"] for each in evaluation["gates"]):
        raise LiveNotScored(
            f"It takes the columns {', '.join(known)[:300]}, and the rows have "
            f"{', '.join(sent)[:300]}. If that change is meant, the endpoint's callers must change too."
        )
    return True


def _of_rows(evaluation: Mapping[str, Any], is_compared: bool) -> tuple[int | None, list[Any]]:
    report = _read(evaluation["report"], CandidateNotScored)
    if report.get("of") == "candidate" or (report.get("of") and is_compared):
        error = CandidateNotScored if report["of"] == "candidate" else LiveNotScored
        raise error(report["problem"])
    if is_compared and any(score and score["live"] is None for score in report["scores"]):
        raise LiveNotScored("It gave no predictions.")
    # The report may still hold the scores of a model that has stopped being live.
    return report["rows"], [
        score if is_compared or not score else _alone(score) for score in report["scores"]
    ]


def _alone(score: Mapping[str, Any]) -> dict[str, Any]:
    slices = {name: _alone(each) for name, each in score.get("slices", {}).items()}
    return {**score, "live": None, "difference": None, "slices": slices}


def _of_script(evaluation: Mapping[str, Any], is_compared: bool) -> tuple[int | None, list[Any]]:
    """A metric that `scores.jsonl` has is the mean of its rows."""
    gates, scores = evaluation["gates"], []
    rows, by_row = _of_rows(evaluation, is_compared) if evaluation["report"] else (None, [])

    def total(whose: str, metric: str) -> float:
        error = CandidateNotScored if whose == "candidate" else LiveNotScored
        return _value(_read(evaluation[whose], error), metric, error)

    for one, score in zip_longest(gates, by_row):
        metric, stated = one["metric"], None
        if score:
            with suppress(CandidateNotScored):  # The totals may be left out.
                stated = total("candidate", metric)
            if stated is not None and not math.isclose(
                stated, score["candidate"], rel_tol=0.01, abs_tol=0.005
            ):
                raise CandidateNotScored(
                    f"evaluation.json gives {metric} as {stated:g}, and its mean in scores.jsonl is "
                    f"{score['candidate']:g}. Only a metric that is a mean over the rows can be given for each."
                )
        elif option := next((key for key in ("by", "confidence") if key in one), None):
            raise CandidateNotScored(
                f"The gate on {metric} has {option}, so the script must write it to scores.jsonl."
            )
        else:
            new, live = total("candidate", metric), total("live", metric) if is_compared else None
            score = {"candidate": new, "live": live, "difference": None}
        scores.append(score)
    return rows, scores


def _read(folder: str, error: type[Exception]) -> Any:
    bucket, key = split_uri(f"{folder}evaluation.json")
    try:
        return json.loads(client("s3").get_object(Bucket=bucket, Key=key)["Body"].read(_LARGEST_REPORT))
    except ClientError as refusal:
        if refusal.response["Error"]["Code"] != "NoSuchKey":
            raise
        raise error("The script wrote no evaluation.json to the folder SM_OUTPUT_EVALUATION.") from None
    except ValueError as problem:
        raise error(f"evaluation.json is not JSON of up to 10 MB: {problem}.") from None


def _value(report: Any, metric: str, error: type[Exception]) -> float:
    """AWS's examples write `{"regression_metrics": {"mse": {"value": 4.9}}}`. A bare number serves too."""
    found = [
        value for path, value in _leaves(report, "") if path.removesuffix(".value").endswith(f".{metric}")
    ]
    if len(found) != 1:
        paths = ", ".join(path[1:] for path, _ in _leaves(report, ""))
        raise error(
            f"evaluation.json has {len(found)} values for {metric}, and needs one. It has: {paths[:500]}."
        )
    if isinstance(found[0], bool) or not isinstance(found[0], int | float) or not math.isfinite(found[0]):
        raise error(f"evaluation.json gives {metric} as {found[0]!r:.100}, which is not a finite number.")
    return found[0]


def _leaves(tree: Any, path: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(tree, dict):
        yield path, tree
        return
    for key, value in tree.items():
        yield from _leaves(value, f"{path}.{key}")
