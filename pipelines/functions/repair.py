"""`Repair <rule>`, `Compare Attempts` and `Plan Retry`: the next attempt's settings, or why there is none."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NotRequired, TypedDict

from pipelines.constants import MOST_JOBS
from pipelines.functions.lib.gate import GateDict
from pipelines.functions.lib.last_good_run import last_good_model
from pipelines.rules import Change, Finding, Rule, SearchRate
from pipelines.rules.builtin.platform import plan_retry
from pipelines.rules.repairs.comparison import best_of, curves_to_beat, next_trial
from pipelines.rules.repairs.history import Attempt, Budget
from pipelines.rules.repairs.planner import Exhausted, plan_repair
from pipelines.rules.repairs.results import (
    COMPLETED,
    FELL_BEHIND,
    GATE_MISSED,
    may_have_learned,
    ranked,
    result_of,
    score_of,
)
from pipelines.rules.settings import Settings

_BOUNDS = ("minimum", "maximum")
_MEASURES = {"score": "validation accuracy", "validation_loss": "validation loss", "loss": "loss"}
_NOTHING_LEARNED = "No attempt has learned anything. Check the data and the script, or raise max_attempts."
_TOO_LOW_TO_DIVERGE = 1e-5


class Event(TypedDict):
    settings: dict[str, Any]
    attempts: list[dict[str, Any]]
    max_attempts: int
    max_billable_seconds: int | None
    # `Plan Retry`
    job_name: NotRequired[str]
    fallbacks: NotRequired[list[str]]
    # `Repair <rule>` and `Compare Attempts`
    finding: NotRequired[dict[str, Any]]
    tried: NotRequired[list[dict[str, Any]]]
    script_mode: NotRequired[bool]
    metrics: NotRequired[dict[str, float] | None]
    gates: NotRequired[list[GateDict]]
    rule: NotRequired[dict[str, Any]]  # Only `Repair <rule>`
    # Where the learning rate is searched
    search: NotRequired[dict[str, Any]]
    search_on: NotRequired[str]  # Only `Compare Attempts`
    machine: NotRequired[str]
    recipe: NotRequired[str | None]
    step: NotRequired[str | None]


def handler(event: Event, context: object) -> dict[str, Any]:
    attempts = event["attempts"]
    if len(attempts) >= MOST_JOBS:
        return {"reason": f"The run has started {MOST_JOBS} jobs, which is the most that one may."}
    budget = Budget(event["max_attempts"], event["max_billable_seconds"])
    spent = sum(attempt["billable_seconds"] for attempt in attempts)
    return _repair(event, budget, spent) if "finding" in event else _retry(event, budget, spent)


def _retry(event: Event, budget: Budget, spent: float) -> dict[str, Any]:
    plan = plan_retry(
        [(each["outcome"], each["instance_type"] or "") for each in event["attempts"]], event["fallbacks"]
    )
    if isinstance(plan, Exhausted):
        return {"reason": plan.reason}
    if limit := budget.spent_by(spent):
        return {"reason": limit}
    resumes = event["settings"]["resumes"] or event["job_name"]
    return {"repair": plan.description, "settings": plan.changes | {"resumes": resumes}, "wait": plan.wait}


def _repair(event: Event, budget: Budget, spent: float) -> dict[str, Any]:
    given, found = event["settings"], event["finding"]
    now = Settings(
        given["hyperparameters"], event["script_mode"], given["instance_type"] or "", given["volume_size"]
    )
    search = SearchRate.from_dict(event["search"]) if event.get("search") else None
    finding = Finding(found["rule"], found["detail"], _with_score(found["evidence"], event))
    earlier = [_attempt(each, now) for each in event["tried"]]
    if (
        search
        and not earlier
        and (model := last_good_model(event["machine"], event.get("recipe"), search.name, event.get("step")))
    ):
        finding = replace(finding, evidence={**finding.evidence, "last_good": model})
    history = [*earlier, Attempt(now, finding.rule, finding.evidence, spent)]

    latest = history[-1]
    is_sound = finding.rule == COMPLETED and result_of(latest) and may_have_learned(latest, history)
    measures = {"measures": result_of(latest)} if is_sound else {}
    gates = event.get("gates", ())
    if finding.rule == COMPLETED and any(each.get(side) is not None for each in gates for side in _BOUNDS):
        why = "It was the first to pass the gate."
        return {"reason": "The search is over.", "keep": "latest", "why": why} | measures
    plan: Change | Exhausted
    if search and finding.rule in (COMPLETED, FELL_BEHIND):
        plan = next_trial(search, history, budget, event["search_on"]) or Exhausted(_NOTHING_LEARNED)
    else:
        plan = plan_repair(Rule.from_dict(event["rule"]), history, budget)
    best = best_of(history)
    verdict = {
        "keep": "latest" if best is latest else "earlier" if best else "none",
        "why": _why(best),
    } | measures
    if isinstance(plan, Exhausted):
        reason = search and _why_no_rate_helps(search.name, history)
        return {"reason": reason or plan.reason} | verdict | _closest_to_gate(history)

    new = plan.settings
    settings = {
        "hyperparameters": dict(new.hyperparameters),
        "instance_type": new.instance_type or None,
        "volume_size": new.volume_size,
        "resumes": None,
    }
    return verdict | {
        "repair": plan.description,
        "settings": settings,
        "tried": [_record(each, new, with_curves=each is best) for each in history],
        "leader": curves_to_beat(search.name, new, history) if search else None,
        "wait": 0,
    }


def _why_no_rate_helps(name: str, history: Sequence[Attempt]) -> str | None:
    rates = [each.settings.number(name) or 1 for each in history]
    has_always_diverged = all(each.evidence.get("rate") == "high" for each in history)
    if has_always_diverged and min(rates) <= min(_TOO_LOW_TO_DIVERGE, max(rates) / 1000):
        return (
            f"It went wrong at every rate, down to {min(rates):.3g}. So look at the data and the script: for "
            "empty cells, huge values, a division by 0 or a logarithm of it."
        )
    return None


def _closest_to_gate(history: Sequence[Attempt]) -> dict[str, int]:
    """Its place among the attempts that missed the gate, unless it is the latest attempt."""
    missed = [each for each in history if each.outcome == GATE_MISSED]
    if not missed or (closest := ranked(missed)[0]) is history[-1]:
        return {}
    return {"closest": missed.index(closest)}


def _record(attempt: Attempt, new: Settings, *, with_curves: bool) -> dict[str, Any]:
    """To keep the run's state small, it has only the hyperparameters that differ from the next attempt's."""
    own = attempt.settings
    return {
        "hyperparameters": {k: v for k, v in own.hyperparameters.items() if new.hyperparameters.get(k) != v},
        "hardware": {"instance_type": own.instance_type, "volume_size": own.volume_size},
        "outcome": attempt.outcome,
        "evidence": {key: value for key, value in attempt.evidence.items() if with_curves or key != "curves"},
    }


def _attempt(record: dict[str, Any], now: Settings) -> Attempt:
    hyperparameters = {**now.hyperparameters, **record["hyperparameters"]}
    settings = replace(now, hyperparameters=hyperparameters, **record["hardware"])
    return Attempt(settings, record["outcome"], record["evidence"])


def _with_score(evidence: dict[str, Any], event: Event) -> dict[str, Any]:
    metrics = event.get("metrics") or {}
    scored = score_of(metrics, event.get("gates", ()))
    if scored is None or event["finding"]["rule"] not in (COMPLETED, GATE_MISSED):
        return evidence
    name, score = scored
    return evidence | {
        "result": evidence.get("result", {}) | {"score": score},
        "scored_by": [name, metrics[name]],
    }


def _why(best: Attempt | None) -> str:
    evidence = best.evidence if best else {}
    result = evidence.get("result", {})
    measures = [evidence["scored_by"]] if "scored_by" in evidence else []
    measures += [(words, result[key]) for key, words in _MEASURES.items() if key in result]
    if not measures:
        return "It was the first on which no rule fired."
    return "Of the attempts on which no rule fired, it has the best {}: {:.6g}.".format(*measures[0])
