"""A value that whoever starts a run may choose."""

import json
import re
from collections.abc import Sequence
from typing import Any, Self

from pipelines.errors import InvalidInput, InvalidTemplate
from pipelines.specs.jobs.references import Reference, holds_reference

_WANTED = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}
_LARGEST_WHOLE = 10**15
"""JSONata writes a number with 15 digits."""


class Parameter(Reference):
    """Stands for a value of the run's `parameters`. It has the type of its `default`.

    It can be a function's argument, a hyperparameter, a gate's floor, an address, or a part of any text among these.
    """

    name: str
    default: Any
    choices: list[Any] | None
    kind = "value"

    def __new__(cls, name: str, default: Any, *, choices: Sequence[Any] | None = None) -> Self:
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][\w-]{0,39}", name, re.ASCII)):
            raise InvalidTemplate(
                f"Parameter: name is {name!r}. Use 1 to 40 letters, digits, hyphens and underscores, starting with "
                "a letter."
            )
        self = cls._new(f"Parameter({name!r})")
        kinds = (kind for kind in reversed(_WANTED) if isinstance(default, kind))
        if (kind := next(kinds, None)) is None or not _is_json(default):
            raise InvalidTemplate(
                f"{self!r}: default is {default!r}. Give text, a number, True or False, or a list or dict of those."
            )
        if not (choices is None or (isinstance(choices, list | tuple) and kind not in (list, dict))):
            raise InvalidTemplate(f"{self!r}: choices is {choices!r}. Give a list of texts or of numbers.")
        self.name, self.default, self.type = name, default, kind
        self.choices = None if choices is None else list(choices)
        for each in [default, *(self.choices or ())]:
            if not self.takes(each):
                raise InvalidTemplate(f"{self!r} cannot be {each!r}. {self.advice}")
        return self

    @property
    def sample(self) -> Any:
        return self.default

    @property
    def advice(self) -> str:
        if self.choices is None:
            return f"Give {_WANTED[self.type]}."
        return f"Give one of {', '.join(map(json.dumps, self.choices))}."

    def takes(self, value: Any) -> bool:
        """As the machine's own check: see `graph/parameters.py`."""
        if self.type in (int, float):
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            has_type = is_number and (self.type is float or (value % 1 == 0 and abs(value) < _LARGEST_WHOLE))
        else:
            has_type = isinstance(value, self.type)
        return has_type and (self.choices is None or value in self.choices)

    def parsed(self, text: str) -> Any:
        """What a person means who types this on the command line. The machine refuses what is left as text."""
        try:
            value = text if self.type is str else json.loads(text.lower() if self.type is bool else text)
        except ValueError:
            return text
        return value if _is_json(value) else text

    def is_like(self, other: "Parameter") -> bool:
        return (self.default, self.type, self.choices) == (other.default, other.type, other.choices)


def checked_values(parameters: Any) -> Any:
    """A run's `parameters`, if they can be sent at all."""
    if not _is_json(parameters):
        raise InvalidInput(f'parameters is {parameters!r}. Give JSON values, as in {{"day": "2026-01-31"}}.')
    return parameters


def _is_json(value: Any) -> bool:
    try:
        return not holds_reference(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        return False
