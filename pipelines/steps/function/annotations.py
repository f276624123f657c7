"""How a function's arguments and results travel, as its annotations say."""

import inspect
import os
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pipelines.errors import InvalidTemplate
from pipelines.specs.jobs.references import Kind
from pipelines.specs.node import checked_name
from pipelines.steps.function.runner import VALUES

ONLY_OUTPUT = "result"

_SCALARS = (str, int, float, bool)
_PLAIN = (*_SCALARS, list, dict)
_CONTAINERS = (list, tuple, dict, Sequence, Mapping, typing.Union, types.UnionType)
_ADVICE = "Use Path for a folder of files, DataFrame for a table, or a type that JSON has."


class _DataFrame:
    """Stands in where pandas is only imported for type checkers, or inside a function."""


_IF_UNDEFINED = {"Path": Path, "DataFrame": _DataFrame, "Any": Any} | dict.fromkeys(
    ("pd", "pandas"), types.SimpleNamespace(DataFrame=_DataFrame)
)


@dataclass(frozen=True)
class Travel:
    kind: Kind
    type: Any = None
    """Of a JSON value, without its parameters."""
    is_list: bool = False
    """Of folders or of tables."""


@dataclass(frozen=True)
class Signature:
    parameters: dict[str, Travel]
    outputs: dict[str, Kind]
    form: Literal["one", "dict", "tuple"]
    """In which the function returns its outputs."""
    types: dict[str, Any]
    """Of those that are JSON."""


def signature_of(function: Callable[..., Any], outputs: Sequence[str] | None) -> Signature:
    name, declared = function.__name__, inspect.signature(function).parameters
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise InvalidTemplate(f"{name} must return its result. A step can neither yield nor be async.")
    try:
        own = inspect.unwrap(function).__globals__
        hints = typing.get_type_hints(function, _IF_UNDEFINED | own)
    except (NameError, AttributeError) as error:
        raise InvalidTemplate(f"An annotation of {name} cannot be read: {error}. {_ADVICE}") from None
    for key, each in declared.items():
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise InvalidTemplate(f"{name} takes {each}. Give each argument a plain name, or take a list.")
        if key not in hints:
            raise InvalidTemplate(f"The argument {key} of {name} has no annotation. {_ADVICE}")
    if "return" not in hints:
        raise InvalidTemplate(
            f"{name} has no annotation of its result. Write -> None if it has none. {_ADVICE}"
        )
    parameters = {key: _travel(f"The argument {key} of {name}", hints[key]) for key in declared}
    form, hinted = _outputs(name, hints["return"], outputs)
    results = {key: _travel(f"The {key} of {name}", hint) for key, hint in hinted.items()}
    for key, travel in results.items():
        if travel.is_list:
            raise InvalidTemplate(
                f"{name} returns a list of data. Return one Path, with a subfolder for each."
            )
        if checked_name(f"An output of {name}", key) == VALUES and travel.kind != "value":
            raise InvalidTemplate(f"{name} has data as its output {key!r}, where its JSON goes. Rename it.")
    kinds = {key: each.kind for key, each in results.items()}
    return Signature(parameters, kinds, form, {key: each.type for key, each in results.items()})


def _outputs(name: str, hint: Any, outputs: Sequence[str] | None) -> tuple[Any, dict[str, Any]]:
    if outputs is None:
        return "one", {} if hint is type(None) else {ONLY_OUTPUT: hint}
    if not (isinstance(outputs, list | tuple) and 0 < len(set(outputs)) == len(outputs)):
        raise InvalidTemplate(
            f'{name}: outputs is {outputs!r}. Give a list of names, such as ["train", "test"].'
        )
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if typing.is_typeddict(hint) and (fields := typing.get_type_hints(hint)).keys() == {*outputs}:
        return "dict", {key: fields[key] for key in outputs}
    if origin in (dict, Mapping):
        return "dict", dict.fromkeys(outputs, parts[1] if parts else Any)
    if origin is tuple and len(parts) == len(outputs) and ... not in parts:
        return "tuple", dict(zip(outputs, parts, strict=True))
    raise InvalidTemplate(
        f"{name} has {len(outputs)} outputs. Annotate its result as dict[str, ...], or as a tuple or a TypedDict with "
        "a type for each."
    )


def _travel(what: str, hint: Any) -> Travel:
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind := _kind_of_data(hint):
        return Travel(kind)
    if origin in (list, Sequence) and parts and (kind := _kind_of_data(parts[0])):
        return Travel(kind, is_list=True)
    if not _is_json(hint):
        raise InvalidTemplate(
            f"{what} is annotated as {inspect.formatannotation(hint)}, which cannot travel between steps. {_ADVICE}"
        )
    return Travel("value", origin)


def _kind_of_data(hint: Any) -> Kind | None:
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        others = [each for each in typing.get_args(hint) if each is not type(None)]
        return _kind_of_data(others[0]) if len(others) == 1 else None
    if hint is _DataFrame or (
        getattr(hint, "__name__", "") == "DataFrame" and hint.__module__.partition(".")[0] == "pandas"
    ):
        return "table"
    return "folder" if isinstance(hint, type) and issubclass(hint, os.PathLike) else None


def _is_json(hint: Any) -> bool:
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if (
        origin in (dict, Mapping)
        and parts
        and parts[0] not in (str, Any)
        and typing.get_origin(parts[0]) is not Literal
    ):
        return False
    if typing.is_typeddict(hint):
        return all(map(_is_json, typing.get_type_hints(hint).values()))
    is_plain = hint in (*_SCALARS, type(None), Any, object, ...) or origin is Literal
    return is_plain or (origin in _CONTAINERS and all(map(_is_json, parts)))


def fits(given: Any, wanted: Any) -> bool:
    """Only a plain mistake in a type is refused, such as a number for text."""
    if wanted not in _PLAIN or given not in _PLAIN:
        return True
    return given is wanted or (given, wanted) == (int, float)
