"""`Judge Evaluation`: reads what the evaluations' jobs wrote, and holds it against their floors and ceilings."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from botocore.exceptions import ClientError

from pipelines.functions.lib import gate
from pipelines.functions.lib.clients import client, retried_by_the_machine
from pipelines.functions.lib.lineage import read_lineage
from pipelines.functions.lib.s3 import read_json, split_uri

_LARGEST_REPORT = 10 << 20


class CandidateNotScored(Exception):
    """The rows, or the new model's replies, give no value."""


class LiveNotScored(Exception):
    """Only the comparison is impossible."""


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    """`live` names the model that was scored beside the candidate. `gated` is for `Judge`, which compares the two."""
    results, gated, live = [], [], event["live"]
    for each in event["evaluations"]:
        with retried_by_the_machine():
            if live and each.get("columns"):
                _check_columns(each, live, event["table"])
            rows, scores = (_of_rows if "report" in each else _of_script)(each, live)
        metrics: dict[str, Any] = {}
        for one, score in zip(each["gates"], scores, strict=True):
            metrics.setdefault(one["metric"], score)
            verdict = gate.check_floors([one], {one["metric"]: score["candidate"]}, {})["gate"][0]
            verdict |= {"evaluation": each["name"], "detail": f"On {each['name']}, {verdict['detail']}"}
            gated.append(
                {"gate": one, "verdict": verdict, "live": score["live"], "difference": score["difference"]}
            )
        results.append({"name": each["name"], "rows": rows, "live_model": live, "metrics": metrics})
    missed = "; ".join(each["verdict"]["detail"] for each in gated if not each["verdict"]["passed"])
    return {"evaluations": results, "live": live, "gated": gated, "missed": missed or None}


def _check_columns(evaluation: Mapping[str, Any], live: str, table: str) -> None:
    """CSV has no names. A live model that is sent other columns than it knows loses to any model at all."""
    files = (read_lineage(client("dynamodb"), table, live) or {}).get("evaluation_files")
    try:
        known = files and read_json(files["columns"])
    except client("s3").exceptions.NoSuchKey:  # A lifecycle rule has removed it.
        return
    sent = read_json(evaluation["columns"])
    if known and sent and [name.casefold() for name in known] != [name.casefold() for name in sent]:
        raise LiveNotScored(
            f"On {evaluation['name']}: It takes the columns {', '.join(known)[:300]}, and the rows have "
            f"{', '.join(sent)[:300]}. If that change is meant, the endpoint's callers must change too."
        )


def _of_rows(evaluation: Mapping[str, Any], live: str | None) -> tuple[int | None, list[dict[str, Any]]]:
    report = _read(evaluation["report"], CandidateNotScored)
    if report.get("of") == "candidate" or (report.get("of") and live):
        error = CandidateNotScored if report["of"] == "candidate" else LiveNotScored
        raise error(f"On {evaluation['name']}: {report['problem']}")
    if live and not all("difference" in score for score in report["scores"]):
        raise LiveNotScored(f"On {evaluation['name']}: It gave no predictions.")
    # The report may still hold the scores of a model that has stopped being live.
    unscored = {} if live else {"live": None, "difference": None}
    return report["rows"], [score | unscored for score in report["scores"]]


def _of_script(evaluation: Mapping[str, Any], live: str | None) -> tuple[int | None, list[dict[str, Any]]]:
    def values(whose: str, error: type[Exception]) -> list[float]:
        report = _read(evaluation[whose], error)
        return [_value(report, one["metric"], error) for one in evaluation["gates"]]

    new = values("candidate", CandidateNotScored)
    old = values("live", LiveNotScored) if live else [None] * len(new)
    return None, [{"candidate": a, "live": b, "difference": None} for a, b in zip(new, old, strict=True)]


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
