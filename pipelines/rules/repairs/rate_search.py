"""The automatic repair: a search for the learning rate that compares attempts.

Rates are in decades here: their logarithms, to base 10.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.rules.repairs.first_guess import FirstGuess, first_guess
from pipelines.rules.repairs.history import Attempt
from pipelines.rules.repairs.repair import Change, HyperparameterRepair, with_number
from pipelines.rules.repairs.results import (
    COMPLETED,
    FELL_BEHIND,
    GATE_MISSED,
    LEARNED_WELL,
    has_converged,
    has_failed_late,
    is_clearly_better,
    is_high,
    leaders,
    loss_of,
    result_of,
)
from pipelines.rules.settings import Settings
from pipelines.rules.validation import positive

# How far from the usual a rate must be to count as too low or too high, whatever its curve looks like.
_FAR_BELOW, _FAR_ABOVE = 2.5, 1.5
# A good rate starts fast enough to take the loss down by a factor of e in 1/40 of the job.
_GOOD_PACE = 40
_THROWN_UP, _RISEN = 1.2, 0.1
_ACCURATE, _OVERCONFIDENT, _FITS_ITS_ROWS = 0.9, 3, 0.3
# At this many times the usual rate, a validation loss that makes under a third of the other's fall is suspect.
_ABOVE_USUAL, _SHARE_OF_THE_FALL = 5, 1 / 3
_TOO_CLOSE = 0.12
_ABOUT_THE_RATE = ("ExplodingLoss", "LossNotDecreasing", GATE_MISSED, FELL_BEHIND, COMPLETED)

_Tried = dict[float, Attempt]


class SearchRate(HyperparameterRepair):
    """Search for a learning rate by comparing attempts.

    Until an attempt has learned and finished, it steps between the rates that were too low and too high. From
    then on it tries the best rate's neighbours, and moves to any winner.
    """

    def __init__(self, name: str, minimum: float = 1e-10, maximum: float = 1e3) -> None:
        super().__init__(name)
        self.minimum = positive(str(self), "minimum", minimum)
        self.maximum = positive(str(self), "maximum", maximum)
        if minimum >= maximum:
            raise InvalidTemplate(f"{self}: minimum is {minimum!r}. It must be below maximum, {maximum!r}.")

    def arguments(self) -> dict[str, Any]:
        return {"name": self.name, "minimum": self.minimum, "maximum": self.maximum}

    def check(self, settings: Settings) -> None:
        super().check(settings)
        self._check_number(settings)

    def apply(self, settings: Settings, history: Sequence[Attempt] = ()) -> Change | None:
        if settings.number(self.name) is None:
            return None
        guess, tried = first_guess(self.name, settings, history), self._tried(settings, history)
        for decade in _candidates(guess, tried, history):
            is_known = guess.has_worked and decade == math.log10(guess.rate)
            rate = guess.rate if is_known else _rounded(min(decade, math.log10(guess.highest), 300))
            rate = min(max(rate, self.minimum), self.maximum)
            if all(abs(math.log10(rate) - other) > _TOO_CLOSE for other in tried):
                return with_number(settings, self.name, int(rate) if rate == int(rate) else rate)
        return None

    def suspect(self, attempt: Attempt) -> str | None:
        """Why a completed attempt's rate may be too high, although its loss fell."""
        rate, evidence = attempt.settings.number(self.name) or 0, attempt.evidence
        guess, result = first_guess(self.name, attempt.settings, [attempt]), result_of(attempt)
        # A loss that is thrown up and comes back falls a long way, which looks like learning.
        loss, has_come_back = result.get("loss", 0), "validation_fall" in evidence and has_converged(attempt)
        # Some classifiers are accurate at any rate. They grow so sure that each mistake has a large loss.
        is_overconfident = result.get("validation_loss", 0) > _OVERCONFIDENT * loss and not has_come_back
        may_be_accurate = not guess.is_specific and (loss < _FITS_ITS_ROWS or is_overconfident)
        if may_be_accurate or result.get("score", 0) >= _ACCURATE:
            return None
        if rate > guess.unusual and (is_high(attempt) or (has_come_back and loss >= _FITS_ITS_ROWS)):
            return f"{self.name} is {rate:g}, which is unusually high for such a job"
        overfits = evidence.get("validation_fall", math.inf) < _SHARE_OF_THE_FALL * evidence.get("fall", 0)
        if overfits and rate >= _ABOVE_USUAL * guess.rate:
            return f"the validation loss fell far less than the training loss, and {self.name} is {rate:g}"
        return None

    def _tried(self, settings: Settings, history: Sequence[Attempt]) -> _Tried:
        """An earlier attempt that ran out of memory, say, has not put its rate to the test."""
        attempts = history or [Attempt(settings, "")]
        return {
            math.log10(rate): attempt
            for attempt in attempts
            if (rate := attempt.settings.number(self.name) or 0) > 0
            and ("rate" in attempt.evidence or attempt.outcome in _ABOUT_THE_RATE or attempt is attempts[-1])
        }


def _rounded(decade: float) -> float:
    """One significant digit, as a person would choose it. Half a decade above 0.003 is 0.01."""
    return float(f"{10 ** (round(decade) if abs(decade - round(decade)) < 0.07 else decade):.0e}")


