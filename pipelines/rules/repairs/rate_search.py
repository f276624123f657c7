"""The automatic repair: a search for the learning rate that learns from every attempt."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.rules.repairs.history import Attempt
from pipelines.rules.repairs.repair import Change, HyperparameterRepair
from pipelines.rules.repairs.results import COMPLETED, ranked
from pipelines.rules.settings import Settings, unquote
from pipelines.rules.validation import positive

# Rates are in decades here: their logarithms, to base 10.
_USUAL = -1.5
_USUAL_BY_OPTIMIZER = {
    "adadelta": 0.0,
    "adagrad": -1.5,
    "ada": -2.5,
    "rmsprop": -2.5,
    "momentum": -2.0,
    "nesterov": -2.0,
    "sgd": -1.0,
}
_USUAL_SHRINKAGE = -1.0
# How far from the usual a rate must be to count as too low or too high, if its curve does not tell.
_FAR_BELOW, _FAR_ABOVE = 2.5, 1.5
# A good rate starts fast enough to take the loss down by a factor of e in 1/40 of the job.
_GOOD_PACE = 40
_TRUST, _HIGHEST_AIM = 0.8, -0.5
_LEARNED = 0.3
_TOO_CLOSE = 0.12
_OPTIMIZER_NAMES = ("optimizer", "optimiser", "optim", "opt", "solver", "optimizer_name")
_ABOUT_THE_RATE = ("ExplodingLoss", "LossNotDecreasing", "GateMissed", COMPLETED)
_LATE = 0.5
# Hugging Face's Trainer mostly fine-tunes, and a warm-up is the mark of a transformer under Adam.
_USUAL_BY_NAME = {"num_train_epochs|per_device_|model_name|model_id|pretrained|lora_": -3.5, "warm_?up": -3.0}


class SearchRate(HyperparameterRepair):
    """Search for a learning rate by comparing attempts.

    Until an attempt finishes, it steps between the rates that were too low and too high. From then on it
    tries ten times and a tenth of the best rate, moves to any winner, and ends with half-steps.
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
        usual, tried = self._usual(settings, history), self._tried(settings, history)
        for guess in _candidates(usual, tried):
            # One significant digit, as a person would choose it.
            rate = min(max(float(f"{10 ** min(guess, 300):.0e}"), self.minimum), self.maximum)
            if all(abs(math.log10(rate) - other) > _TOO_CLOSE for other in tried):
                return self._change_number(settings, int(rate) if rate == int(rate) else rate)
        return None

    def _tried(self, settings: Settings, history: Sequence[Attempt]) -> dict[float, Attempt]:
        """By decade. An earlier attempt that ran out of memory, say, has not put its rate to the test."""
        attempts = history or [Attempt(settings, "")]
        return {
            math.log10(rate): attempt
            for attempt in attempts
            if (rate := attempt.settings.number(self.name) or 0) > 0
            and ("rate" in attempt.evidence or attempt.outcome in _ABOUT_THE_RATE or attempt is attempts[-1])
        }

    def _usual(self, settings: Settings, history: Sequence[Attempt]) -> float:
        """Where rates most often work, for the framework or optimizer that the job shows."""
        named = sorted(name for name in settings.hyperparameters if name.lower() in _OPTIMIZER_NAMES)
        optimizer = unquote(settings.hyperparameters[named[0]]).lower() if named else ""
        if "sgd" in optimizer and (settings.number("momentum") or 0) >= 0.5:
            optimizer = "momentum"
        names = " ".join(settings.own_names()).lower().replace("-", "_")
        if any(attempt.evidence.get("trainer") for attempt in history):
            names += " num_train_epochs"
        by_name = [decade for words, decade in _USUAL_BY_NAME.items() if re.search(words, names)]
        if by_name and (not optimizer or "adam" in optimizer):
            return by_name[0]
        known = (decade for word, decade in _USUAL_BY_OPTIMIZER.items() if word in optimizer)
        return next(known, _USUAL_SHRINKAGE if self.name == "eta" else _USUAL)


