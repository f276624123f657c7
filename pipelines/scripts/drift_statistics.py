"""Tells whether a column's values have moved: by enough to matter, and by more than chance explains.

A column of numbers gets the Kolmogorov-Smirnov test, and one of categories the chi-squared test. Each distance
is a share of the rows: KS's largest gap between the two cumulative distributions, or the total variation.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

SIGNIFICANCE = 0.005
"""The chance that a check of any number of unchanged columns finds one significant."""

_MOST_CODES = 10  # Numbers with no more distinct values than this are categories.
_MOST_CATEGORIES = 30
_LEAST_EXPECTED = 5
_BINS = 20
_MISSING = ("", "nan", "none", "null", "n/a", "#n/a")


def compare_columns(
    columns: Mapping[str, tuple[Sequence[Any], Sequence[Any]]], min_distance: float
) -> list[dict[str, Any]]:
    """`columns` has the reference's values and the current ones. `p` is corrected for their number, as by Holm."""
    found = [{"name": name, **_compared(*values)} for name, values in columns.items()]
    floor = 0.0
    for rank, each in enumerate(sorted(found, key=lambda each: each["p"])):
        each["p"] = floor = max(floor, min(1.0, each["p"] * (len(found) - rank)))
        each["drifted"] = each["p"] < SIGNIFICANCE and each["distance"] >= min_distance
    return found


def _compared(reference: Sequence[Any], current: Sequence[Any]) -> dict[str, Any]:
    numbers = _numbers(reference)
    present = numbers[np.isfinite(numbers)]
    if len(np.unique(present)) > _MOST_CODES and len(present) > sum(map(_is_word, reference)):
        return _compared_numbers(numbers, _numbers(current))
    return _compared_categories(_counted(reference), _counted(current))


def _compared_numbers(reference: Any, current: Any) -> dict[str, Any]:
    # By position, since the image's SciPy 1.8 calls the method `mode`.
    test = stats.ks_2samp(reference, current, "two-sided", "asymp")
    both = np.concatenate([reference, current])
    low, high = np.quantile(both[np.isfinite(both)], [0.005, 0.995])
    edges = np.linspace(low, high if high > low else low + 1, _BINS + 1)

    def shares(values: Any) -> list[float]:
        present = values[np.isfinite(values)]
        counts = np.histogram(present.clip(edges[0], edges[-1]), edges)[0]
        return [count / len(values) for count in [*counts.tolist(), len(values) - len(present)]]

    return {
        "distance": float(test.statistic),
        "p": float(test.pvalue),
        "bins": [*(f"{float(f'{edge:.4g}'):g}" for edge in edges[:-1]), "missing"],
        "reference": shares(reference),
        "current": shares(current),
    }


def _compared_categories(reference: Counter[str], current: Counter[str]) -> dict[str, Any]:
    # Chosen from both together: those that chance made common in one alone would seem to have moved.
    both, sizes = reference + current, [sum(each.values()) for each in (reference, current)]
    least = _LEAST_EXPECTED * sum(sizes) / min(sizes)
    common = [name for name, count in both.most_common(_MOST_CATEGORIES) if count >= least]
    counts = np.array([[each[name] for name in common] for each in (reference, current)]).reshape(2, -1)
    counts = np.column_stack([counts, sizes - counts.sum(axis=1)])
    used = counts.sum(axis=0) > 0
    counts, bins = counts[:, used], [name for n, name in enumerate([*common, "others"]) if used[n]]
    shares = counts / counts.sum(axis=1, keepdims=True)
    return {
        "distance": float(abs(shares[0] - shares[1]).sum() / 2),
        "p": float(stats.chi2_contingency(counts)[1]),
        "bins": [name[:40] for name in bins],
        "reference": shares[0].tolist(),
        "current": shares[1].tolist(),
    }


def _number(cell: Any) -> float:
    """A gap or a word counts as lower than every number, so that more of them is a drift too."""
    try:
        value = float(cell)
    except (TypeError, ValueError, OverflowError):
        return -math.inf
    return value if math.isfinite(value) else -math.inf


def _numbers(cells: Sequence[Any]) -> Any:
    return np.fromiter(map(_number, cells), float, len(cells))


def _is_word(cell: Any) -> bool:
    return _number(cell) == -math.inf and str(cell).strip().casefold() not in _MISSING


def _counted(cells: Sequence[Any]) -> Counter[str]:
    """One client writes 1, another 1.0 and a third true."""
    counts: Counter[str] = Counter()
    for cell, count in Counter(cells).items():
        text = str(cell).strip()
        number = _number({"true": 1, "false": 0}.get(text.casefold(), cell))
        counts[f"{number:.6g}" if number > -math.inf else text if _is_word(cell) else "missing"] += count
    return counts
