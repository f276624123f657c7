"""Conditions on values that are only known during a run."""

from dataclasses import dataclass
from typing import Any, NoReturn

from pipelines.errors import InvalidTemplate


@dataclass(frozen=True, eq=False)
class Condition:
    """What an `If` decides by. `&`, `|` and `~` combine conditions."""

    operator: str
    """As JSONata writes it."""
    operands: tuple[Any, ...]

    def __and__(self, other: Any) -> "Condition":
        return Condition("and", (self, other))

    def __or__(self, other: Any) -> "Condition":
        return Condition("or", (self, other))

    def __invert__(self) -> "Condition":
        return Condition("not", (self,))

    def __bool__(self) -> NoReturn:
        raise InvalidTemplate(
            "This condition is only decided during a run. Give it to If(...), and combine it with &, | and ~."
        )


class Comparable:
    def equals(self, other: Any) -> Condition:
        return Condition("=", (self, other))

    def __gt__(self, other: Any) -> Condition:
        return Condition(">", (self, other))

    def __ge__(self, other: Any) -> Condition:
        return Condition(">=", (self, other))

    def __lt__(self, other: Any) -> Condition:
        return Condition("<", (self, other))

    def __le__(self, other: Any) -> Condition:
        return Condition("<=", (self, other))
