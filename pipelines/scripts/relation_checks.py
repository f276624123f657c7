"""Holds the relations among a table's columns, and those to its label, against what they were."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from column_checks import FEWEST_VALUES, Change, figures
from column_values import Values
from labels import MOST_CLASSES
from scipy import special

Columns = Mapping[str, Values]

_MOST_ROWS = 3000
_MOST_TEXTS, _BINS = 10_000, 6
_PERCENTILES = np.linspace(0.1, 0.9, 9)


def swapped_columns(before: Columns, now: Columns) -> Iterator[tuple[str, Change]]:
    """Two columns each look as the other did. That is all that shows a new order in a file with no header."""
    names = [
        name for name in before if min(len(each[name].ordered) for each in (before, now)) >= 5 * FEWEST_VALUES
    ]
    if len(names) < 2:
        return
    old, new = (np.array([each[name].quantiles(_PERCENTILES) for name in names]) for each in (before, now))
    spread = np.array([before[name].ordered.std() for name in names]) + 1e-12
    moved = np.flatnonzero(np.abs(new - old).mean(axis=1) / spread > 0.4)
    gaps = np.abs(new[moved, None] - old[moved]).mean(axis=2) / spread[moved]
    fits = gaps < np.minimum(gaps.diagonal() / 3, 0.25)
    for n, other in np.argwhere(fits & fits.T)[:20]:
        name = names[moved[n]]
        yield (
            name,
            Change("order", figures(before[name]), f"{figures(now[name])}, as {names[moved[other]]} was"),
        )


def broken_relations(before: Columns, now: Columns) -> Iterator[tuple[str, Change]]:
    """A column has lost its tie to another, as after a wrong join, or has become a copy of one."""
    names = [name for name in before if before[name].holds_numbers == now[name].holds_numbers]
    if len(names) < 2 or min(rows := [min(len(each[names[0]]), _MOST_ROWS) for each in (before, now)]) < 100:
        return
    numbers = [[_as_numbers(each[name], before[name]) for name in names] for each in (before, now)]
    old, new = map(_correlations, numbers)
    # A column that is mostly one value has only its other rows to go by.
    known = [np.array(list(map(_varied_share, each))) * n for each, n in zip(numbers, rows, strict=True)]
    doubt = np.sqrt(sum(1 / np.maximum(np.minimum.outer(each, each), 1) for each in known))
    is_sure = np.abs(np.arctanh(old * 0.9999) - np.arctanh(new * 0.9999)) > 5 * doubt
    is_lost = (np.abs(old) > 0.4) & (new * np.sign(old) < np.abs(old) / 4)
    is_copy = (np.abs(new) > 0.9999) & (np.abs(old) < 0.98)
    is_broken = is_sure & (is_lost | is_copy)
    # The column with the most broken ties is the one to blame for them.
    while is_broken.any():
        n = is_broken.sum(axis=1).argmax()
        other = (is_broken[n] * np.abs(old[n] - new[n])).argmax()
        yield (
            names[n],
            Change(
                "relation",
                *(f"a correlation of {each[n, other]:.2f} with {names[other]}" for each in (old, new)),
            ),
        )
        is_broken[n] = is_broken[:, n] = False


def leaks(
    before: Columns, now: Columns, old_label: Values, new_label: Values
) -> Iterator[tuple[str, Change]]:
    """A column tells the label almost perfectly, and did not before."""
    if min(len(old_label), len(new_label)) < FEWEST_VALUES:
        return
    old, new = _Label(old_label), _Label(new_label)
    for name in before:
        checks = (_ranks_label, _decides_label, _names_label)
        if change := next(filter(None, (check(before[name], now[name], old, new) for check in checks)), None):
            yield name, change


def lost_label(before: Columns, now: Columns, old_label: Values, new_label: Values) -> Change | None:
    """The label was surely related to a column, and is now related to none, as if it had slipped by a row."""
    rows = min(len(old_label), len(new_label), _MOST_ROWS)

    def relations(columns: Columns, label: Values) -> Iterator[tuple[str, float]]:
        bins = _bins(label, rows)
        return ((name, _p_of_no_relation(_bins(values, rows), bins)) for name, values in columns.items())

    if any(p * len(now) < 0.005 for _, p in relations(now, new_label)):
        return None
    best, p = min(relations(before, old_label), key=lambda each: each[1])
    return Change("relation", f"related to {best}", "related to no column") if p < 1e-15 else None


class _Label:
    def __init__(self, values: Values) -> None:
        self.codes = _codes(values)
        self.sizes = np.bincount(self.codes)
        self.is_number = values.holds_numbers and len(self.sizes) > MOST_CLASSES
        self.ranks = _ranks(self.codes)


def _ranks_label(before: Values, now: Values, old: _Label, new: _Label) -> Change | None:
    if not (before.holds_numbers and now.holds_numbers):
        return None
    if len(old.sizes) == len(new.sizes) == 2:
        (auc, doubt), (was, old_doubt) = _auc(now, new), _auc(before, old)
        rare = now.numbers[new.codes == new.sizes.argmin()]
        # A new relation to the label leaves a column's own values as they were.
        is_outside = np.mean((rare > before.ordered[-1]) | (rare < before.ordered[0])) > 0.5
        is_sure = auc - was > 3 * np.hypot(doubt, old_doubt) and new.sizes.min() >= 3
        if is_sure and 1 - auc < min(0.07 if is_outside else 0.015, (1 - was) / 4):
            return Change("label leak", *(f"an AUC of {each:.3f} by itself" for each in (was, auc)))
    elif (
        len(new.sizes) > 2
        and (tie := _tie(now, new)) > 0.97
        and 1 - tie < (1 - (was := _tie(before, old))) / 4
    ):
        return Change("label leak", *(f"a correlation of {each:.3f} with the label" for each in (was, tie)))
    return None


def _decides_label(before: Values, now: Values, old: _Label, new: _Label) -> Change | None:
    """Also for text, and for classes that have no order."""
    if new.is_number or len(new.sizes) < 2 or len(now) - new.sizes.max() < 5 or len(old.sizes) < 2:
        return None
    if (share := _explained(now, new)) > 0.95 and (was := _explained(before, old)) < 0.6:
        return Change("label leak", *(f"deciding the label to {max(each, 0):.0%}" for each in (was, share)))
    return None


def _names_label(before: Values, now: Values, old: _Label, new: _Label) -> Change | None:
    """In free text, a word is in nearly all rows of one class, and in hardly any other."""
    if now.holds_numbers or not all(2 <= len(each.sizes) <= MOST_CLASSES for each in (old, new)):
        return None
    fit, word = _most_telling_word(now, new)
    if fit > 0.95 and (was := _most_telling_word(before, old)[0]) < 0.7:
        return Change(
            "label leak", f"no word has an F1 above {was:.2f}", f"{word!r:.40} has an F1 of {fit:.2f}"
        )
    return None


def _most_telling_word(values: Values, label: _Label) -> tuple[float, str]:
    """A class with three quarters of the rows is left out: a word that all rows have would seem to tell it."""
    step = len(values) // _MOST_TEXTS + 1
    codes = label.codes[::step].tolist()
    words = [set(re.findall(r"\w+", (text or "").lower())) for text in values.text.to_pylist()[::step]]
    anywhere, sizes = Counter(word for row in words for word in row), Counter(codes)
    hits = Counter((word, code) for row, code in zip(words, codes, strict=True) for word in row)
    fits = (
        (2 * count / (anywhere[word] + sizes[code]), word)
        for (word, code), count in hits.items()
        if count >= 5 and sizes[code] < 0.75 * len(codes)
    )
    return max(fits, default=(0.0, ""))


def _explained(values: Values, label: _Label) -> float:
    """How much more often than by chance two rows that are next in the column's order have the same label."""
    shuffled = np.random.default_rng(0).permutation(len(values))
    labels = label.codes[shuffled[np.argsort(_codes(values)[shuffled], kind="stable")]]
    changes = max(np.count_nonzero(np.diff(labels)) - (len(label.sizes) - 1), 0)
    return float(1 - changes / (len(labels) - (label.sizes**2).sum() / len(labels)))


