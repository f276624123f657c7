"""Decides what the next attempt does, or that there is none."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.rules.repairs.history import Attempt, Budget
from pipelines.rules.repairs.repair import Change
from pipelines.rules.rule import Rule


@dataclass(frozen=True)
class Exhausted:
    """There will be no further attempt. `reason` says why, and what a person could do."""

    reason: str


def plan_repair(rule: Rule, history: Sequence[Attempt], budget: Budget) -> Change | Exhausted:
    """The first of the rule's repairs that leads somewhere new: one change an attempt, and changes add up.

    `history` holds every attempt that was repaired or compared, and ends with the present one.
    """
    if not rule.repairs:
        return Exhausted(f"{rule.name} has no repair. Give it one with repair=[...].")
    settings, tried = history[-1].settings, [attempt.settings for attempt in history]
    offers = filter(None, (repair.apply(settings, history) for repair in rule.repairs))
    changes = (rule.complete(offer, settings) for offer in offers)
    change = next((offer for offer in changes if not any(map(offer.settings.same_as, tried))), None)
    if change is None:
        repairs = ", ".join(map(str, rule.repairs))
        return Exhausted(
            f"None of its repairs leads to settings not yet tried ({repairs}). Widen a limit or add a repair."
        )
    if limit := budget.reached_by(history):
        return Exhausted(f"{limit} The next repair would be {change.description}.")
    return change
