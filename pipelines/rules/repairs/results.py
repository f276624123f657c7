"""Compares the attempts that ran to their end.

An attempt's `evidence["result"]` holds what is known of its model: `score` (higher is better),
`validation_loss` and `loss`.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.rules.parsing.names import SCORE
from pipelines.rules.repairs.history import Attempt

COMPLETED = "Completed"
"""The outcome of an attempt on which no rule fired. Only its model can be kept."""
GATE_MISSED, FELL_BEHIND = "GateMissed", "FellBehind"
LEARNED_WELL = 0.3
"""A fall of the loss, in natural logarithms."""

_LATE = 0.5
_MEASURES = (("score", 1), ("validation_loss", -1), ("loss", -1))
_MORE_THAN_LUCK = 0.05
_CLEARLY, _TENFOLD, _ALMOST_CHANCE = 0.02, math.log(10), 0.6


def score_of(metrics: Mapping[str, float], gates: Sequence[Mapping[str, Any]]) -> tuple[str, float] | None:
    """The name and value of the first gated metric, else of a validation score. Higher is always better."""
    for gate in gates:
        if (value := metrics.get(gate["metric"])) is None:
            continue
        floor, ceiling = gate.get("minimum"), gate.get("maximum")
        if gate.get("beat_live"):
            return gate["metric"], value if gate["beat_live"] == "higher" else -value
        if floor is not None and ceiling is not None:
            return gate["metric"], min(value - floor, ceiling - value)
        return gate["metric"], -value if floor is None else value
    names = [name for name in sorted(metrics) if SCORE.search(name.lower())]
    names = [name for name in names if not re.search("train|loss|err", name.lower())]
    names.sort(key=lambda name: not re.search("val|dev|test", name.lower()))
    return (names[0], metrics[names[0]]) if names else None


def result_of(attempt: Attempt) -> Mapping[str, float]:
    result: Mapping[str, float] = attempt.evidence.get("result", {})
    return result


def ranked(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Best first, by the first measure that tells them apart. On a tie the earlier attempt wins."""

    def quality(attempt: Attempt) -> list[float]:
        result = result_of(attempt)
        return [sign * result[name] if name in result else -math.inf for name, sign in _MEASURES]

    return sorted(attempts, key=quality, reverse=True)


def is_clearly_better(result: Mapping[str, float], other: Mapping[str, float]) -> bool:
    """By the first measure that both results have."""
    for name, sign in _MEASURES:
        if name in result and name in other:
            return sign * (result[name] - other[name]) > _MORE_THAN_LUCK * abs(other[name])
    return False


def leaders(history: Sequence[Attempt]) -> list[Attempt]:
    """The finished attempts that a search may build on, best first: those that learned, else those that may have."""
    finished = [
        each
        for each in history
        if each.outcome in (COMPLETED, GATE_MISSED) and result_of(each) and may_have_learned(each, history)
    ]
    return ranked([each for each in finished if has_learned(each, history)] or finished)


def has_learned(attempt: Attempt, history: Sequence[Attempt]) -> bool | None:
    """None if the logs cannot tell.

    One curve can mislead: a loss that was thrown up and comes back to chance falls too, and one that converged
    before its first line is flat. So where an attempt was stopped for not learning, its loss is the yardstick.
    """
    loss = result_of(attempt).get("loss")
    idle = [
        each.evidence["idle_loss"] for each in history if "idle_loss" in each.evidence and each is not attempt
    ]
    if loss is not None and idle:
        return bool(loss < min(idle) - _CLEARLY * abs(min(idle)))
    learned: bool | None = attempt.evidence.get("learned")
    return learned


def may_have_learned(attempt: Attempt, history: Sequence[Attempt]) -> bool:
    return has_learned(attempt, history) is not False and not attempt.evidence.get("at_chance")


def has_failed_late(attempt: Attempt) -> bool:
    """A fault late in a run that had learned well says that its rate is at most a little too high."""
    evidence = attempt.evidence
    is_late = evidence.get("done", 0) >= _LATE and evidence.get("best_fall", 0) > LEARNED_WELL
    return attempt.outcome == "ExplodingLoss" and bool(is_late)


def has_converged(attempt: Attempt) -> bool:
    """After a tenfold fall of the loss, a slightly different rate seldom gains enough to pay for its job.

    The validation loss counts where there is one: a model that learns its rows by heart takes the other to 0.
    """
    return bool(attempt.evidence.get("validation_fall", attempt.evidence.get("fall", 0)) >= _TENFOLD)


def loss_of(attempt: Attempt | None) -> float:
    """Where its loss ended, or was heading when it fell behind. Infinite after a fault."""
    result = result_of(attempt) if attempt else {}
    return float(result.get("validation_loss", result.get("loss", math.inf)))


def is_high(attempt: Attempt) -> bool:
    """A classifier that only guesses has a cross-entropy of 0.69 or more, however far that has fallen."""
    return bool(result_of(attempt).get("loss", 0) > _ALMOST_CHANCE)
