"""After an attempt on which no rule fired: which model is the best so far, and whether to try another rate.

A job leaves a suspicion if its validation score is at chance or has never moved, if its loss hardly fell or
fell slowly all the way, if it gave back part of its fall, or if its rate is far above the first guess and its
loss stayed high. So does one that had another rate than the last good model, and is over 5% worse.

A search ends once the best job leaves no suspicion and its validation loss has fallen tenfold. Where the
user's rate has not proved wrong, it ends sooner: when two trials do not gain 5% or gain it only in the loss,
when half the rate gets past a late fault, or on a model that has the last good one's rate and does as well.
"""

import math
from collections.abc import Sequence
from typing import Any

from pipelines.rules.repairs.history import Attempt, Budget, last_good
from pipelines.rules.repairs.rate_search import SearchRate
from pipelines.rules.repairs.repair import Change
from pipelines.rules.repairs.results import (
    COMPLETED,
    has_converged,
    has_failed_late,
    has_learned,
    is_clearly_better,
    is_high,
    may_have_learned,
    ranked,
    result_of,
)
from pipelines.rules.settings import Settings

_HALVED = math.log(2)
# One on each side of the rate.
_TRIALS_OF_A_SUSPICION = 2


def best_of(history: Sequence[Attempt]) -> Attempt | None:
    """The attempt whose model may be released. A first attempt on which no rule fired always may."""
    completed = [each for each in history if each.outcome == COMPLETED]
    sound = [each for each in completed if each is history[0] or has_learned(each, history) is not False]
    return next(iter(ranked(sound)), None)


def next_trial(
    search: SearchRate, history: Sequence[Attempt], budget: Budget, search_on: str
) -> Change | None:
    """The next rate to compare, or None if the search is over."""
    if budget.reached_by(history):
        return None
    best = best_of(history)
    if best and not _is_worth_another(search.name, best, history, search_on):
        return None
    return search.apply(history[-1].settings, history)


def _is_worth_another(name: str, best: Attempt, history: Sequence[Attempt], search_on: str) -> bool:
    """A rate that has proved wrong gets a full search. One that may be right gets as few trials as will tell."""
    if not (result := result_of(best)):
        return False
    rate, given = (each.settings.number(name) or 0 for each in (best, history[0]))
    *_, own = (each for each in history if (each.settings.number(name) or 0) == given)
    trials = sum((each.settings.number(name) or 0) != given for each in history)
    is_suspected, record = "suspicion" in best.evidence, last_good(history)
    may_end_early = search_on == "fault" and may_have_learned(best, history)

    if record and is_clearly_better(record.result, result):
        is_suspected |= record.rate != rate
    elif record and record.result and record.rate == rate and may_end_early and not (trials and is_suspected):
        return False  # The rate does as well as it did in the last good run.
    if not trials:
        return is_suspected or (search_on == "doubt" and _is_in_doubt(best, rate))
    if may_end_early and trials == 1 and has_failed_late(own) and math.isclose(rate, given / 2, rel_tol=0.34):
        return is_suspected  # The rate has not proved wrong. The search rounds its half to one digit.
    if may_end_early and own.outcome == COMPLETED:
        if not is_clearly_better(result, result_of(own)):
            return "suspicion" in own.evidence and trials < _TRIALS_OF_A_SUSPICION
        if "score" not in result and own.evidence.get("suspicion") != "unclear":
            # A lower loss does not prove the user's rate wrong: an overconfident model may be as accurate.
            return is_suspected or is_high(best)
    return is_suspected or is_high(best) or not has_converged(best)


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
