"""Decides what the next attempt does, or that there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipelines.rules.repairs.history import Attempt, Budget
from pipelines.rules.repairs.repair import Change
from pipelines.rules.rule import Finding, Rule
from pipelines.rules.settings import Settings

__all__ = ["Attempt", "Budget", "Change", "Exhausted", "plan_repair"]


@dataclass(frozen=True)
class Exhausted:
    """There will be no further attempt. `reason` says why, and what a person could do."""

    reason: str


def plan_repair(
    rule: Rule, finding: Finding, settings: Settings, history: Sequence[Attempt], budget: Budget
) -> Change | Exhausted:
    """The first of the rule's repairs that leads somewhere new: one change an attempt, and changes add up.

    `history` holds every attempt that was repaired or compared, and ends with the present one.
    """
    if not rule.repairs:
        return Exhausted(f"{rule.name} has no repair. Give it one with repair=[...].")
    present = history[-1] if history else Attempt(settings, finding.rule)
    history = [*history[:-1], replace(present, evidence=finding.evidence or present.evidence)]
    tried = [settings, *(attempt.settings for attempt in history)]
    offers = filter(None, (repair.apply(settings, history) for repair in rule.repairs))
    changes = (rule.complete(offer, settings) for offer in offers)
    change = next((offer for offer in changes if not any(map(offer.settings.same_as, tried))), None)
    if change is None:
        repairs = ", ".join(map(str, rule.repairs))
        return Exhausted(
            f"None of its repairs leads to settings not yet tried ({repairs}). Widen a limit or add a repair."
        )
    next_up = f"The next repair would be {change.description}."
    if len(history) >= budget.max_attempts:
        return Exhausted(f"max_attempts is {budget.max_attempts}. {next_up}")
    spent = sum(attempt.billable_seconds for attempt in history)
    if budget.max_billable_seconds is not None and spent >= budget.max_billable_seconds:
        return Exhausted(
            f"max_billable_seconds is {budget.max_billable_seconds:.0f}, and {spent:.0f} are spent. {next_up}"
        )
    return change