def _candidates(guess: FirstGuess, tried: _Tried, history: Sequence[Attempt]) -> Iterator[float]:
    """The rates worth trying, the most promising first."""
    usual = math.log10(guess.rate)
    ranking = [decade for each in leaders(history) for decade in tried if tried[decade] is each]
    if len(tried) == 1 and has_failed_late(tried[min(tried)]) and min(tried) < math.log10(guess.unusual):
        yield min(tried) - math.log10(2)
    if guess.has_worked:
        yield usual
    # Which of two close results wins is chance, as it is among rates that are all too high.
    level = [d for d in ranking if not is_clearly_better(result_of(tried[ranking[0]]), result_of(tried[d]))]
    steps = [(step, abs(step - decade)) for decade in level for step in _neighbours(guess, decade, tried)]
    yield from (step for step, _ in sorted(steps, key=lambda each: each[1] < 0.75))
    if ranking and tried[ranking[0]].outcome == COMPLETED:
        return
    low, high = _bracket(usual, tried)
    aim = usual if guess.is_specific else _aim(usual, tried)
    # A fine-tune's first guess errs on the low side.
    between = [each for each in _spread(aim, low, high, upward=guess.highest < math.inf) if low < each < high]
    # A model that collapses at once has as flat a curve as one that crawls, so "too low" may have been wrong.
    below = [each for each in _spread(usual, -math.inf, high) if each < high] if low > usual - 1.25 else []
    yield from (each for each in between + below if all(abs(each - other) > 0.4 for other in tried))
    yield from between


def _neighbours(guess: FirstGuess, best: float, tried: _Tried) -> Iterator[float]:
    """With 0.01 the best so far: 0.1 and 0.001, and then 0.03 and 0.003. No step passes a rate that lost."""
    usual = math.log10(guess.rate)
    nearest = {
        side: min(
            (d for d in tried if (d - best) * side > 0), key=lambda d: d * side, default=side * math.inf
        )
        for side in (-1, 1)
    }
    room = {side: abs(other - best) for side, other in nearest.items()}
    seems = _side(best, usual, tried)
    first = {"low": 1, "high": -1}.get(seems or "", 1 if usual > best else -1)
    # A model that has learned well at a far lower rate than usual, as in fine-tuning, wants a small step.
    wants_a_step = best < usual and tried[best].evidence.get("fall", 0) > LEARNED_WELL
    if 1.25 < (usual - best) * first < room[first] - 0.5 and not wants_a_step:
        yield usual
    # Near a specific guess, the good rates may span less than a decade.
    if not (guess.is_specific and abs(usual - best) < 1.1):
        yield from (best + side for side in (first, -first) if room[side] > 1.25)
    sides = sorted((first, -first), key=lambda side: loss_of(tried.get(nearest[side])))
    yield from (best + side / 2 for side in sides if room[side] > 0.7)
    if tried[best].outcome == GATE_MISSED:
        yield from (best + side * room[side] / 2 for side in sides if room[side] <= 0.7)


def _aim(usual: float, tried: _Tried) -> float:
    """While a rate is far too low, the loss falls in proportion to it. So its pace says how far off it is."""
    paces = {decade: each.evidence["pace"] for decade, each in tried.items() if each.evidence.get("pace")}
    if not paces:
        return usual
    measured = max(paces)
    return min(measured + math.log10(_GOOD_PACE / paces[measured]), usual + 1)


def _bracket(usual: float, tried: _Tried) -> tuple[float, float]:
    """The highest rate that seems too low, and the lowest known to be too high."""
    sides = {decade: _side(decade, usual, tried) for decade in tried}
    high = min((_reached(d, tried[d]) for d, side in sides.items() if side == "high"), default=math.inf)
    # Where the two disagree, too high is the surer sign.
    low = max((d for d, side in sides.items() if side == "low" and d < high), default=-math.inf)
    return low, high


def _reached(decade: float, attempt: Attempt) -> float:
    """A job that blew up during its warm-up did so at a lower rate than it was given."""
    peak = attempt.evidence.get("peak_rate")
    is_early = attempt.outcome == "ExplodingLoss" and attempt.evidence.get("in_warm_up")
    return min(decade, math.log10(peak)) if peak and is_early else decade


def _side(decade: float, usual: float, tried: _Tried) -> str | None:
    """Whether a rate that was tried seems "high" or "low"."""
    attempt = tried[decade]
    side: str | None = attempt.evidence.get("suspicion", attempt.evidence.get("rate"))
    # A loss that recovers from a high rate falls steadily too, and so passes for that of a low rate.
    if attempt.outcome == "ExplodingLoss" or decade - usual >= _FAR_ABOVE or _was_thrown_up(decade, tried):
        return "high"
    # Batch normalization moves the validation loss at any rate, so only the training loss can say otherwise.
    has_risen = attempt.evidence.get("fall", 0) < -_RISEN
    return "low" if decade - usual < -_FAR_BELOW and not has_risen else side


def _was_thrown_up(decade: float, tried: _Tried) -> bool:
    """All attempts start from one loss. One whose first value is well above a lower rate's has overshot."""
    firsts = {other: each.evidence.get("first_loss", 0) for other, each in tried.items()}
    return any(other < decade and 0 < _THROWN_UP * first < firsts[decade] for other, first in firsts.items())


def _spread(aim: float, low: float, high: float, *, upward: bool = False) -> Iterator[float]:
    """The best guess, and then others around it, in case that has been tried."""
    best = (low + high) / 2 if high - low <= 2 else min(max(aim, low + 1), high - 1)
    yield best
    for distance in (1, 2, 0.5, 1.5, 0.25, 3, 4):
        yield from (best + distance, best - distance) if upward else (best - distance, best + distance)
