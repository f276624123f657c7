"""Values that are only known while a run is under way.

A reference is a string that reads as an S3 URI and holds a serial number. So it passes through f-strings, JSON and the
SDK's classes, and `restored` finds it again.
"""

import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pipelines.errors import InvalidTemplate
from pipelines.specs.conditions import Comparable, Condition

if TYPE_CHECKING:
    from pipelines.specs.node import Node

# No real bucket has an underscore in its name.
_PREFIX = "s3://known_at_run_time/"
_TOKEN = re.compile(rf"{_PREFIX}(\d+)/")
_TOKEN_IN_JSON = re.compile(rf'(?<!\\)"{_PREFIX}(\d+)/"(?!:)|{_PREFIX}(\d+)/')

Kind = Literal["folder", "table", "model", "value"]
"""The first three are addresses in S3. A value is JSON."""


_PASS_IT_ON = {
    "pipelines",
    "sagemaker",
    "stepfunctions",
    "botocore",
    "pydantic",
    "_pytest",
    *sys.stdlib_module_names,
}
"""Code of these packages may treat a reference as the text that it is. Any other would compute with the wrong value."""
_USE_EQUALS = "To decide by it, use If, and .equals() in place of == or !=."
_OF_TEXT = [name for name in vars(str) if not name.startswith("_") and name != "maketrans"]
_OPERATORS = ["__len__", "__contains__", "__mul__", "__rmul__", "__mod__"]
_OF_NUMBERS = ["__sub__", "__rsub__", "__truediv__", "__floordiv__", "__neg__", "__round__"]


class Reference(Comparable, str):  # type: ignore[misc]
    """It can be compared, indexed and put into text. A run puts the real value in its place."""

    kind: Kind | None = None
    """None if it may be any."""
    type: Any = None
    """Of a JSON value, where that is known."""
    label: str
    _all: ClassVar[list["Reference"]] = []

    @classmethod
    def _new(cls, label: str) -> Self:
        self = str.__new__(cls, f"{_PREFIX}{len(cls._all)}/")
        self.label = label
        cls._all.append(self)
        return self

    @property
    def sample(self) -> Any:
        """Stands for it where a definition needs some value."""
        return 1

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            self._refuse_to_users()
            return str.__getitem__(self, key)
        if self.kind not in (None, "value") or type(key) not in (str, int):
            raise InvalidTemplate(f"{self!r} has no item {key!r}. Only a JSON value has keys and indexes.")
        return Field(self, key)

    def __iter__(self) -> Iterator[str]:
        raise InvalidTemplate(f"{self!r} is only known during a run. To go through it, use ForEach.")

    def __bool__(self) -> bool:
        if self.kind in (None, "value"):
            self._refuse_to_users("To decide by it, use If.")
        return True

    def __eq__(self, other: object) -> bool:
        if _is_plain(other):
            self._refuse_to_users(_USE_EQUALS)
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        if _is_plain(other):
            self._refuse_to_users(_USE_EQUALS)
        return str.__ne__(self, other)

    __hash__ = str.__hash__

    def __add__(self, other: Any) -> str:
        both: tuple[Any, ...] = (self, other)
        are_values = isinstance(other, Reference) and self.kind == other.kind == "value"
        if not isinstance(other, str) or (are_values and any(each.type is not str for each in both)):
            self._refuse_to_users()
        return str.__add__(self, other)

    def __format__(self, spec: str) -> str:
        if spec:
            self._refuse_to_users("An f-string can hold it, but with no format. Format it in a @step.")
        return str.__format__(self, spec)

    def _refuse_to_users(self, advice: str = "Pass it to a @step, and work with it there.") -> None:
        caller = sys._getframe(2).f_globals.get("__name__", "")
        if caller.partition(".")[0] not in _PASS_IT_ON:
            raise InvalidTemplate(f"{self!r} is only known during a run. {advice}")

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return self.label


def _is_plain(value: object) -> bool:
    return isinstance(value, int | float) or (isinstance(value, str) and not holds_reference(value))


def _guarded(name: str) -> Any:
    def method(self: Reference, *args: Any, **kwargs: Any) -> Any:
        self._refuse_to_users()
        return getattr(str, name, lambda *_: NotImplemented)(self, *args, **kwargs)

    return method


for _name in (*_OF_TEXT, *_OPERATORS, *_OF_NUMBERS):
    setattr(Reference, _name, _guarded(_name))


