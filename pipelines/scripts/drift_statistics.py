"""Tells whether a column's values have moved: by enough to matter, and by more than chance explains.

A column of numbers gets the Kolmogorov-Smirnov test, and one of categories the chi-squared test. Each distance
is a share of the rows: KS's largest gap between the two cumulative distributions, or the total variation.
Those miss a change in a few rows that hold all the information, and one among many codes, so these have tests too.

Where most rows have one value or are empty, the other rows are tested too, and their share by Fisher's test.
So is the share of texts or large codes that the reference lacks. A missing value or a word among numbers
counts as the lowest number.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from column_values import Values, shown
from scipy import stats

SIGNIFICANCE = 0.005
"""The chance that a check of any number of unchanged columns finds one significant."""

_MOST_CODES = 10  # Numbers with no more distinct values than this are categories.
_MOST_CATEGORIES = 30
_LEAST_EXPECTED = 5
_BINS = 20
_FEWEST_RARE_ROWS = 10
# The rare rows of a sparse column must have become three times as many, or as few.
_LEAST_CHANGE_OF_RARE = 2 / 3


def compare_columns(
    columns: Mapping[str, tuple[Values, Values]], min_distance: float
) -> list[dict[str, Any]]:
    """`columns` has the reference's values and the current ones. `p` is corrected for their number, as by Holm."""
    found = [{"name": name, **_compared(*values, min_distance)} for name, values in columns.items()]
    floor = 0.0
    for rank, each in enumerate(sorted(found, key=lambda each: each["p"])):
        each["p"] = floor = max(floor, min(1.0, each["p"] * (len(found) - rank)))
        each["drifted"] = each["p"] < SIGNIFICANCE and each["distance"] >= min_distance
    return found


def compare_shares(reference: int, of_reference: int, current: int, of_current: int) -> float:
    """The p-value of Fisher's exact test."""
    table = [[reference, of_reference - reference], [current, of_current - current]]
    return float(stats.fisher_exact(table).pvalue)


def _compared(reference: Values, current: Values, min_distance: float) -> dict[str, Any]:
    numbers = [_without_tiny_moves(each.numbers, reference.ordered) for each in (reference, current)]
    if reference.holds_numbers and len(np.unique(numbers[0])) > _MOST_CODES:
        # A gap or a word counts as lower than every number, so that more of them is a drift too.
        test, before, now = _compared_numbers, *(np.nan_to_num(each, nan=-np.inf) for each in numbers)
    else:
        test, before, now = _compared_categories, reference.names(numbers[0]), current.names(numbers[1])
    whole = test(before, now)
    tests = [whole, *_of_rare_rows(test, before, now), *_of_new_codes(reference, current)]
    large = [each for each in tests if each["distance"] >= min_distance]
    best = min(large, key=lambda each: each["p"], default=whole)
    is_clear = best["p"] * len(tests) < SIGNIFICANCE and not (whole in large and whole["p"] < SIGNIFICANCE**2)
    chosen = best if is_clear else whole
    return whole | chosen | {"p": min(1.0, chosen["p"] * len(tests))}


def _without_tiny_moves(numbers: Any, reference: Any) -> Any:
    """A number close to one that is common in the reference becomes that one, as 9.99 does after float32."""
    values, counts = np.unique(reference, return_counts=True)
    if not len(common := values[counts >= max(len(reference) / 100, 2)]):
        return numbers
    nearest = common[np.searchsorted((common[1:] + common[:-1]) / 2, numbers)]
    spread = reference.std() if len(values) > 1 else abs(values[0]) / 10
    reach = np.minimum(spread, np.abs(nearest)) / 10 + spread * 1e-6
    return np.where(np.abs(numbers - nearest) <= reach, nearest, numbers)


def _of_rare_rows(test: Any, reference: Any, current: Any) -> Iterator[dict[str, Any]]:
    """Where most rows have one value, the distance is a share of the others."""
    ((usual, count),) = Counter(reference.tolist()).most_common(1)
    if 2 * count < len(reference):
        return
    before, now = reference[reference != usual], current[current != usual]
    low, high = sorted([len(before) / len(reference), len(now) / len(current)])
    is_large = len(before) and 1 - low / high >= _LEAST_CHANGE_OF_RARE
    yield {
        "distance": 1 - low / high if is_large else 0.0,
        "p": compare_shares(len(before), len(reference), len(now), len(current)),
    }
    if min(len(before), len(now)) >= _FEWEST_RARE_ROWS:
        yield test(before, now)


def _of_new_codes(reference: Values, current: Values) -> Iterator[dict[str, Any]]:
    if reference.holds_codes and len(reference.counts) >= 2:
        expected, unseen = reference.seen_once, current.unseen_in(reference)
        yield {
            "distance": max(0.0, unseen / len(current) - expected / len(reference)),
            "p": compare_shares(expected, len(reference), unseen, len(current)),
        }


def _compared_numbers(reference: Any, current: Any) -> dict[str, Any]:
    test = stats.ks_2samp(reference, current, method="asymp")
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


def _compared_categories(reference: Any, current: Any) -> dict[str, Any]:
    sizes, reference, current = (
        [len(reference), len(current)],
        Counter(reference.tolist()),
        Counter(current.tolist()),
    )
    # Chosen from both together: those that chance made common in one alone would seem to have moved.
    both = reference + current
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
        "bins": list(map(shown, bins)),
        "reference": shares[0].tolist(),
        "current": shares[1].tolist(),
    }
