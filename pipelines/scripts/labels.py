"""An evaluation's true values, as numbers or as classes."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from cells import as_numbers
from own_job import BadData, listed

MOST_SLICES = 100
"""Each has an entry in the run's result, whose size is limited."""
MOST_CLASSES = 50
"""The data checks take a label with more values for a number."""
GIVE_CLASSES = "Give the Evaluation classes=[...], in the model's order, with the positive class last."

_NO_AND_YES = (["0", "1"], ["-1", "1"], ["no", "yes"], ["n", "y"], ["negative", "positive"])


def loosely(name: object) -> str:
    """One spelling for 1, "1.0" and True, and for "Yes" and "yes"."""
    text = str(name).strip().casefold()
    text = {"true": "1", "false": "0"}.get(text, text)
    return repr(float(text) + 0.0).removesuffix(".0") if is_float(text) else text


def is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def matched(names: Sequence[str], classes: Sequence[str]) -> list[int | None]:
    """Each name's index among the classes. Another spelling counts only for a class that no name spells exactly."""
    exact, alike = {name: n for n, name in enumerate(classes)}, dict[str, list[int]]()
    spelled = set(names)
    for name, n in exact.items():
        if name not in spelled:
            alike.setdefault(loosely(name), []).append(n)
    for name in spelled - exact.keys():
        if len(found := alike.get(loosely(name), [])) > 1:
            raise BadData(
                f"{name!r:.100} could be the class {classes[found[0]]!r} or {classes[found[1]]!r}. Have the model "
                "reply with the labels as the rows spell them."
            )
    return [exact[name] if name in exact else alike.get(loosely(name), [None])[0] for name in names]


def distinct(text: Any) -> tuple[list[str], Any]:
    """The values of a pyarrow array in scikit-learn's order, and each row's index among them."""
    encoded = text.dictionary_encode()
    names = encoded.dictionary.to_pylist()
    # pandas writes whole numbers as 1.0 in a file in which one is missing.
    if all(re.fullmatch(r"-?(0|[1-9]\d*)(\.0)?", name) for name in names):
        names = [name.removesuffix(".0") for name in names]
    found = sorted(set(names))
    found = sorted(found, key=float) if all(map(is_float, found)) else found
    place = {name: n for n, name in enumerate(found)}
    return found, np.array([place[name] for name in names])[encoded.indices.to_numpy()]


class Labels:
    """`text` is a pyarrow array. `classes` gives their order in the model's replies, where the user has said it."""

    def __init__(self, text: Any, classes: Sequence[str] | None = None) -> None:
        self._text, self._given = text, list(classes or ())

    def __len__(self) -> int:
        return len(self._text)

    @cached_property
    def numbers(self) -> Any:
        numbers = as_numbers(self._text)
        if (is_word := np.isnan(numbers)).any():
            word = self._text[is_word.argmax()].as_py()
            raise BadData(f"This metric needs each label to be a number, and one is {word!r:.100}.")
        return numbers

    def classes(self, columns: int = 1) -> list[str]:
        """For replies of so many columns. The rows need not hold every class that the model knows."""
        found = self._found[0]
        if self._given:
            return self._given
        spelled = {loosely(name): name for name in found}
        numbered = [[str(n + first) for n in range(columns)] for first in (0, 1)]
        fitting = [
            each
            for each in (numbered if columns > 2 else _NO_AND_YES)
            if len(spelled) == len(found) and spelled.keys() <= set(each)
        ]
        if not fitting or (columns > 2 and len(fitting) > 1):
            return found
        return [spelled.get(name, name) for name in fitting[0]]

    def indexes(self, classes: list[str]) -> Any:
        found, rows = self._found
        if None in (places := matched(found, classes)):
            raise BadData(
                f"The label {found[places.index(None)]!r} is not among the classes {listed(classes)}."
            )
        return np.array(places)[rows]

    def check_order_is_known(self, classes: list[str]) -> None:
        """A guess could turn a metric upside down, so that the worse model wins."""
        if not (self._given or list(map(loosely, classes)) in _NO_AND_YES or all(map(is_float, classes))):
            raise BadData(
                f"The labels are {listed(classes)}, and nothing says which number or which positive class they "
                f"stand for. {GIVE_CLASSES}"
            )

    @cached_property
    def _found(self) -> tuple[list[str], Any]:
        return distinct(self._text)
