"""`Judge`: finds the live model, puts the case before the judge, and words the verdict."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NotRequired, TypedDict

from botocore.exceptions import ClientError

from pipelines import migrations
from pipelines.constants import JOB_TAG
from pipelines.functions.lib import gate
from pipelines.functions.lib.clients import client, retried_by_the_machine
from pipelines.functions.lib.final_values import final_values_of
from pipelines.functions.lib.last_values import LastValues
from pipelines.functions.lib.live_model import FollowedDict, LiveRelease, live_or_none, rolled_back
from pipelines.functions.lib.tags import tags_of
from pipelines.functions.lib.verdict import Case, Evidence, Verdict, judge

_WHAT_ANSWERS_SHOW = {
    "fit": "its predictions fit its training rows by {live:g} of 1, and the new model's fit theirs by {new:g}",
    "r2": "its predictions for its training rows have an R² of {live:g}, and the new model's have {new:g}",
    "served_r2": "both trained alike, but its predictions for the training rows have an R² of {live:g}, and the "
    "new model's have {new:g}. Look at what has changed in the serving code",
    "served_fit": "both trained alike, but its predictions fit the training rows by {live:g} of 1, and the new "
    "model's by {new:g}. Look at what has changed in the serving code",
    "rows": "the new model's data has under a tenth as many rows. On the live model's rows it scores {new:g}, "
    "against {live:g}. Look for an export that was cut short",
    "distinct": "it gave {live:g} different predictions for its training rows, and the new model gives only one",
    "column_order": "its callers send the columns in the order of its training data, and the new model's data has "
    "{moved!r} in another place",
    "classes": "it knows the class {lost!r}, which the new model's training data lacks",
    "earlier_r2": "on its training rows it has an R² of {live:g}, and the new model has {new:g}. Look for other "
    "units or columns in the new training data",
    "earlier_fit": "its predictions fit its training rows by {live:g} of 1, and the new model's fit those rows by "
    "{new:g}. Look for other units or codes in the new training data",
}


class Event(TypedDict):
    model: dict[str, Any]
    followed: FollowedDict | None
    gates: list[gate.GateDict]
    compare: bool
    is_named: bool
    to_release: dict[str, Any]
    """The input of a run that releases the model whatever is live."""
    note: str | None
    is_last: bool
    """Only the last call gives a verdict that releases."""
    before: dict[str, Any]
    """This function's last reply in the run."""
    evaluated: NotRequired[dict[str, Any] | None]
    """The reply of `Judge Evaluation`: null until there is one, and absent if there is no evaluation."""


def handler(event: Event, context: object) -> dict[str, Any]:
    """`action` is "keep" or "release"; or "score", if the evaluations have yet to score the `live` model."""
    new, followed, evaluated = event["model"], event["followed"], event.get("evaluated")
    with retried_by_the_machine():
        # With no prefix, because an evaluation can also score the model of an endpoint that is taken over.
        live = live_or_none(followed | {"prefix": ""}) if followed else None
        floors = gate.check_floors(event["gates"], new["metrics"], {})["gate"]
        gated = [{"gate": a, "verdict": b} for a, b in zip(event["gates"], floors, strict=True)]
        to_score = live.name if live and event["compare"] else None
        is_due = "evaluated" in event and not (evaluated and evaluated["live"] == to_score)
        is_ours = bool(live and followed and live.is_of(followed))
        case = Case(
            new,
            live and _record_of(live, with_metrics=event["compare"] and is_ours),
            gated + (evaluated["gated"] if evaluated and not is_due else []),
            rolled_back(followed) if followed else (),
            event["compare"],
            event["is_named"],
        )
    verdict = judge(case)
    # An evaluation is better evidence than two logs.
    is_final = not verdict.release and (
        not is_due or verdict.reason in ("newer_run", "rolled_back", "beat_live")
    )
    earlier_note = event["before"].get("earlier_note", event["note"])
    sentences = [
        *_sentences(verdict, case, event["to_release"], is_final=is_final),
        None if is_final else earlier_note,
    ]
    shown = {key: value for key, value in asdict(verdict).items() if key not in ("gate", "other")}
    return {
        "action": "keep" if is_final else "score" if is_due else "release",
        "live": to_score,
        "is_settled": live is None or live.is_settled,
        "earlier_note": earlier_note,
        "result": {
            "gate": verdict.gate,
            "note": " ".join(filter(None, sentences)) or None,
            "verdict": shown
            | {
                "live_model": live and live.name,
                "called": new["answers"].get("called"),
                "refusal": new["answers"].get("problem"),
            }
            if is_final or (event["is_last"] and not is_due)
            else None,
        },
    }


