"""Checks of single arguments, with errors that name the value and what is allowed."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.placeholders import is_deferred
from pipelines.specs.jobs.references import Output, holds_reference, references_in, root_of

T = TypeVar("T")


def check_whole(argument: str, value: object, lowest: int, highest: int) -> None:
    if not is_deferred(value) and (type(value) is not int or not lowest <= value <= highest):
        raise InvalidTemplate(f"{argument} is {value!r}. Give a whole number from {lowest:,} to {highest:,}.")


def check_flag(argument: str, value: object) -> None:
    if not isinstance(value, bool):
        raise InvalidTemplate(f"{argument} is {value!r}. Give True or False.")


def check_type(argument: str, value: object, kinds: type | tuple[type, ...], wanted: str) -> None:
    """None passes: it is every option's default."""
    if value is not None and not isinstance(value, kinds):
        raise InvalidTemplate(f"{argument} is {value!r}. Give {wanted}.")


def check_is_known(argument: str, value: object, *, takes_values: bool = False) -> None:
    """Refuse what only a run could supply. With `takes_values`, a parameter or a JSON result passes."""
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            check_is_known(argument, each, takes_values=takes_values)
    elif isinstance(value, str) and holds_reference(value):
        for reference in references_in(value):
            if isinstance(root_of(reference), Output) and reference.kind not in (None, "value"):
                raise InvalidTemplate(
                    f"{argument} has a job's output, whose address is only known during a run. Give it in `inputs`, "
                    "and read its folder from SM_CHANNEL_<NAME>."
                )
            if not takes_values:
                raise InvalidTemplate(f"{argument} has {reference!r}, and a run may not choose its code.")
    elif isinstance(value, str) and type(value) is not str and value.startswith("{%"):
        raise InvalidTemplate(
            f"{argument} has the expression {value}, which nothing would evaluate. Give a fixed value. Data "
            "that a run finds goes in the `inputs` of flow.run_job or of a Training stage."
        )


def listed(argument: str, value: T | Sequence[T] | None, kind: type[T], wanted: str) -> list[T]:
    """An argument that takes none, one or several of a kind."""
    items = [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
    for item in items:
        if not isinstance(item, kind):
            raise InvalidTemplate(f"{argument} has {item!r}. Give {wanted}, or a list of them.")
    return [item for item in items if isinstance(item, kind)]
