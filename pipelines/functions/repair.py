"""`Repair <rule>`, `Compare Attempts` and `Plan Retry`: the next attempt's settings, or why there is none."""

from dataclasses import replace
from typing import Any

from pipelines.rules import Change, Finding, Rule, SearchRate
from pipelines.rules.builtin.platform import plan_retry
from pipelines.rules.repairs.comparison import best_of, next_trial
from pipelines.rules.repairs.planner import Attempt, Budget, Exhausted, plan_repair
from pipelines.rules.repairs.results import COMPLETED, score_of
from pipelines.rules.settings import Settings

MOST_JOBS = 99
"""Names have room for two digits, and the history for about that many attempts."""


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    attempts = event["attempts"]
    if len(attempts) >= MOST_JOBS:
        return {"reason": f"The run has started {MOST_JOBS} jobs, which is the most that one may."}
    budget = Budget(event["max_attempts"], event["max_billable_seconds"])
    spent = sum(attempt["billable_seconds"] for attempt in attempts)
    return _repair(event, budget, spent) if "finding" in event else _retry(event, budget, spent)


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
    finding = Finding(found["rule"], found["detail"], _with_score(found["evidence"], event))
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
    plan: Change | Exhausted | None
    verdict = {}
    if finding.rule == COMPLETED:
        verdict = {"is_best": best_of(history) is history[-1]}
        # A model that has met a floor is what the user asked for.
        has_floor = any(
            gate.get(side) is not None for gate in event["gates"] for side in ("minimum", "maximum")
        )
        search = SearchRate.from_dict(event["search"])
        plan = None if has_floor else next_trial(search, history, budget, event["search_on"])
    else:
        plan = plan_repair(Rule.from_dict(event["rule"]), finding, now, history, budget)
    if not isinstance(plan, Change):
        return {"reason": plan.reason if plan else "The search is over."} | verdict

    new = plan.settings
    were = {name: value for name, value in now.hyperparameters.items() if new.hyperparameters[name] != value}
    settings = {
        "hyperparameters": dict(new.hyperparameters),
        "instance_type": new.instance_type or None,
        "volume_size": new.volume_size,
        "resumes": None,
    }
    tried = [each | {"hyperparameters": were | each["hyperparameters"]} for each in tried]
    return {"repair": plan.description, "settings": settings, "tried": tried, "wait": 0} | verdict


def _with_score(evidence: dict[str, Any], event: dict[str, Any]) -> dict[str, Any]:
    score = score_of(event.get("metrics") or {}, event.get("gates", ()))
    if score is None or event["finding"]["rule"] not in (COMPLETED, "GateMissed"):
        return evidence
    return evidence | {"result": evidence.get("result", {}) | {"score": score}}
