"""`Repair <rule>` and `Plan Retry`: the settings of the next attempt, or the reason why there is none."""

from dataclasses import replace
from typing import Any

from pipelines.rules import Finding, Rule
from pipelines.rules.builtin.platform import plan_retry
from pipelines.rules.repairs.planner import Attempt, Budget, Exhausted, plan_repair
from pipelines.rules.settings import Settings

MOST_JOBS = 99
"""Names have room for two digits, and the history for about that many attempts."""


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    attempts = event["attempts"]
    if len(attempts) >= MOST_JOBS:
        return {"reason": f"The run has started {MOST_JOBS} jobs, which is the most that one may."}
    budget = Budget(event["max_attempts"], event["max_billable_seconds"])
    spent = sum(attempt["billable_seconds"] for attempt in attempts)
    return _repair(event, budget, spent) if "rule" in event else _retry(event, budget, spent)


def _retry(event: dict[str, Any], budget: Budget, spent: float) -> dict[str, Any]:
    plan = plan_retry(
        [(each["outcome"], each["instance_type"] or "") for each in event["attempts"]], event["fallbacks"]
    )
    if isinstance(plan, Exhausted):
        return {"reason": plan.reason}
    if budget.max_billable_seconds is not None and spent >= budget.max_billable_seconds:
        return {"reason": f"max_billable_seconds is {budget.max_billable_seconds}, and {spent} are spent."}
    resumes = event["settings"]["resumes"] or event["job_name"]
    return {"repair": plan.description, "settings": plan.changes | {"resumes": resumes}, "wait": plan.wait}


def _repair(event: dict[str, Any], budget: Budget, spent: float) -> dict[str, Any]:
    """`tried` holds each earlier attempt's settings only as far as they differ, to keep the run's state small."""
    given, found = event["settings"], event["finding"]
    now = Settings(
        given["hyperparameters"], event["script_mode"], given["instance_type"] or "", given["volume_size"]
    )
    finding = Finding(found["rule"], found["detail"], found["evidence"])
    tried: list[dict[str, Any]] = [
        *event["tried"],
        {
            "hyperparameters": {},
            "hardware": {"instance_type": now.instance_type, "volume_size": now.volume_size},
            "outcome": finding.rule,
            "evidence": finding.evidence,
        },
    ]
    history = [
        Attempt(
            replace(
                now, hyperparameters={**now.hyperparameters, **each["hyperparameters"]}, **each["hardware"]
            ),
            each["outcome"],
            each["evidence"],
            billable_seconds=spent if each is tried[-1] else 0,
        )
        for each in tried
    ]
    plan = plan_repair(Rule.from_dict(event["rule"]), finding, now, history, budget)
    if isinstance(plan, Exhausted):
        return {"reason": plan.reason}

    new = plan.settings
    were = {name: value for name, value in now.hyperparameters.items() if new.hyperparameters[name] != value}
    settings = {
        "hyperparameters": dict(new.hyperparameters),
        "instance_type": new.instance_type or None,
        "volume_size": new.volume_size,
        "resumes": None,
    }
    tried = [each | {"hyperparameters": were | each["hyperparameters"]} for each in tried]
    return {"repair": plan.description, "settings": settings, "tried": tried, "wait": 0}
