"""The automatic repair: a search for the learning rate that learns from every attempt."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.rules.repairs.history import Attempt
from pipelines.rules.repairs.repair import Change, HyperparameterRepair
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
_ABOUT_THE_RATE = ("ExplodingLoss", "LossNotDecreasing", "GateMissed")


class SearchRate(HyperparameterRepair):
    """Look for a learning rate between the highest that was too low and the lowest that was too high.

    Within that bracket it aims by how fast the loss fell at a low rate, or else at where rates most often
    work, and goes on from there by factors of ten.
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
        usual, tried = self._usual(settings), self._tried(settings, history)
        # A curve that still falls is only a hint. If nothing is left above its rate, look below it after all.
        sure = {
            decade: attempt
            for decade, attempt in tried.items()
            if attempt.outcome != "GateMissed"
            or attempt.evidence.get("rate") != "low"
            or "pace" in attempt.evidence
        }
        for low, high in (_bracket(usual, tried), _bracket(usual, sure)):
            for guess in _guesses(_aim(usual, tried), low, high):
                # One significant digit, as a person would choose it.
                rate = min(max(float(f"{10 ** min(guess, 300):.0e}"), self.minimum), self.maximum)
                decade = math.log10(rate)
                if low < decade < high and all(abs(decade - other) > _TOO_CLOSE for other in tried):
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

    def _usual(self, settings: Settings) -> float:
        """Where rates most often work, for the optimizer if a hyperparameter names it."""
        named = sorted(name for name in settings.hyperparameters if name.lower() in _OPTIMIZER_NAMES)
        optimizer = unquote(settings.hyperparameters[named[0]]).lower() if named else ""
        if "sgd" in optimizer and (settings.number("momentum") or 0) >= 0.5:
            optimizer = "momentum"
        known = (decade for word, decade in _USUAL_BY_OPTIMIZER.items() if word in optimizer)
        return next(known, _USUAL_SHRINKAGE if self.name == "eta" else _USUAL)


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
    return min(_TRUST * estimate + (1 - _TRUST) * usual, max(usual, _HIGHEST_AIM))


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
    # A loss on its way back from an overshoot falls steadily too, and so passes for a low rate.
    if above_usual >= _FAR_ABOVE and (side is None or attempt.evidence.get("fall", 0) > 1):
        return "high"
    return "low" if above_usual < -_FAR_BELOW else side


def _guesses(usual: float, low: float, high: float) -> Iterator[float]:
    """The best guess, and then others around it, in case that has been tried."""
    best = (low + high) / 2 if high - low <= 2 else min(max(usual, low + 1), high - 1)
    yield best
    for distance in (1, 0.5, 2, 1.5, 0.25, 3, 4):
        yield best - distance
        yield best + distance
