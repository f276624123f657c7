"""Each built-in metric, written in sums over rows. It gives scikit-learn's value, as tests/scripts checks.

Calling scikit-learn for each resample would take hours on a million rows. One matrix product gives a sum for all
resamples at once.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from labels import GIVE_CLASSES
from own_job import BadData
from predictions import Predictions

OF_NUMBERS = ("mae", "rmse", "r2")
SHARES = ("accuracy", "f1", "precision", "recall", "auc", "pr_auc")

_LEAST_PROBABILITY = 1e-15
_MOST_THRESHOLDS = 40


class Sums:
    """Over all rows, each counted once. `paired_bootstrap.Resamples` has many such sums."""

    is_exact = True

    def __call__(self, values: Any, bins: Any = None, count: int = 1) -> Any:
        """A row for each resample, and a column for each of the `count` bins that the values fall into."""
        return np.array([[np.sum(values)]], float) if bins is None else np.bincount(bins, values, count)[None]


Formula = Callable[[Sums], Any]
"""Gives a value for each resample, which is NaN where the metric is undefined."""


def formula(metric: str, options: Mapping[str, float], model: Predictions, rows: Any) -> Formula:
    """`rows` indexes the slice on which it is worked out."""
    if metric in OF_NUMBERS:
        return _of_numbers(metric, model.labels.numbers[rows], model.numbers[rows])
    if metric == "log_loss":
        chances = model.probabilities[np.arange(len(model.truth)), model.truth]
        return mean(-np.log(np.clip(chances[rows], _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)))
    truth, is_binary = model.truth[rows], len(model.classes) == 2
    if options and not is_binary:
        raise BadData(f"{next(iter(options))} needs two classes, and the labels have {len(model.classes)}.")
    if metric in ("auc", "pr_auc") or {"at_precision", "at_recall"} & options.keys():
        scored = [1] if is_binary else np.unique(truth)
        curves = [_Curve(truth == n, model.scores[rows, n]) for n in scored]
        return lambda sums: _mean_of_defined(
            np.array([each.value(metric, options, sums) for each in curves]).T
        )
    chosen = (model.scores[:, 1] >= options["threshold"]).astype(int) if options else model.chosen
    if metric == "accuracy":
        return mean(truth == chosen[rows])
    if is_binary:
        model.labels.check_order_is_known(model.classes)
        if chosen.max() > 1:
            raise BadData(f"The labels have two classes, and the model predicts a third. {GIVE_CLASSES}")
    return partial(_of_choices, metric, truth, chosen[rows], is_binary)


def mean(values: Any) -> Formula:
    ones = np.ones(len(values))
    return lambda sums: (sums(values) / sums(ones))[:, 0]


def _mean_of_defined(by_class: Any) -> Any:
    return np.nansum(by_class, axis=1) / np.isfinite(by_class).sum(axis=1)


def _of_numbers(metric: str, labels: Any, predicted: Any) -> Formula:
    if metric == "mae":
        return mean(np.abs(predicted - labels))
    squared, centered = mean((predicted - labels) ** 2), labels - labels.mean()
    if metric == "rmse":
        return lambda sums: np.sqrt(squared(sums))
    if np.ptp(labels) == 0:
        return lambda sums: squared(sums) * np.nan
    return lambda sums: 1 - squared(sums) / (mean(centered**2)(sums) - mean(centered)(sums) ** 2)


def _of_choices(metric: str, truth: Any, chosen: Any, is_binary: bool, sums: Sums) -> Any:
    """Of the positive class, or the mean over the classes that are true or predicted in some row."""
    count, ones = max(2, truth.max() + 1, chosen.max() + 1), np.ones(len(truth))
    hits, true, predicted = (
        sums(truth == chosen, truth, count),
        sums(ones, truth, count),
        sums(ones, chosen, count),
    )
    whole = {"precision": predicted, "recall": true, "f1": (true + predicted) / 2}[metric]
    by_class = hits / np.maximum(whole, 0.5)
    if is_binary:
        return np.where(true[:, 1] > 0, by_class[:, 1], np.nan)
    return _mean_of_defined(np.where(true + predicted > 0, by_class, np.nan))


class _Curve:
    """One class against the rest. Only the scores of its own rows are thresholds at which a metric changes."""

    def __init__(self, is_positive: Any, scores: Any) -> None:
        levels, self._level = np.unique(-scores, return_inverse=True)
        self._is_positive, self._levels = is_positive, len(levels)

    def value(self, metric: str, options: Mapping[str, float], sums: Sums) -> Any:
        thresholds = np.sort(self._level[self._is_positive])
        if not sums.is_exact:  # The spread of resamples needs no more.
            thresholds = thresholds[:: len(thresholds) // _MOST_THRESHOLDS + 1]
        is_threshold = np.zeros(self._levels, int)
        is_threshold[thresholds] = 1
        # A bin for each threshold, and one for the scores between two.
        bins, count = (2 * np.cumsum(is_threshold) - is_threshold)[self._level], 2 * is_threshold.sum() + 1
        positives, negatives = sums(self._is_positive, bins, count), sums(~self._is_positive, bins, count)
        hits, alarms = positives.cumsum(axis=1), negatives.cumsum(axis=1)
        if metric == "auc":
            return (negatives * (hits - positives / 2)).sum(axis=1) / hits[:, -1] / alarms[:, -1]
        precision, recall = hits / np.maximum(hits + alarms, 1), hits / hits[:, -1:]
        if metric == "pr_auc":
            return (positives * precision).sum(axis=1) / hits[:, -1]
        if metric == "recall":
            return (recall * (precision >= options["at_precision"])).max(axis=1)
        return np.where(hits[:, -1] > 0, (precision * (recall >= options["at_recall"])).max(axis=1), np.nan)
