"""Each metric's value, from scikit-learn, and the interval of the difference between two models' values.

Calling scikit-learn for each resample would take hours on a million rows. So each metric is also written in
terms of sums over rows, and one matrix product gives a sum for all resamples at once.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from predictions import Predictions
from scipy import stats
from sklearn import metrics
from table_files import BadData

Total = Callable[[Any], Any]
"""Gives the sum of a value for each row, in each resample."""

RESAMPLES = 2000
# With fewer, luck alone too often puts one model ahead in all of them.
_FEWEST_GROUPS = 6
_MOST_BLOCKS = 2000
_LEAST_PROBABILITY = 1e-15


class Bootstrap:
    """Draws rows, or whole `groups` of rows, with replacement. Both models get the same draws."""

    def __init__(self, rows: int, groups: Any = None, seed: int = 0) -> None:
        group = np.arange(rows) if groups is None else np.unique(groups, return_inverse=True)[1]
        if (count := int(group.max()) + 1) < _FEWEST_GROUPS:
            what = "rows" if groups is None else "groups"
            raise BadData(
                f"Comparing two models takes at least {_FEWEST_GROUPS} {what}. The data has {count}."
            )
        # Random blocks of independent groups are independent too, so drawing blocks gives the same spread.
        self._blocks = min(count, _MOST_BLOCKS)
        self._block = (np.random.default_rng(seed).permutation(count) % self._blocks)[group]
        self._draws = _draws(self._blocks, seed)

    def total(self, values: Any) -> Any:
        return self._draws @ np.bincount(self._block, values, self._blocks)

    def interval(
        self, metric: str, candidate: Predictions, live: Predictions, confidence: float
    ) -> list[float]:
        """Of the candidate's value less the live model's."""
        with np.errstate(divide="ignore", invalid="ignore"):
            differences = from_sums(metric, candidate, self.total) - from_sums(metric, live, self.total)
        # Plain percentiles are too narrow for few groups. This is Hesterberg's expanded percentile interval.
        n = self._blocks
        tail = stats.norm.cdf(np.sqrt(n / (n - 1)) * stats.t.ppf((1 - confidence) / 2, n - 1))
        return [float(each) for each in np.quantile(differences[np.isfinite(differences)], [tail, 1 - tail])]


def value(metric: str, model: Predictions) -> float:
    if metric in ("mae", "rmse", "r2"):
        pair = model.labels.numbers, model.numbers
        if metric == "r2" and np.ptp(pair[0]) == 0:
            raise BadData(f"r2 needs labels that differ, and all are {pair[0][0]:g}.")
        if metric == "rmse":
            return float(np.sqrt(metrics.mean_squared_error(*pair)))
        return float((metrics.r2_score if metric == "r2" else metrics.mean_absolute_error)(*pair))
    if metric == "accuracy":
        return float(metrics.accuracy_score(model.truth, model.chosen))
    if metric == "f1":
        scored = _scored_classes(model)
        if len(model.classes) == 2:
            model.labels.check_order_is_known(model.classes)
        return float(
            metrics.f1_score(model.truth, model.chosen, labels=scored, average="macro", zero_division=0)
        )
    if metric == "log_loss":
        return float(metrics.log_loss(model.truth, _clipped(model), labels=range(len(model.classes))))
    if len(np.unique(model.truth)) < 2:
        only = model.classes[model.truth[0]]
        raise BadData(f"auc needs rows of two classes, and the labels have only one class: {only}.")
    areas = [metrics.roc_auc_score(model.truth == n, model.scores[:, n]) for n in _scored_classes(model)]
    return float(np.mean(areas))


def from_sums(metric: str, model: Predictions, total: Total) -> Any:
    """With `np.sum` as `total`, this equals `value`."""
    rows = total(np.ones(len(model.labels.values)))
    if metric == "accuracy":
        return total(model.truth == model.chosen) / rows
    if metric == "log_loss":
        return total(-np.log(_clipped(model)[np.arange(len(model.truth)), model.truth])) / rows
    if metric == "f1":
        return np.mean([_f1(model.truth == n, model.chosen == n, total) for n in _scored_classes(model)], 0)
    if metric == "auc":
        return np.mean([_auc(model.truth == n, model.scores[:, n], total) for n in _scored_classes(model)], 0)
    errors, centered = (
        model.numbers - model.labels.numbers,
        model.labels.numbers - model.labels.numbers.mean(),
    )
    if metric == "mae":
        return total(np.abs(errors)) / rows
    if metric == "rmse":
        return np.sqrt(total(errors**2) / rows)
    return 1 - total(errors**2) / (total(centered**2) - total(centered) ** 2 / rows)


def _scored_classes(model: Predictions) -> list[int]:
    """The positive one of two. Of more, each that has rows, and the metric is the mean over those."""
    return [1] if len(model.classes) == 2 else list(np.unique(model.truth))


def _clipped(model: Predictions) -> Any:
    """scikit-learn's versions differ in how they keep a probability of 0 from costing infinity."""
    return np.clip(model.probabilities, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)


def _f1(is_true: Any, is_chosen: Any, total: Total) -> Any:
    return 2 * total(is_true & is_chosen) / np.maximum(total(is_true) + total(is_chosen), 1)


def _auc(is_positive: Any, scores: Any, total: Total) -> Any:
    """From DeLong's placements: for each row, the share of the other class that it is ranked rightly against.

    They are taken once, from all rows, so a resample's value is exact to first order.
    """
    below = stats.rankdata(scores)
    for side in (is_positive, ~is_positive):
        below[side] -= stats.rankdata(scores[side])
    of_positives = is_positive * below / (~is_positive).sum()
    of_negatives = ~is_positive * (1 - below / is_positive.sum())
    whole = of_positives.sum() / is_positive.sum()
    return total(of_positives) / total(is_positive) + total(of_negatives) / total(~is_positive) - whole


@lru_cache(maxsize=1)
def _draws(blocks: int, seed: int) -> Any:
    """How often each resample holds each block."""
    return (
        np.random.default_rng(seed).multinomial(blocks, np.full(blocks, 1 / blocks), RESAMPLES).astype(float)
    )