def _record_of(live: LiveRelease, *, with_metrics: bool) -> dict[str, Any]:
    read = (_job_of, _values_of) if with_metrics else (lambda name: None, lambda job: {})
    record = migrations.release_record(live.name, live.lineage, *read)
    return record | {"since": live.entry.get("since", 0)}


def _job_of(config: str) -> str | None:
    try:
        arn = client("sagemaker").describe_endpoint_config(EndpointConfigName=config)["EndpointConfigArn"]
    except ClientError as error:
        _raise_unless_gone(error)
        return None
    return tags_of(client("sagemaker"), arn).get(JOB_TAG)


def _values_of(job_name: str) -> dict[str, Any]:
    try:
        job = client("sagemaker").describe_training_job(TrainingJobName=job_name)
    except ClientError as error:
        _raise_unless_gone(error)
        return {}
    return final_values_of(job_name) | LastValues(job, {}, None).values


def _raise_unless_gone(error: ClientError) -> None:
    """A live model whose record cannot be read for any other reason is not replaced."""
    if not any(words in str(error) for words in ("Could not find", "not found")):
        raise error


def _sentences(verdict: Verdict, case: Case, to_release: Mapping[str, Any], *, is_final: bool) -> list[str]:
    gates = [each for each in verdict.gate if "live" in each and (each["live"] is None or not each["passed"])]
    said = [f"{each['detail']}." for each in gates]
    said = ["\n".join(said)] if said else []
    if verdict.same_data is False and any(
        each.get("live") and "evaluation" not in each for each in verdict.gate
    ):
        said.append("The two scores come from different data, so they may not be comparable.")
    if not is_final:
        return [*said, *filter(None, [_not_called(case.new["answers"])])]
    command = (
        f"To release the new model all the same, start a run with {json.dumps(to_release)}. That is: "
        f"{_command_line(to_release)}"
    )
    opening = "The live model stays" if case.live else "The model is not released"
    if verdict.reason == "beat_live":
        return [f"{opening}.", *said, command]
    return [f"{opening}: {_why(verdict, case)}.", command]


def _command_line(run_input: Mapping[str, Any]) -> str:
    rest = dict(run_input)
    if resumed := rest.pop("resume", None):
        return shlex.join(["pipelines", "resume", resumed, "--input", json.dumps(rest)])
    flags = [
        f"--{key.replace('_', '-')} {shlex.quote(value)}" for key, value in rest.items() if key != "compare"
    ]
    return f"pipelines run FILE {' '.join(flags)} --no-compare"


def _why(verdict: Verdict, case: Case) -> str:
    if verdict.reason == "newer_run":
        return f"{case.live and case.live['run']} was released by a newer run"
    if verdict.reason == "rolled_back":
        return f"the new model has the code, data and settings of {verdict.other}, which was rolled back"
    lost = verdict.evidence[0]
    if verdict.reason == "answers":
        facts = case.new["answers"].get("earlier", {}) | {"live": lost.live, "new": lost.candidate}
        return _WHAT_ANSWERS_SHOW[lost.metric].format_map(facts)
    if verdict.reason == "evidence_vanished":
        return (
            f"its {lost.metric} is {lost.live:.4g}, and the new model's log has no value to hold against it"
        )
    where = (
        ", on the same rows"
        if verdict.reason == "evaluation"
        else ", on other data" * (verdict.same_data is False)
    )
    return f"its {lost.metric} is {lost.live:.4g}, and the new model's is {_shown(lost)}{where}"


def _shown(evidence: Evidence) -> str:
    return "not a number" if evidence.candidate is None else f"{evidence.candidate:.4g}"


def _not_called(answers: Mapping[str, Any]) -> str | None:
    if answers.get("called") is not False:
        return None
    why = (
        "The model failed on every request that was made of its training rows, and the verdict's refusal has the "
        "error. Either its serving code is broken, or it takes other requests"
        if answers.get("problem")
        else "The model was not called before its release, so a fault in its serving code would go unseen: no "
        "request is known"
    )
    return (
        f'{why}. Give one, as in serving=Serving("ml.m5.large", smoke_test=SmokeTest("5.1,3.5", "text/csv")).'
    )
