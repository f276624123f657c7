"""Tells a finished job whose model learned, and then lost what it had learned."""

import math
from itertools import pairwise, takewhile
from statistics import median

from pipelines.rules.evaluation.curve import Curve

# In a short log, the collapse itself counts as noise.
_MOST_NOISE_IN_FEW = 0.15
# A loss starts at chance, or under it if the first value is a mean. All are in natural logarithms.
_NEAR_THE_START, _LEARNED, _LEAP = math.log(0.9), math.log(4 / 3), math.log(3)
# A model that gives every row one answer has about the same loss on every batch.
_FLAT, _FLAT_IN_BATCHES = 0.015, 0.2
_SMOOTH = 0.05
_BATCHES_IN_A_ROW = 6


def has_collapsed(curve: Curve) -> bool:
    """Whether the loss fell, and then for good gave back half of a halving, or ended twice as high."""
    trend, levels = curve.trend(), curve.levels
    if trend is None or len(levels) < 6 or curve.sign < 0:
        return False
    last = levels[-max(len(levels) // 8, 2) :]
    # Two levels in a row, so that one lucky batch does not count as having learned.
    lowest = min(max(pair) for pair in pairwise(levels))
    first, low, end = (curve.value_at(level) for level in (levels[0], lowest, min(last)))
    noise = min(trend.noise, _MOST_NOISE_IN_FEW) if len(levels) < 12 else trend.noise
    since = [level for level in levels[levels.index(lowest) :] if level >= min(last)]
    is_recovering = median(since) - last[-1] > 0.1 + 2 * noise
    gave_back = (low < first / 2 and end > (first + low) / 2) or (low < 0.9 * first and end > 2 * first)
    return gave_back and min(last) - lowest > 6 * noise and not is_recovering


def is_back_at_chance(training: Curve | None, validation: Curve | None, since_validation: int) -> bool:
    """Whether the loss fell, and ends where it began or higher.

    `since_validation` counts the training losses that were printed after the last validation loss.
    """
    high, high_held_out = _last_values_at_chance(training), _last_values_at_chance(validation)
    if training and high:
        if validation and validation.recent and since_validation < len(high):
            # It measures the model itself, so it tells a collapse from a few bad batches.
            has_risen = _logarithms(validation)[-1] > min(validation.levels, default=0) + _LEARNED
            return has_risen and (bool(high_held_out) or _is_flat(training, high))
        return _is_flat(training, high)
    # An overfitted model's validation loss comes back too, but gradually.
    if validation and high_held_out and not since_validation:
        before = _logarithms(validation)[: -len(high_held_out)]
        start = training.levels[0] if training and training.levels else -math.inf
        is_at_chance = min(high_held_out) > start + _NEAR_THE_START
        return is_at_chance and bool(before) and high_held_out[0] > before[-1] + _LEAP
    return False


def _logarithms(curve: Curve) -> list[float]:
    return [math.log(value) for value in curve.recent]


def _last_values_at_chance(curve: Curve | None) -> list[float]:
    """The logarithms of the last values that are as high as the first, if the curve was clearly lower before."""
    if curve is None or len(curve.levels) < 3 or curve.sign < 0 or curve.crossed_zero:
        return []
    levels = curve.levels
    high = list(takewhile(lambda each: each > levels[0] + _NEAR_THE_START, reversed(_logarithms(curve))))
    lowest = min(levels) if len(levels) < 8 else min(max(pair) for pair in pairwise(levels))
    has_learned = lowest < levels[0] - _SMOOTH and high and lowest < min(high) - _LEARNED
    return high[::-1] if has_learned else []


def _is_flat(curve: Curve, high: list[float]) -> bool:
    """Whether the last values stay up: a spike passes, and a second stage of the job falls again."""
    learning = curve.levels[: curve.levels.index(min(curve.levels)) + 1]
    single = learning if curve.width == 1 else _logarithms(curve)[: -len(high)]
    is_smooth = all(after - before < _SMOOTH for before, after in pairwise(single))
    if is_smooth and (curve.width == 1 or len(single) > 3):
        falls = [before - after for before, after in pairwise(high[-3:])]
        return bool(falls) and min(falls) < _FLAT and median(high[-3:]) - high[-1] < _FLAT_IN_BATCHES / 2
    last = high[-_BATCHES_IN_A_ROW:]
    is_far_up = min(last) > median(learning[len(learning) // 2 :]) + _LEARNED
    return len(last) == _BATCHES_IN_A_ROW and max(last) - min(last) < _FLAT_IN_BATCHES and is_far_up
