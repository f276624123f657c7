"""After an attempt on which no rule fired: keeps the best model so far, and may try another rate."""

from collections.abc import Sequence

from pipelines.rules.repairs.history import Attempt, Budget
from pipelines.rules.repairs.rate_search import SearchRate
from pipelines.rules.repairs.repair import Change
from pipelines.rules.repairs.results import COMPLETED, has_converged, is_in_doubt, ranked


def best_of(history: Sequence[Attempt]) -> Attempt | None:
    return next(iter(ranked([each for each in history if each.outcome == COMPLETED])), None)


def next_trial(
    search: SearchRate, history: Sequence[Attempt], budget: Budget, search_on: str
) -> Change | None:
    """The next rate to compare, or None if the search is over. `history` ends with a completed attempt."""
    best, last = best_of(history), history[-1]
    spent = sum(attempt.billable_seconds for attempt in history)
    if best is None or not best.evidence.get("result"):
        return None
    if len(history) >= budget.max_attempts or spent >= (budget.max_billable_seconds or float("inf")):
        return None
    rate = last.settings.number(search.name) or 0
    has_begun = any(attempt.settings.number(search.name) != rate for attempt in history)
    is_eager = search_on == "doubt"
    goes_on = (is_eager or not has_converged(best)) if has_begun else (is_eager and is_in_doubt(last, rate))
    return search.apply(last.settings, history) if goes_on else None
