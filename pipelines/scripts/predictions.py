"""Matches a model's replies with the labels, in the form that a metric needs.

No reading depends on which metrics are asked for, and a reply that has two readings is refused.
"""

import re
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from labels import GIVE_CLASSES, Labels, distinct, is_float, loosely, matched
from own_job import BadData, listed

LABEL_KEYS = ("predicted_label", "label", "prediction")
SCORE_KEYS = ("probabilities", "scores", "probability", "score")
_GIVE_PREDICTION = "Give the Evaluation prediction=..., the key or the index of the value to read."


class Predictions:
    """`replies` has a value, a list or a dict for each row. `key` picks one part of each."""

    def __init__(self, replies: list[Any], labels: Labels, key: str | int | None = None) -> None:
        self.replies, self.labels = replies, labels
        self._stated: list[Any] | None = None
        """The class that the model chose, where it gives that beside its scores."""
        self._column_names: list[str] | None = None
        self._is_called_score = False
        try:
            self._values = self._unpacked(replies if key is None else [{key: each[key]} for each in replies])
        except (LookupError, TypeError):
            lacks = (
                "differ in their form" if key is None else f"have no {key!r}, which is given as prediction"
            )
            raise BadData(f"The model's replies {lacks}. The first is {replies[0]!r:.200}.") from None
        self._columns = len(self._values[0]) if isinstance(self._values[0], list) else 1

    @cached_property
    def classes(self) -> list[str]:
        return self.labels.classes(len(self._column_names or ()) or self._columns)

    @cached_property
    def truth(self) -> Any:
        """Each row's class, as an index of `classes`."""
        return self.labels.indexes(self.classes)

    @cached_property
    def numbers(self) -> Any:
        if self._columns > 1:
            raise BadData(
                f"The model gave {self._columns} values for each row, and this metric needs one. {_GIVE_PREDICTION}"
            )
        return self._matrix[:, 0]

    @cached_property
    def chosen(self) -> Any:
        """Each row's predicted class. One that no label has gets an index after those of `classes`."""
        if self._stated or not self._has_scores:
            return self._class_indexes(self._stated or self._values)
        return (self.probabilities if self._columns == 1 else self._by_class).argmax(axis=1)

    @cached_property
    def scores(self) -> Any:
        """A column for each class, higher where that class is more likely."""
        if not self._has_scores:
            raise BadData(
                f"The model replies with labels, such as {self._values[0]!r:.100}, and this metric needs "
                "probabilities. Have the script's predict_fn return model.predict_proba(data), with all its columns."
            )
        if self._columns > 1:
            scores = self._by_class[:, : len(self.classes)]
            # Of two logits, only the difference says how likely a class is.
            return scores - scores[:, ::-1] if self._columns == 2 and not _add_up(self._by_class) else scores
        if len(self.classes) != 2:
            raise BadData(
                f"The model gave one value for each row, and the labels have {len(self.classes)} classes: "
                f"{listed(self.classes, 100)}. This metric needs a probability for each class."
            )
        self.labels.check_order_is_known(self.classes)
        positive = self._of_positive_class() if self._stated else self.numbers
        return np.column_stack([1 - positive, positive])

    @cached_property
    def probabilities(self) -> Any:
        scores = self._by_class if self._columns > 1 else self.scores
        if not _add_up(scores):
            raise BadData(
                "The model's replies are neither labels nor probabilities, which lie between 0 and 1 and add "
                f"up to 1. They start: {self._values[:3]!s:.200}"
            )
        return scores / scores.sum(axis=1, keepdims=True)

    def as_columns(self) -> dict[str, Any]:
        """For a metric of the user's own."""
        if self._columns > 1:
            named = bool(self._column_names)
            matrix = self._by_class if named else self._matrix
            columns = {f"prediction_{n}": each for n, each in enumerate(matrix.T)}
            if self._columns == 2:
                return {"prediction": matrix[:, 1], **columns}
            return {"prediction": self._class_names(self.chosen), **columns}
        if self._stated:
            is_binary = len(self.classes) == 2
            return {"prediction": self.scores[:, 1] if is_binary else self._class_names(self.chosen)}
        is_numeric = all(is_float(str(each)) for each in set(self._values))
        return {"prediction": self.numbers if is_numeric else self._values}

    def _class_names(self, indexes: Any) -> Any:
        names = np.array([*self.classes, None], dtype=object)[np.minimum(indexes, len(self.classes))]
        return names.astype(float) if all(map(is_float, self.classes)) else names

    def _unpacked(self, replies: list[Any]) -> list[Any]:
        first = replies[0]
        if isinstance(first, list) and first and isinstance(first[0], dict):  # Hugging Face's, with top_k.
            return self._by_name([{one["label"]: one["score"] for one in each} for each in replies])
        if not isinstance(first, dict):
            return replies
        label, score = (
            next((key for key in keys if key in first), None) for keys in (LABEL_KEYS, SCORE_KEYS)
        )
        self._is_called_score = score is not None
        if label and score:
            self._stated = [each[label] for each in replies]
        if len(first) == 1 or score or label:
            if score == "scores" and isinstance(first.get("labels"), list):  # Its zero-shot classification.
                return self._by_name(
                    [dict(zip(each["labels"], each[score], strict=True)) for each in replies]
                )
            key = score or label or next(iter(first))
            return self._unpacked([each[key] for each in replies])
        if None in matched(self.labels.classes(), list(first)):
            raise BadData(f"The model's reply has the keys {listed(first)}. {_GIVE_PREDICTION}")
        return self._by_name(replies)

    def _by_name(self, replies: list[dict[Any, Any]]) -> list[Any]:
        names = list(dict.fromkeys(chain.from_iterable(replies)))
        self._column_names = list(map(str, names))
        return [[each.get(name, 0) for name in names] for each in replies]

    @cached_property
    def _matrix(self) -> Any:
        try:
            numbers = np.array(self._values, dtype=float).reshape(len(self._values), self._columns)
        except (TypeError, ValueError) as error:
            advice = f" {_GIVE_PREDICTION}" * (self._columns > 1)
            raise BadData(
                f"This metric needs each prediction to be a number: {error!s:.200}.{advice}"
            ) from None
        if len(bad := np.argwhere(~np.isfinite(numbers))):
            raise BadData(f"The prediction of row {bad[0][0] + 1:,} is {numbers[tuple(bad[0])]}.")
        return numbers

    @cached_property
    def _by_class(self) -> Any:
        """The columns in the order of `classes`, and then any that name another class."""
        matrix = self._matrix
        if self._column_names:
            places = self._class_indexes(self._column_names)
            ordered = np.zeros((len(matrix), max(len(self.classes), places.max() + 1)))
            ordered[:, places] = matrix
            return ordered
        if not _add_up(matrix) and not (matrix % 1).any(axis=0).all():
            raise BadData(
                f"The model's replies, such as {listed(self._values[0], 100)}, are not a score for each class. "
                f"{_GIVE_PREDICTION}"
            )
        if self._columns != len(self.classes):
            raise BadData(
                f"The model gave {self._columns} values for each row, and the labels have {len(self.classes)} "
                f"classes: {listed(self.classes, 100)}. {GIVE_CLASSES}"
            )
        return matrix

    @cached_property
    def _has_scores(self) -> bool:
        if self._columns > 1 or self._is_called_score:
            return True
        try:
            np.array(self._values[:100], dtype=float)
            values = np.unique(self.numbers)
        except (TypeError, ValueError):
            return False
        except BadData:
            if not all(is_float(str(each)) or each is None for each in self._values):
                return False
            raise
        known = set(map(loosely, self.classes))
        if len(values) <= len(known) and all(loosely(each) in known for each in values):
            return False
        if not (values % 1).any():  # These are classes, but for a risk score such as 0 to 999.
            return len(self.classes) == 2 and len(values) > 3
        return len(self.classes) <= 2 or 2 * sum(loosely(each) in known for each in values) < len(values)

    def _class_indexes(self, values: list[Any]) -> Any:
        names, rows = distinct(pa.array(list(map(str, values)), pa.string()))
        places = matched(names, self.classes)
        # As Hugging Face calls unnamed classes.
        numbers = [re.sub(r"^LABEL_(?=\d+$)", "", name) for name in names]
        is_index = all(map(str.isdecimal, numbers)) and (
            numbers != names or not any(map(is_float, self.classes))
        )
        if is_index and set(places) == {None}:
            self.labels.check_order_is_known(self.classes)
            places = [n if n < len(self.classes) else None for n in map(int, numbers)]
        if set(places) == {None} and len(self.classes) > 1:
            raise BadData(
                f"The model predicts {listed(names[:5])}, and the labels are {listed(self.classes[:5])}. They have "
                "no class in common."
            )
        others = iter(range(len(self.classes), len(self.classes) + len(names)))
        return np.array([next(others) if place is None else place for place in places])[rows]

    def _of_positive_class(self) -> Any:
        """A score beside a label is the positive class's, or that label's. The scores of negative rows tell which."""
        score, is_positive = self.numbers, self.chosen == 1
        negative, lowest_positive = score[~is_positive], score[is_positive].min(initial=np.inf)
        is_ordered = negative.max(initial=-np.inf) <= lowest_positive
        if is_ordered and (negative.min(initial=0.5) < 0.5 or not len(negative)):
            return score
        if 0.5 <= score.min() <= score.max() <= 1 and not is_ordered:
            return np.where(is_positive, score, 1 - score)
        raise BadData(
            "Each reply has a label and a score, which could be that label's or the positive class's. If it is the "
            "positive class's, give the Evaluation prediction=..., its key. If not, have the model reply with that."
        )


def _add_up(scores: Any) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1 and np.abs(scores.sum(axis=1) - 1).max() <= 0.02)