class Output(Reference):
    """What a step gives. `path` leads to it in the step's record."""

    step: "Node"
    name: str
    path: Sequence[str]
    _made: ClassVar[dict[tuple[int, str], Any]] = {}

    def __new__(cls, step: "Node", name: str, kind: Kind | None = None, path: Sequence[str] = ()) -> Self:
        if (id(step), name) not in cls._made:
            self = cls._made[id(step), name] = cls._new(name)
            self.step, self.name, self.kind, self.path = step, name, kind, path or ("outputs", name)
        return cls._made[id(step), name]  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"{self.step!r}.output({self.name!r})"


class Item(Reference):
    """The item that the body of a `ForEach` is given."""

    def __new__(cls, loop: str) -> Self:
        return cls._new(f"the item of {loop}")


class Field(Reference):
    """A key or an index of a JSON value."""

    of: Reference
    key: str | int

    def __new__(cls, of: Reference, key: str | int) -> Self:
        self = cls._new(f"{of!r}[{key!r}]")
        self.of, self.key = of, key
        return self


class Text(Reference):
    """Text with references in it, as an f-string makes."""

    parts: Sequence[str]

    def __new__(cls, parts: Sequence[str]) -> Self:
        self = str.__new__(cls, "".join(parts))
        self.parts = parts
        self.label = repr("".join(f"{{{each!r}}}" if isinstance(each, Reference) else each for each in parts))
        return self


class Located(Reference):
    """What an expression gives."""

    expression: str

    def __new__(cls, expression: str) -> Self:
        self = str.__new__(cls, f"{_PREFIX}expression/")
        self.expression = self.label = expression
        return self

    @classmethod
    def kept(cls, expression: str, label: str) -> Self:
        """One that can be put into text."""
        self = cls._new(label)
        self.expression = expression
        return self


def holds_reference(text: str) -> bool:
    return "known_at_run_time" in str.lower(text)


def restored(text: str) -> str:
    """The reference that the text stands for, if it holds any."""
    if isinstance(text, Reference) or not holds_reference(text):
        return text
    parts = [Reference._all[int(each)] if n % 2 else each for n, each in enumerate(_TOKEN.split(text))]
    if any(map(holds_reference, parts[::2])):
        raise InvalidTemplate(
            "A value that is only known during a run has been cut or changed, as a Path does. Give it whole, or in "
            "an f-string."
        )
    parts = list(filter(None, parts))
    return parts[0] if len(parts) == 1 else Text(parts)


def references_in(tree: Any) -> Iterator[Reference]:
    """Those in JSON, in a condition and in text. It yields no `Text`, but its parts."""
    if isinstance(tree, str):
        if isinstance(found := restored(tree), Reference):
            yield from references_in(found.parts) if isinstance(found, Text) else [found]
    elif isinstance(tree, Condition):
        yield from references_in(tree.operands)
    elif isinstance(tree, Mapping | list | tuple):
        for each in tree.values() if isinstance(tree, Mapping) else tree:
            yield from references_in(each)


def replace_references(tree: Any, change: Callable[[Reference], Any]) -> Any:
    """A copy of a JSON tree, with what `change` gives for each reference."""
    if isinstance(tree, Mapping):
        return {key: replace_references(value, change) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [replace_references(each, change) for each in tree]
    found = restored(tree) if isinstance(tree, str) else tree
    return change(found) if isinstance(found, Reference) else tree


def root_of(reference: Reference) -> Reference:
    return root_of(reference.of) if isinstance(reference, Field) else reference


def outputs_in(tree: Any) -> Iterator[Output]:
    return (root for each in references_in(tree) if isinstance(root := root_of(each), Output))


def parts_of_json(text: str) -> Iterator[tuple[str, bool]]:
    """Each piece of JSON text and each reference in it, and whether that stands for a whole value."""
    pieces = _TOKEN_IN_JSON.split(text)
    for plain, whole, inner in zip(pieces[::3], [*pieces[1::3], None], [*pieces[2::3], None], strict=True):
        yield plain, False
        if whole or inner:
            yield Reference._all[int(whole or inner or 0)], bool(whole)


def with_samples(tree: Any, *, is_json: bool = False) -> Any:
    """A copy with a fixed value for each reference, so that a definition holds no serial numbers."""
    if isinstance(tree, dict):
        return {key: with_samples(value, is_json=is_json) for key, value in tree.items()}
    if isinstance(tree, list):
        return [with_samples(each, is_json=is_json) for each in tree]
    if not (isinstance(tree, str) and holds_reference(tree)):
        return tree
    if not is_json:
        if not isinstance(found := restored(tree), Text):
            return found.sample  # type: ignore[attr-defined]
        return "".join(str(each.sample) if isinstance(each, Reference) else each for each in found.parts)
    return "".join(
        (json.dumps(each.sample) if is_whole else json.dumps(str(each.sample))[1:-1])
        if isinstance(each, Reference)
        else each
        for each, is_whole in parts_of_json(tree)
    )
