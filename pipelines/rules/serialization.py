"""How rules and repairs travel from a template, through a definition, into a Lambda function."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self


class Serializable(ABC):
    """An object that can be made again from its class's name and its constructor's arguments."""

    _kinds: ClassVar[dict[str, type["Serializable"]]] = {}

    def __init_subclass__(cls) -> None:
        # A function's archive holds this package alone, so a user's subclass could not be loaded there.
        if cls.__module__.startswith("pipelines.rules."):
            cls._kinds[cls.__name__] = cls

    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """The constructor's keyword arguments, as JSON values."""

    @property
    def is_built_in(self) -> bool:
        return self._kinds.get(type(self).__name__) is type(self)

    def to_dict(self) -> dict[str, Any]:
        return {"kind": type(self).__name__, "arguments": self.arguments()}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        kind = cls._kinds[data["kind"]]
        if not issubclass(kind, cls):
            raise TypeError(f"{data['kind']} is not a {cls.__name__}")
        return kind._from_arguments(dict(data["arguments"]))

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any]) -> Self:
        return cls(**arguments)
