"""Looks at a model's reply: for a number that is not finite, and at how well it fits the labels of its rows."""

import csv
import json
import math
import re
import statistics
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

CLEAR_FIT = 0.5
"""A `fit` or an `r2` that is no luck."""

_NOT_FINITE = {"nan", "NaN", "-nan", "inf", "-inf", "Infinity", "-Infinity"}
_NUMPY_HEADER = re.compile(rb"\x93NUMPY.{4,6}\{'descr': '<f([48])'[^\n]*\n", re.DOTALL)
_FEWEST_ROWS = 16


def has_non_finite(reply: bytes) -> bool:
    """pandas writes NaN as null, so a reply of nothing but nulls counts too."""
    if header := _NUMPY_HEADER.match(reply):
        return not all(map(math.isfinite, array("f" if header[1] == b"4" else "d", reply[header.end() :])))
    leaves = list(_leaves(_parsed(reply)))
    words = (word for leaf in leaves if isinstance(leaf, str) for word in _words_of(leaf))
    return (
        any(isinstance(leaf, float) and not math.isfinite(leaf) for leaf in leaves)
        or not _NOT_FINITE.isdisjoint(words)
        or set(leaves) == {None}
    )


def quality(reply: bytes, rows: int, labels: Sequence[str] | None) -> dict[str, Any]:
    """`distinct` counts the different predictions. `fit` is 1 if they follow the labels, and near 0 for chance.

    Predictions on another scale follow them too, so a regression also has `r2`.
    """
    if rows < _FEWEST_ROWS:
        return {}
    predictions = predictions_in(reply, rows)
    found: dict[str, Any] = {"distinct": max(len(set(predictions)), 1)}
    if labels and len(set(labels)) > 1:
        found["fit"] = round(_fit(predictions, list(map(scalar, labels))), 3) if predictions else 0
        if (r2 := _r2(predictions, list(map(scalar, labels)))) is not None:
            found["r2"] = round(r2, 3)
    return found


def predictions_in(reply: bytes, rows: int) -> list[float | str]:
    """Empty if the reply has no item for each row."""
    return [_prediction(each) for each in _rows_in(_parsed(reply), rows)]


def _parsed(reply: bytes) -> Any:
    """JSON, JSON Lines, or else rows of CSV."""
    text = reply.decode(errors="replace")
    with suppress(ValueError):
        return json.loads(text)
    lines = [line for line in text.splitlines() if line.strip()]
    with suppress(ValueError):
        return list(map(json.loads, lines))
    with suppress(csv.Error):
        return list(csv.reader(lines))
    return lines


def _leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, dict | list):
        for each in tree.values() if isinstance(tree, dict) else tree:
            yield from _leaves(each)
    else:
        yield tree


def _words_of(text: str) -> list[str]:
    """Those of a printed array or of `score=nan`. A sentence may speak of anything."""
    words = re.findall(r"[^\s\[\]{}()=:;,'\"]+", text)
    is_prose = sum(word.isalpha() and word not in _NOT_FINITE for word in words) > 2
    return [] if is_prose else words


def _rows_in(tree: Any, count: int) -> list[Any]:
    """The first list that has an item for each row, also below a header."""
    if isinstance(tree, list) and len(tree) - count in (0, 1):
        return tree[-count:]
    inner = tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ()
    return next(filter(None, (_rows_in(each, count) for each in inner)), [])


def _prediction(row: Any) -> float | str:
    """Of two probabilities the second, of more the likeliest class, and of anything else the first value."""
    values = [scalar(leaf) for leaf in _leaves(row)] or [""]
    numbers = [each for each in values if isinstance(each, float)]
    if len(numbers) == len(values) > 1 and not isinstance(row, dict):
        return numbers[1] if len(numbers) == 2 else float(numbers.index(max(numbers)))
    return values[0]


def scalar(value: Any) -> float | str:
    with suppress(ValueError, TypeError, OverflowError):
        return float(value)
    return {"true": 1.0, "false": 0.0}.get(text := str(value).strip().lower(), text)


def _fit(predictions: Sequence[float | str], labels: Sequence[float | str]) -> float:
    """For classes, the accuracy's lead over the commonest one. For numbers, the correlation."""
    counts = Counter(labels)
    numbers = [each for each in predictions if isinstance(each, float)]
    if len(counts) > 1 and (set(predictions) <= counts.keys() or len(numbers) < len(predictions)):
        chance = max(counts.values())
        return (sum(a == b for a, b in zip(predictions, labels, strict=True)) - chance) / (
            len(labels) - chance
        )
    order = {label: n for n, label in enumerate(sorted(counts, key=str))}
    with suppress(statistics.StatisticsError, OverflowError):  # One side is constant.
        fit = statistics.correlation(numbers, [x if isinstance(x, float) else order[x] for x in labels])
        return fit if math.isfinite(fit) else 0
    return 0


def _r2(predictions: Sequence[float | str], labels: Sequence[float | str]) -> float | None:
    """None unless both are numbers, and the labels have too many values to be classes."""
    pairs = [
        (a, b)
        for a, b in zip(predictions, labels, strict=False)
        if isinstance(a, float) and isinstance(b, float)
    ]
    truth = [b for _, b in pairs]
    if len(pairs) < len(labels) or len(set(truth)) < _FEWEST_ROWS or not all(map(math.isfinite, truth)):
        return None
    mean = statistics.fmean(truth)
    errors, spread = math.dist([a for a, _ in pairs], truth), math.dist(truth, [mean] * len(truth))
    return 1 - min(errors / spread, 1000) ** 2