def _auc(values: Values, label: _Label) -> tuple[float, float]:
    """In the better direction, with its standard error."""
    is_rare, numbers = label.codes == label.sizes.argmin(), np.nan_to_num(values.numbers, nan=-np.inf)
    common = np.sort(numbers[~is_rare])
    below, up_to = (np.searchsorted(common, numbers[is_rare], side) for side in ("left", "right"))
    placed = (below + up_to) / 2 / len(common)
    return max(placed.mean(), 1 - placed.mean()), np.sqrt((placed.var() + 0.002) / is_rare.sum())


def _tie(values: Values, label: _Label) -> float:
    return float(abs(_ranks(_codes(values)) @ label.ranks))


def _correlations(columns: list[Any]) -> Any:
    """Spearman's. A missing value has the middle rank."""
    step = len(columns[0]) // _MOST_ROWS + 1
    ranks = np.zeros((len(columns), len(columns[0][::step])))
    for row, values in zip(ranks, columns, strict=True):
        is_known = np.isfinite(numbers := values[::step])
        row[is_known] = _ranks(np.unique(numbers[is_known], return_inverse=True)[1])
    return ranks @ ranks.T


def _as_numbers(values: Values, before: Values) -> Any:
    """A code stands for how common it was."""
    if values.holds_numbers:
        return values.numbers
    return np.array([before.counts.get(name, np.nan) for name in values.names()])


def _varied_share(numbers: Any) -> float:
    known = np.sort(numbers[np.isfinite(numbers)])
    return float(np.count_nonzero(known != known[len(known) // 2]) / len(numbers)) if len(known) else 0


def _bins(values: Values, rows: int) -> Any:
    """For so many evenly spaced rows. Each bin has about as many, or is one code."""
    codes = _codes(values)[np.linspace(0, len(values) - 1, rows).astype(int)]
    sizes = np.bincount(codes)
    if np.count_nonzero(sizes) > (_BINS if values.holds_numbers else rows / 5):
        codes = (_BINS * (np.cumsum(sizes) - sizes / 2) / rows).astype(int)[codes]
    return np.unique(codes, return_inverse=True)[1]


def _p_of_no_relation(first: Any, second: Any) -> float:
    """By the G-test."""
    counts = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(counts, (first, second), 1)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(first)
    freedom = max(first.max() * second.max(), 1)
    return float(special.chdtrc(freedom, max(2 * special.xlogy(counts, counts / expected).sum(), 0)))


def _codes(values: Values) -> Any:
    """Each cell's index among the distinct values. Those of numbers are in order."""
    if values.holds_numbers:
        return np.unique(np.nan_to_num(values.numbers, nan=-np.inf), return_inverse=True)[1]
    return pd.factorize(values.names())[0]


def _ranks(codes: Any) -> Any:
    """Centered and of length 1, so that the product of two is their correlation."""
    sizes = np.bincount(codes)
    ranks = (np.cumsum(sizes) - sizes / 2 - len(codes) / 2)[codes]
    return ranks / (np.linalg.norm(ranks) or 1)
