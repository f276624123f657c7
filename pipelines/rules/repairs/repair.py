"""Repairs: each makes one change to a job's settings, or says that it no longer applies."""

import json
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.rules.repairs.history import Attempt
from pipelines.rules.serialization import Serializable
from pipelines.rules.settings import Settings, as_number, encode, is_rate, unquote
from pipelines.rules.validation import is_finite


@dataclass(frozen=True)
class Change:
    """The settings of the next attempt, and what differs, as in `learning_rate 50 -> 5`."""

    settings: Settings
    description: str


def with_number(settings: Settings, name: str, number: float) -> Change:
    was_quoted = settings.hyperparameters[name].startswith('"')
    return _with_encoded(settings, name, json.dumps(str(number)) if was_quoted else str(number))


def _with_encoded(settings: Settings, name: str, encoded: str) -> Change:
    before = unquote(settings.hyperparameters[name])
    return Change(settings.with_hyperparameter(name, encoded), f"{name} {before} -> {unquote(encoded)}")


class Repair(Serializable):
    """One way to change a job's settings after a rule has fired."""

    instance_types: tuple[str, ...] = ()
    """The types that the user named for it. They may need another image than the job's."""

    def __str__(self) -> str:
        return type(self).__name__

    def check(self, settings: Settings) -> None:
        """Raise `InvalidTemplate` if this repair could never apply to the job."""

    @abstractmethod
    def apply(self, settings: Settings, history: Sequence[Attempt] = ()) -> Change | None:
        """The change to make, or None if this repair has nothing more to offer.

        `history` ends with the attempt that is being repaired.
        """


class HyperparameterRepair(Repair):
    def __init__(self, name: str) -> None:
        self.name = name
        if not isinstance(name, str) or not name:
            raise InvalidTemplate(f"{type(self).__name__}({name!r}): name a hyperparameter first.")

    def __str__(self) -> str:
        return f"{type(self).__name__}({json.dumps(self.name)})"

    def check(self, settings: Settings) -> None:
        known = settings.own_names()
        if self.name not in known:
            rate = settings.learning_rate_name() if is_rate(self.name) else None
            hint = did_you_mean(rate or self.name, known) or " Add it to the job's hyperparameters."
            raise InvalidTemplate(
                f"{self}: the job has no such hyperparameter. It has: {', '.join(known) or 'none'}.{hint}"
            )

    def _check_number(self, settings: Settings) -> None:
        value = settings.hyperparameters[self.name]
        if as_number(value) is None:
            raise InvalidTemplate(f"{self}: its value is {value}, which is not a number. Use Set instead.")


class Scale(HyperparameterRepair):
    """Multiply a hyperparameter by `factor`.

    `limit` bounds it in the direction of travel: the last step lands on the limit, and then the repair
    no longer applies. An integer stays an integer and never reaches 0, unless its name says that it is
    a rate or `limit` has a fraction.
    """

    def __init__(self, name: str, factor: float, limit: float | None = None) -> None:
        super().__init__(name)
        if not is_finite(factor) or factor <= 0 or factor == 1:
            raise InvalidTemplate(
                f"{self}: factor is {factor!r}. It must be a positive number other than 1, such as 0.1 or 2."
            )
        if limit is not None and not is_finite(limit):
            raise InvalidTemplate(f"{self}: limit is {limit!r}. It must be a finite number, or None.")
        self.factor = factor
        self.limit = limit

    def arguments(self) -> dict[str, Any]:
        return {"name": self.name, "factor": self.factor, "limit": self.limit}

    def check(self, settings: Settings) -> None:
        super().check(settings)
        self._check_number(settings)

    def apply(self, settings: Settings, history: Sequence[Attempt] = ()) -> Change | None:
        value = settings.number(self.name)
        if not value:
            return None
        falls = (self.factor < 1) == (value > 0)
        # Twelve digits hide binary noise, such as 0.1 * 0.1 = 0.010000000000000002.
        scaled = float(value * self.factor)
        if not (scaled.is_integer() and abs(scaled) < 2**53):
            scaled = float(f"{scaled:.12g}")
        if self.limit is not None:
            scaled = float(max(scaled, self.limit) if falls else min(scaled, self.limit))
        if scaled == 0 or not math.isfinite(scaled):
            return None
        if isinstance(value, int):
            scaled = self._like_an_integer(scaled)
        if not (scaled < value if falls else scaled > value):
            return None
        return with_number(settings, self.name, scaled)

    def _like_an_integer(self, scaled: float) -> float:
        if is_rate(self.name) or (self.limit is not None and self.limit % 1):
            return int(scaled) if scaled.is_integer() else scaled
        whole = math.floor(abs(scaled)) if self.factor < 1 else math.ceil(abs(scaled))
        return int(math.copysign(max(whole, 1), scaled))


class Set(HyperparameterRepair):
    """Give a hyperparameter a value. It applies as long as the job has another."""

    def __init__(self, name: str, value: object) -> None:
        super().__init__(name)
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise InvalidTemplate(
                f"{self}: value is {value!r}. Give a finite number, a string, a boolean, a list or a dict."
            ) from None
        self.value = value

    def arguments(self) -> dict[str, Any]:
        # As text, because Step Functions may pass the number 1.0 on as 1.
        return {"name": self.name, "value": json.dumps(self.value)}

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any]) -> Self:
        return cls(arguments["name"], json.loads(arguments["value"]))

    def apply(self, settings: Settings, history: Sequence[Attempt] = ()) -> Change | None:
        current = settings.hyperparameters.get(self.name)
        wanted = encode(self.value, settings.script_mode)
        if current is None or unquote(current) == unquote(wanted):
            return None
        if (
            not isinstance(self.value, str)
            and as_number(wanted) is not None
            and as_number(current) == self.value
        ):
            return None
        return _with_encoded(settings, self.name, wanted)
