"""Tells a loss that has blown up from one that is only wild.

A classifier with a high rate can see its batch losses climb a millionfold during warm-up and still end
accurate. So the level that counts as usual may follow the loss upward, but only gradually.
"""

import math
from statistics import fmean
from typing import Any

from pipelines.rules.evaluation.curve import Curve

_ABOVE, _ABOVE_IN_A_ROW = 100, 5
_FAR_ABOVE, _FAR_ABOVE_IN_A_ROW = 1e4, 3
_BEYOND_RECOVERY = 1e12
_RISES_IN_A_ROW = 15
_MOST_GRACE = 10
_ERRATIC = 3
_DRIFT = 1.25
_SETTLING_VALUES = 10
_SHORT_LOG = 50
_HUGE = 1000
# Guessing among a million words has a cross-entropy of 14.
_ABOVE_ANY_CHANCE = 20
# A wild classifier's loss scatters by more than this, in natural logarithms.
_NOISE_AT_ONE_LEVEL = 0.7


def has_blown_up(loss: float, memory: dict[str, Any], *, opens_an_epoch: bool) -> bool:
    """Take in a finite loss of at least `memory["usual"]`. `memory` also holds `first`, `last`, `count`."""
    start, last, usual = max(abs(memory["first"]), 1), memory["last"], memory["usual"]
    if memory.get("calm", True):
        # A loss that has come back from a great height before is given longer to do so again.
        grace = min(memory.get("grace", 0) + 2 * bool(memory.get("high")), _MOST_GRACE)
        memory.update(calm=False, high=0, far=0, rises=0, grace=grace)
    memory["rises"] = memory["rises"] + 1 if loss > last else 0
    memory["far"] = memory["far"] + 1 if loss > _FAR_ABOVE * usual else 0
    memory["high"] = memory["high"] + 1 if loss > max(_ABOVE * usual, last / _ERRATIC) else 0
    memory["of_an_epoch"] = opens_an_epoch
    if memory["high"] == 1:
        memory["leap"] = loss
    is_settling = memory["count"] <= _SETTLING_VALUES and not opens_an_epoch
    memory["usual"] = max(usual, min(loss, last) if is_settling else min(loss, usual * _DRIFT))
    return bool(
        min(loss, last) > _BEYOND_RECOVERY * start
        or (memory["far"] and min(loss, last) > _FAR_ABOVE**2 * start and memory["rises"] >= 2)
        or (memory["far"] >= _FAR_ABOVE_IN_A_ROW + memory["grace"] and not is_settling)
        # A later stage of the job may have a larger loss, but that one falls.
        or (memory["high"] >= _ABOVE_IN_A_ROW + memory["grace"] and loss > 0.9 * memory["leap"])
        # A sum over the epoch so far keeps rising too, but only in step with the count.
        or (memory["rises"] >= _RISES_IN_A_ROW and loss > start * max(_ABOVE, 3 * memory["count"]))
    )


def has_ended_high(memory: dict[str, Any]) -> bool:
    """True if a short log ends with the loss rising steeply."""
    if memory.get("count", 0) > _SHORT_LOG or memory.get("calm", True):
        return False
    growth = memory["last"] / max(abs(memory["first"]), 1)
    is_no_spike = memory["rises"] >= 2 or memory.get("of_an_epoch")
    return bool((is_no_spike and growth > _FAR_ABOVE) or (memory["rises"] >= 4 and growth > _ABOVE))


def has_stayed_high(curve: Curve) -> bool:
    """Whether the last quarter of a finished job's curve is ten times its start, and not on its way down."""
    trend = curve.trend()
    if trend is None or len(curve.levels) < 8 or curve.sign < 0 or trend.noise > _NOISE_AT_ONE_LEVEL:
        return False
    last = curve.levels[-(len(curve.levels) // 4) :]
    is_high = max(min(last), fmean(last) - trend.noise) > max(curve.levels[0], 0) + math.log(10)
    return is_high and last[-1] > last[0] - 0.02 - 4 * trend.noise


def began_blown_up(memory: dict[str, Any], *, is_transformer: bool) -> bool:
    """A log with few lines can miss the rise: at a very high rate, its first loss is already huge."""
    rate, first, last = (memory.get(name, 0) for name in ("first_rate", "first", "last"))
    if is_transformer and rate >= 0.1 and min(first, last) > _ABOVE_ANY_CHANCE:
        return True
    return bool(rate >= 1 and last > first > _HUGE)
