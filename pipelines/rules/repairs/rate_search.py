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
    has_converged,
    is_high,
    leaders,
    loss_of,
)
from pipelines.rules.settings import Settings
from pipelines.rules.validation import positive

# How far from the usual a rate must be to count as too low or too high, whatever its curve looks like.
_FAR_BELOW, _FAR_ABOVE = 2.5, 1.5
# A good rate starts fast enough to take the loss down by a factor of e in 1/40 of the job.
_GOOD_PACE = 40
_LEARNED_WELL, _LATE = 0.3, 0.5
_THROWN_UP, _ONE_PLATEAU = 1.2, 1.1
_ACCURATE = 0.9
_TOO_CLOSE = 0.12
_ABOUT_THE_RATE = ("ExplodingLoss", "LossNotDecreasing", GATE_MISSED, FELL_BEHIND, COMPLETED)

_Tried = dict[float, Attempt]


class SearchRate(HyperparameterRepair):
    """Search for a learning rate by comparing attempts.

    Until an attempt has learned and finished, it steps between the rates that were too low and too high. From
    then on it tries ten times and a tenth of the best rate, moves to any winner, and ends with half-steps.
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

    def suspect(self, attempt: Attempt) -> tuple[str, bool] | None:
        """Why a completed attempt's rate is in doubt, and whether that is worth a trial.

        At a rate that is far too high, the loss is thrown up and comes back, which looks like learning.
        """
        rate, evidence = attempt.settings.number(self.name) or 0, attempt.evidence
        guess = first_guess(self.name, attempt.settings, [attempt])
        if rate < guess.unusual or not is_high(attempt):
            return None
        # Some classifiers do well at any rate, with a large loss that keeps moving.
        may_be_accurate = "rate" in evidence and evidence["result"].get("score", 1) >= _ACCURATE
        detail = f"{self.name} is {rate:g}, which is unusually high for such a job"
        return detail, guess.is_specific or not may_be_accurate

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
    best = next((decade for each in leaders(history) for decade in tried if tried[decade] is each), None)
    if len(tried) == 1 and _failed_late(*next(iter(tried.items())), guess):
        yield min(tried) - math.log10(2)
    if guess.has_worked:
        yield usual
    if best is not None:
        yield from _around_the_best(guess, best, tried)
        if tried[best].outcome == COMPLETED:
            return
    low, high = _bracket(usual, tried)
    aim = usual if guess.is_specific else _aim(usual, tried)
    # A fine-tune's first guess errs on the low side.
    between = [each for each in _spread(aim, low, high, upward=guess.highest < math.inf) if low < each < high]
    # A model that collapses at once has as flat a curve as one that crawls, so "too low" may have been wrong.
    below = [each for each in _spread(usual, -math.inf, high) if each < high] if low > usual - 1.25 else []
    yield from (each for each in between + below if all(abs(each - other) > 0.4 for other in tried))
    yield from between


def _failed_late(decade: float, attempt: Attempt, guess: FirstGuess) -> bool:
    """A fault late in a run that had learned well says that its rate is only a little too high."""
    evidence = attempt.evidence
    is_late = evidence.get("done", 0) >= _LATE and evidence.get("best_fall", 0) > _LEARNED_WELL
    return attempt.outcome == "ExplodingLoss" and is_late and decade < math.log10(guess.unusual)


def _around_the_best(guess: FirstGuess, best: float, tried: _Tried) -> Iterator[float]:
    """With 0.01 the best so far: 0.1 and 0.001, and then 0.03 and 0.003. No step passes a rate that lost."""
    usual, lowest = math.log10(guess.rate), min(tried)
    nearest = {
        side: min(
            (d for d in tried if (d - best) * side > 0), key=lambda d: d * side, default=side * math.inf
        )
        for side in (-1, 1)
    }
    room = {side: abs(other - best) for side, other in nearest.items()}
    first = 1 if usual > best else -1
    # A model that has learned well at a far lower rate than usual, as in fine-tuning, wants a small step.
    wants_a_step = best < usual and tried[best].evidence.get("fall", 0) > _LEARNED_WELL
    if 1.25 < abs(usual - best) < room[first] - 0.5 and not wants_a_step:
        yield usual
    if lowest < best and _side(lowest, usual, tried) == "high":
        yield lowest - 1  # If even the lowest rate was too high, the best one only recovered by luck.
    if abs(usual - best) < 1.25 and (seems := _side(best, usual, tried)):
        first = 1 if seems == "low" else -1
    yield from (best + side for side in (first, -first) if room[side] > 1.25)
    # Rates that are all too high end on one plateau, and which of them wins is chance.
    is_plateau = is_high(tried[best]) and loss_of(tried[lowest]) < _ONE_PLATEAU * loss_of(tried[best])
    if is_plateau and lowest > usual - 0.5 and not guess.is_specific:
        yield lowest - 1

    sides = sorted((-1, 1), key=lambda side: loss_of(tried.get(nearest[side])))
    missed_the_gate = tried[best].outcome == GATE_MISSED
    if missed_the_gate or not has_converged(tried[best]):
        yield from (best + side / 2 for side in sides if room[side] > 0.7)
    if missed_the_gate:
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
    side: str | None = attempt.evidence.get("rate")
    # A loss that recovers from a high rate falls steadily too, and so passes for that of a low rate.
    if attempt.outcome == "ExplodingLoss" or decade - usual >= _FAR_ABOVE or _was_thrown_up(decade, tried):
        return "high"
    return "low" if side != "high" and decade - usual < -_FAR_BELOW else side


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
