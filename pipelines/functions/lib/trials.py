"""The verdict on one trial of a tuning job, and its record in the run's result."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

from pipelines.functions import check_rules
from pipelines.functions.lib import gate
from pipelines.functions.lib.clients import client
from pipelines.functions.lib.clock import sleep
from pipelines.rules.repairs.results import COMPLETED
from pipelines.rules.rule import quoted
from pipelines.rules.settings import as_number, unquote

UNSOUND_ENDINGS = ("Failed", "Stopped", "NoObjective", "GateMissed", "Unchecked")
"""The outcomes that are no rule's name."""
# An account may call DescribeTrainingJob five times a second, and StopTrainingJob once.
BETWEEN_DESCRIBES, BETWEEN_STOPS = 0.25, 1


class TrialEvent(TypedDict):
    """The keys of `Check Trials`' event that decide on one trial."""

    objective: str
    rules: list[dict[str, Any]]
    metrics: dict[str, str]
    gates: list[gate.GateDict]
    now: int
    """In milliseconds."""


@dataclass(frozen=True)
class Verdict:
    job_name: str
    outcome: str
    detail: str | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)
    gate: list[dict[str, Any]] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    logged: Mapping[str, float | None] = field(default_factory=dict)

    def as_best(self) -> dict[str, Any]:
        more = {"note": self.detail, "notices": self.notices}
        best = {"job_name": self.job_name, "metrics": self.metrics, "logged": self.logged, "gate": self.gate}
        return best | {key: value for key, value in more.items() if value}

    def as_example(self, objective: str) -> dict[str, Any]:
        score = {name: value for name, value in self.metrics.items() if name == objective}
        return {
            "job_name": self.job_name,
            "detail": (self.detail or "")[:600],
            "metrics": score,
            "gate": self.gate,
        }


def check_trial(
    event: TrialEvent, name: str, before: dict[str, Any], context: Any
) -> Verdict | dict[str, Any]:
    """Check a trial as `Check Rules` checks an attempt. With no verdict yet, gives the next call's `before`."""
    gates, objective = event["gates"], event["objective"]
    asked: check_rules.Event = {
        "rules": event["rules"],
        "metrics": event["metrics"],
        "now": event["now"],
        "job_name": name,
        "check": before,
        "rounds": 0,
        "time_limit": 0,
        "attempts_left": 0,
        "gated": [objective, *(each["metric"] for each in gates)],
        "floors": gates,
    }
    try:
        reply = check_rules.handler(asked, context)
    except check_rules.Unchecked as error:
        return Verdict(name, "Unchecked", str(error))
    except Exception as error:
        if (finding := _finding_in(error)) is None:
            raise
        return Verdict(name, finding["rule"], finding["detail"], finding["metrics"])

    notices = [*before.get("noted", ()), *(f"{each['rule']}: {each['detail']}" for each in reply["notices"])]
    if not reply["ended"]:
        return reply | {"noted": notices}
    if "metrics" not in reply:
        return _did_not_complete(name)
    metrics, unreadable = reply["metrics"], reply["unreadable"]
    if objective not in metrics:
        return Verdict(name, "NoObjective", unreadable.get(objective, f"it reported no {objective}"), metrics)
    judged = gate.check_floors(gates, metrics, unreadable)
    if judged["missed"]:
        return Verdict(name, "GateMissed", judged["missed"], metrics, judged["gate"])
    return Verdict(name, COMPLETED, reply.get("note"), metrics, judged["gate"], notices, reply["logged"])


def _finding_in(error: Exception) -> dict[str, Any] | None:
    """`Check Rules` raises a finding as JSON, in an error that has the rule's name."""
    try:
        finding = json.loads(str(error))
    except ValueError:
        return None
    return finding if isinstance(finding, dict) and finding.get("rule") == type(error).__name__ else None


def _did_not_complete(name: str) -> Verdict:
    sleep(BETWEEN_DESCRIBES)
    job = client("sagemaker").describe_training_job(TrainingJobName=name)
    if job["TrainingJobStatus"] == "Failed":
        return Verdict(name, "Failed", quoted(job.get("FailureReason", "")) or None)
    is_out_of_time = job.get("SecondaryStatus") == "MaxRuntimeExceeded"
    return Verdict(name, "Stopped", "it hit its time limit" if is_out_of_time else None)


def record_of(trial: Mapping[str, Any], verdict: Verdict, objective: str, most_bytes: int) -> dict[str, Any]:
    """The trial's entry under `trials`. One that would be too long gives up its less useful parts, in turn."""
    values = {name: unquote(value) for name, value in trial["TunedHyperParameters"].items()}
    record = {
        "job_name": verdict.job_name,
        "hyperparameters": values,
        "outcome": verdict.outcome,
        "metrics": verdict.metrics,
        "detail": verdict.detail,
    }
    cuts: list[dict[str, Any]] = [
        {"detail": None},
        {"metrics": {name: value for name, value in verdict.metrics.items() if name == objective}},
        {"hyperparameters": {name: _rounded(value) for name, value in values.items()}},
        {"hyperparameters": {}},
        {"metrics": {}},
    ]
    for cut in [{}, *cuts]:
        record = {key: value for key, value in (record | cut).items() if value is not None}
        if len(json.dumps(record, separators=(",", ":"))) <= most_bytes:
            break
    return record


def _rounded(text: str) -> str:
    return f"{number:.4g}" if isinstance(number := as_number(text), float) else text
