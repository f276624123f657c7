"""How rules and repairs travel from a template, through a definition, into a Lambda function."""

import json
from abc import ABC
from collections.abc import Mapping
from importlib import import_module
from typing import Any, ClassVar, Self, cast

from pipelines.errors import InvalidTemplate

_NESTED = "pipelines:nested"


class Serializable(ABC):
    """An object that can be made again from its class's name and its constructor's arguments.

    A user's own class is made again from the very arguments that it was given. Its code travels with the function.
    """

    _kinds: ClassVar[dict[str, type["Serializable"]]] = {}
    _given: tuple[tuple[Any, ...], dict[str, Any]]

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("pipelines.rules."):
            cls._kinds[cls.__name__] = cls

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        self._given = args, kwargs
        return self

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of a built-in class's constructor, as JSON values."""
        return {}

    @property
    def is_built_in(self) -> bool:
        return self._kinds.get(type(self).__name__) is type(self)

    def to_dict(self) -> dict[str, Any]:
        kind = type(self)
        if self.is_built_in:
            return {"kind": kind.__name__, "arguments": self.arguments()}
        # As text, because Step Functions may pass the number 1.0 on as 1.
        nested: list[dict[str, Any]] = []

        def encode(value: object) -> dict[str, int]:
            if not isinstance(value, Serializable):
                raise TypeError(repr(value))
            nested.append(value.to_dict())
            return {_NESTED: len(nested) - 1}

        try:
            given = json.dumps(self._given, default=encode)
        except TypeError as error:
            raise InvalidTemplate(
                f"{kind.__name__} was given {error}, which cannot travel to a Lambda function. Give it numbers, "
                "strings, lists, dicts, rules and repairs."
            ) from None
        return {"kind": kind.__qualname__, "module": kind.__module__, "given": given, "nested": nested}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        is_users = "module" in data
        found = getattr(import_module(data["module"]), data["kind"]) if is_users else cls._kinds[data["kind"]]
        if not issubclass(found, cls):
            raise TypeError(f"{data['kind']} is not a {cls.__name__}")
        kind = cast(type[Self], found)
        if not is_users:
            return kind._from_arguments(dict(data["arguments"]))
        nested = [Serializable.from_dict(each) for each in data["nested"]]
        args, kwargs = json.loads(
            data["given"], object_hook=lambda d: nested[d[_NESTED]] if _NESTED in d else d
        )
        return kind(*args, **kwargs)

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any]) -> Self:
        return cls(**arguments)