def _candidates(usual: float, tried: dict[float, Attempt]) -> Iterator[float]:
    """The rates worth trying, the most promising first."""
    finished = {decade: each for decade, each in tried.items() if _can_be_compared(each)}
    if finished:
        yield from _around_the_best(usual, finished, tried)
        if any(each.outcome == COMPLETED for each in finished.values()):
            return
    # A fault late in a run that had learned well says that its rate is only a little too high.
    if len(tried) == 1:
        ((decade, attempt),) = tried.items()
        if attempt.evidence.get("done", 0) >= _LATE and attempt.evidence.get("best_fall", 0) > _LEARNED:
            yield decade - math.log10(2)
    # A model that collapses at once has as flat a curve as one that crawls. If the usual rates are flat, look lower.
    near_usual = (each for decade, each in tried.items() if abs(decade - usual) < 0.6)
    is_flat = any(
        each.outcome == "LossNotDecreasing" and each.evidence.get("fall", 1) < 0.02 for each in near_usual
    )
    if is_flat and len(tried) > 1 and min(tried) > usual - 2:
        yield min(tried) - 1.5
    # A missed gate with a curve that still falls only hints at a low rate. So the second bracket ignores it.
    sure = {
        decade: attempt
        for decade, attempt in tried.items()
        if attempt.outcome != "GateMissed"
        or attempt.evidence.get("rate") != "low"
        or "pace" in attempt.evidence
    }
    for low, high in (_bracket(usual, tried), _bracket(usual, sure)):
        yield from (guess for guess in _guesses(_aim(usual, tried), low, high) if low < guess < high)


def _can_be_compared(attempt: Attempt) -> bool:
    return attempt.outcome in (COMPLETED, "GateMissed") and bool(attempt.evidence.get("result"))


def _around_the_best(
    usual: float, finished: dict[float, Attempt], tried: dict[float, Attempt]
) -> Iterator[float]:
    """With 0.01 the best so far: 0.1 and 0.001, and then 0.03 and 0.003. No step passes a rate that lost."""
    order = [next(d for d in finished if finished[d] is each) for each in ranked(list(finished.values()))]
    best = order[0]
    room = {
        side: min((abs(other - best) for other in tried if (other - best) * side > 0), default=math.inf)
        for side in (-1, 1)
    }
    is_slow = "pace" in finished[best].evidence
    first = (1 if is_slow else -1) if abs(usual - best) < 0.25 else (1 if usual > best else -1)
    if 1.25 < abs(usual - best) < room[first] - 0.5 and finished[best].evidence.get("fall", 0) < _LEARNED:
        yield usual
    yield from (best + side for side in (first, -first) if room[side] > 1.25)
    if len(order) > 1:
        first = 1 if order[1] > best else -1
    yield from (best + side / 2 for side in (first, -first) if room[side] > 0.7)


def _aim(usual: float, tried: dict[float, Attempt]) -> float:
    """While a rate is far too low, the loss falls in proportion to it. So its pace says how far off it is."""
    paces = {
        decade: attempt.evidence["pace"] for decade, attempt in tried.items() if attempt.evidence.get("pace")
    }
    if not paces:
        # A model that has learned well at a far lower rate than usual, as in fine-tuning, wants a small step.
        learned = [
            decade
            for decade, attempt in tried.items()
            if attempt.evidence.get("fall", 0) > _LEARNED and decade < usual - 1
        ]
        return max(learned) + 1 if learned else usual
    measured = max(paces)
    estimate = measured + math.log10(_GOOD_PACE / paces[measured])
    return min(_TRUST * estimate + (1 - _TRUST) * usual, max(usual, _HIGHEST_AIM), usual + 1)


def _bracket(usual: float, tried: dict[float, Attempt]) -> tuple[float, float]:
    """The highest rate known to be too low, and the lowest known to be too high."""
    sides = {decade: _side(decade - usual, attempt) for decade, attempt in tried.items()}
    high = min((decade for decade, side in sides.items() if side == "high"), default=math.inf)
    # Where the two disagree, too high is the surer sign.
    low = max(
        (decade for decade, side in sides.items() if side == "low" and decade < high), default=-math.inf
    )
    return low, high


def _side(above_usual: float, attempt: Attempt) -> str | None:
    side: str | None = attempt.evidence.get("rate")
    if attempt.outcome == "ExplodingLoss" or side == "high":
        return "high"
    # A loss that recovers as a high rate decays falls steadily too, and so passes for a low rate.
    if above_usual >= _FAR_ABOVE:
        return "high"
    return "low" if above_usual < -_FAR_BELOW else side


def _guesses(usual: float, low: float, high: float) -> Iterator[float]:
    """The best guess, and then others around it, in case that has been tried."""
    best = (low + high) / 2 if high - low <= 2 else min(max(usual, low + 1), high - 1)
    yield best
    for distance in (1, 0.5, 2, 1.5, 0.25, 3, 4):
        yield best - distance
        yield best + distance
