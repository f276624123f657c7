"""Matches a model's replies with the labels, in the form that a metric needs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from table_files import BadData, is_number

_NO_AND_YES = (["0", "1"], ["-1", "1"], ["no", "yes"], ["n", "y"], ["negative", "positive"])
_GIVE_CLASSES = "Give the Evaluation classes=[...], in the model's order, with the positive class last."


def class_name(value: object) -> str:
    """One spelling for 1, "1.0" and True, and for "Yes" and "yes"."""
    text = str(value).strip().casefold()
    text = {"true": "1", "false": "0"}.get(text, text)
    return repr(float(text) + 0.0).removesuffix(".0") if is_number(text) else text


class Labels:
    """The true values. `classes` gives their order in the model's replies, where the user has said it."""

    def __init__(self, values: Sequence[Any], classes: Sequence[Any] | None = None) -> None:
        self.values, self._given = values, [class_name(each) for each in classes or ()]

    @cached_property
    def numbers(self) -> Any:
        return _finite(self.values, "label")

    @cached_property
    def _found(self) -> tuple[list[str], Any]:
        return _distinct(self.values)

    def classes(self, columns: int) -> list[str]:
        """For replies of so many columns. The rows need not hold every class that the model knows."""
        found = self._found[0]
        if self._given:
            if unknown := sorted(set(found) - set(self._given)):
                raise BadData(f"The label {unknown[0]!r} is not among the classes {', '.join(self._given)}.")
            return self._given
        for usual in ([str(n) for n in range(columns)],) if columns > 2 else _NO_AND_YES:
            if set(found) <= set(usual):
                return usual
        return found

    def indexes(self, classes: list[str]) -> Any:
        return _indexes(*self._found, classes)

    def check_order_is_known(self, classes: list[str]) -> None:
        """A guess could turn a metric upside down, so that the worse model wins."""
        if not (self._given or classes in _NO_AND_YES or all(map(is_number, classes))):
            raise BadData(
                f"The labels are {', '.join(classes)[:200]}, and nothing says which number or which positive "
                f"class they stand for. {_GIVE_CLASSES}"
            )


class Predictions:
    def __init__(self, replies: Any, labels: Labels) -> None:
        self._replies, self.labels, self._columns = replies, labels, replies.shape[1]

    @cached_property
    def classes(self) -> list[str]:
        return self.labels.classes(self._columns)

    @cached_property
    def truth(self) -> Any:
        """Each row's class, as an index of `classes`."""
        return self.labels.indexes(self.classes)

    @cached_property
    def numbers(self) -> Any:
        if self._columns > 1:
            raise BadData(f"The model gave {self._columns} values for each row, and this metric needs one.")
        return _finite(self._replies[:, 0], "prediction")

    @cached_property
    def chosen(self) -> Any:
        """Each row's predicted class. One that no label has gets an index after those of `classes`."""
        if self._columns > 1 or self._is_score:
            return self.probabilities.argmax(axis=1)
        if self._replies.dtype == float:
            _finite(self._replies, "prediction")
        names, rows = _distinct(self._replies[:, 0].tolist())
        are_numbers = all(map(is_number, names))
        if are_numbers and not all(map(is_number, self.classes)):
            self.labels.check_order_is_known(self.classes)
            by_index = {str(n): each for n, each in enumerate(self.classes)}
            names = [by_index.get(each, each) for each in names]
        if not set(names) & set(self.classes):
            raise BadData(
                f"The model predicts {', '.join(names[:5])[:200]}, and the labels are "
                f"{', '.join(self.classes[:5])[:200]}. They have no class in common."
            )
        return _indexes(names, rows, list(dict.fromkeys([*self.classes, *names])))

    @cached_property
    def scores(self) -> Any:
        """A column for each class, higher where that class is more likely."""
        count = len(self.classes)
        if self._columns > 1:
            if self._columns != count:
                raise BadData(
                    f"The model gave {self._columns} values for each row, and the labels have {count} "
                    f"classes. {_GIVE_CLASSES}"
                )
            return _finite(self._replies, "prediction")
        if count != 2:
            raise BadData(
                f"The model gave one value for each row, and the labels have {count} classes. This metric "
                "needs a probability for each class, or a label if it is accuracy or f1."
            )
        if not self._is_score and self.chosen.max() > 1:
            unknown = str(self._replies[self.chosen.argmax(), 0])
            raise BadData(f"The model predicts {unknown!r:.100}, which is not a label or a probability.")
        if not self._is_score:
            return np.column_stack([self.chosen == 0, self.chosen == 1]).astype(float)
        self.labels.check_order_is_known(self.classes)
        return np.column_stack([1 - self.numbers, self.numbers])

    @cached_property
    def probabilities(self) -> Any:
        scores = self.scores
        if scores.min() < 0 or scores.max() > 1 or np.abs(scores.sum(axis=1) - 1).max() > 0.02:
            raise BadData(
                "The model's replies are neither labels nor probabilities, which lie between 0 and 1 and add "
                f"up to 1. They start: {self._replies[:3].tolist()!s:.200}"
            )
        return scores / scores.sum(axis=1, keepdims=True)

    @cached_property
    def _is_score(self) -> bool:
        if self._replies.dtype != float:
            return False
        return bool((self.numbers % 1).any()) and not all(
            class_name(each) in self.classes for each in np.unique(self.numbers)
        )


def _distinct(values: Sequence[Any]) -> tuple[list[str], Any]:
    """The classes in scikit-learn's order, and each value's index among them."""
    names = {value: class_name(value) for value in sorted(set(values), key=str)}
    found = list(dict.fromkeys(names.values()))
    found = sorted(found, key=float) if all(map(is_number, found)) else found
    place = {name: n for n, name in enumerate(found)}
    return found, np.fromiter((place[names[value]] for value in values), int, len(values))


def _indexes(names: list[str], rows: Any, classes: list[str]) -> Any:
    place = {name: n for n, name in enumerate(classes)}
    return np.array([place[name] for name in names])[rows]


def _finite(values: Any, what: str) -> Any:
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise BadData(f"This metric needs each {what} to be a number: {error!s:.200}.") from None
    if len(bad := np.argwhere(~np.isfinite(numbers))):
        raise BadData(f"The {what} of row {bad[0][0] + 1:,} is {numbers[tuple(bad[0])]}.")
    return numbers
