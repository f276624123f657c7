"""Data whose address is only known while a run is under way."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Protocol, Self

from pipelines.errors import InvalidTemplate

# No real bucket has an underscore in its name.
_PREFIX = "s3://known_at_run_time/"


_LATEST: dict[str, "Reference"] = {}


class Reference(str):
    """It reads as an S3 URI, so that it passes through the SDK's classes. A run puts the real one in its place."""

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @classmethod
    def _named(cls, path: str) -> Self:
        _LATEST[_PREFIX + path] = self = str.__new__(cls, _PREFIX + path)
        return self


class Node(Protocol):
    """A step, as the graph sees it."""

    name: str
    after: Sequence["Node"]
    needs_own_scope: bool
    """Whether it has a branch to itself, even where nothing runs beside it."""

    @property
    def reads(self) -> Sequence["Output"]: ...


class Output(Reference):
    """What a step writes. Give it as a channel or as another step's input."""

    step: Node
    name: str

    def __new__(cls, step: Node, name: str) -> Self:
        self = cls._named(f"{step.name}/{name}/")
        self.step, self.name = step, name
        return self

    def __repr__(self) -> str:
        return f"{self.step!r}.output({self.name!r})"


def outputs_in(tree: Any) -> Iterator[Output]:
    if isinstance(tree, Output):
        yield tree
    elif isinstance(tree, Mapping | list | tuple):
        for each in tree.values() if isinstance(tree, Mapping) else tree:
            yield from outputs_in(each)


def needs(step: Node) -> list[Node]:
    return list(dict.fromkeys([*(each.step for each in step.reads), *step.after]))


def checked_steps(argument: str, given: Any) -> list[Node]:
    """One step, or several."""
    steps = list(given) if isinstance(given, list | tuple) else [given]
    for each in steps:
        if not hasattr(type(each), "reads"):
            raise InvalidTemplate(f"{argument} has {each!r}. Give steps, such as a ProcessingJob or a Train.")
        if not (hasattr(each, "after") and isinstance(each, Hashable)):
            raise InvalidTemplate(
                f"{argument}: a {type(each).__name__} must call super().__init__(name), and cannot be a dataclass."
            )
    return steps


class Located(Reference):
    """The address that an expression gives."""

    expression: str

    def __new__(cls, expression: str) -> Self:
        self = cls._named("expression")
        self.expression = expression
        return self


def restored(uri: str) -> str:
    """The shapes of sagemaker 3 turn a reference into plain text. Gives the latest one that read so."""
    return uri if isinstance(uri, Reference) else _LATEST.get(uri, uri)


def holds_reference(text: str) -> bool:
    return _PREFIX in text


def check_is_intact(channel: str, uri: str) -> str:
    if uri.startswith(_PREFIX) and not isinstance(uri, Reference):
        raise InvalidTemplate(
            f"The data of {channel!r} is a job's output that has been turned into plain text. Give the output "
            'itself, or {"DataSource": output, "ContentType": ...}. It cannot be cut or added to.'
        )
    return uri
