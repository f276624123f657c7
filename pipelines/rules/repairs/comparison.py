"""After an attempt on which no rule fired: which model is the best so far, and whether to try another rate."""

import math
from collections.abc import Sequence
from typing import Any

from pipelines.rules.repairs.history import Attempt, Budget
from pipelines.rules.repairs.rate_search import SearchRate
from pipelines.rules.repairs.repair import Change
from pipelines.rules.repairs.results import COMPLETED, has_converged, has_learned, is_high, ranked
from pipelines.rules.settings import Settings

_HALVED = math.log(2)


def best_of(history: Sequence[Attempt]) -> Attempt | None:
    """The attempt whose model may be released. A first attempt on which no rule fired always may."""
    completed = [each for each in history if each.outcome == COMPLETED]
    sound = [each for each in completed if each is history[0] or has_learned(each, history) is not False]
    return next(iter(ranked(sound)), None)


def next_trial(
    search: SearchRate, history: Sequence[Attempt], budget: Budget, search_on: str
) -> Change | None:
    """The next rate to compare, or None if the search is over."""
    last, spent = history[-1], sum(attempt.billable_seconds for attempt in history)
    if len(history) >= budget.max_attempts or spent >= (budget.max_billable_seconds or math.inf):
        return None
    best, rate = best_of(history), last.settings.number(search.name) or 0
    if best and not best.evidence.get("result"):
        return None
    if any(attempt.settings.number(search.name) != rate for attempt in history):
        goes_on = not (best and _is_settled(best, history, search_on))
    else:
        goes_on = "suspicion" in last.evidence or (search_on == "doubt" and _is_in_doubt(last, rate))
    return search.apply(last.settings, history) if goes_on else None


def _is_settled(best: Attempt, history: Sequence[Attempt], search_on: str) -> bool:
    """A mere suspicion is dropped once two other rates have done no better, unless the job clearly did not learn."""
    is_unbeaten = search_on == "fault" and best is history[0] and len(history) > 2
    was_unfounded = is_unbeaten and has_learned(best, history) is not False
    return was_unfounded or (has_converged(best) and not is_high(best))


def _is_in_doubt(attempt: Attempt, rate: float) -> bool:
    """Whether an attempt that fired no rule looks unfinished, or had a rate that few models want."""
    is_moving = "rate" in attempt.evidence and not has_converged(attempt)
    return is_moving or attempt.evidence.get("fall", 0) < _HALVED or is_high(attempt) or rate >= 1


def curves_to_beat(name: str, settings: Settings, history: Sequence[Attempt]) -> Any:
    """The best attempt's curves, if a job with `settings` differs from it in the rate `name` alone."""
    best = best_of(history)
    if best is None or name not in best.settings.hyperparameters or has_learned(best, history) is not True:
        return None
    is_alike = best.settings.with_hyperparameter(name, settings.hyperparameters[name]).same_as(settings)
    return best.evidence.get("curves") if is_alike else None
