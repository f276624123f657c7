"""A step, as the graph sees it."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.specs.jobs.references import Output, Reference, outputs_in

_NAME = re.compile(r"[a-zA-Z0-9][\w.-]{0,29}", re.ASCII)


class Node:
    name: str
    after: Sequence["Node"]
    outputs: Any
    """Their names."""
    has_default_name = False
    """Whether it gets a number if another step has its name."""
    needs_own_scope = False
    """Whether it has a branch to itself, even where nothing runs beside it."""
    code: Sequence[str] = ()
    """The addresses of what it runs."""
    cases: Mapping[bool, Sequence["Node"]] = {}
    """The steps that run only if its value is the key."""
    candidates: Sequence["Node"] = ()
    """Those of the steps that it needs which may fail."""
    precedes: Sequence["Node"] = ()
    """Steps that wait for it although they do not need it, unless it needs them."""
    body: Sequence["Node"] = ()
    """The steps that it runs itself."""
    is_part = False
    """Whether another step has made it, and wants it in its own scope."""
    is_release = False
    """Those that follow one run only if it has released its model."""
    holds_up_release = True
    """Whether a release waits for it, unless it follows that release."""
    is_predicate = False
    """Whether all that it gives is true or false."""
    writes_outside = False
    """Whether it may change data that later steps know only by its address."""

    @property
    def references(self) -> Sequence[Reference]:
        """All that it is given."""
        raise NotImplementedError

    @property
    def values_read(self) -> Sequence[Reference]:
        """Those that the machine itself must know before it starts."""
        return self.references

    @property
    def data(self) -> Mapping[str, str]:
        """The addresses that it reads, by name."""
        return {}

    @property
    def result(self) -> Output:
        """Its one output, for which it can stand."""
        if len(names := list(self.outputs)) != 1:
            remedy = f"Name one, as in .output({names[0]!r})" if names else "To wait for it, use after="
            raise InvalidTemplate(f"The step {self.name} has {len(names)} outputs. {remedy}.")
        return self.output(names[0])

    def output(self, name: str) -> Output:
        raise NotImplementedError

    @property
    def reads(self) -> list[Output]:
        return list(outputs_in(self.references))


def named_needs(step: Node) -> list[Node]:
    return list(dict.fromkeys([*(each.step for each in step.reads), *step.after]))


def needs(step: Node) -> list[Node]:
    """To wait for an `If` is to wait for its cases too."""
    found = named_needs(step)
    for each in found:
        found += [inner for steps in each.cases.values() for inner in steps if inner not in found]
    return found


def names_needed(step: Node) -> list[str]:
    return [each.name for each in needs(step)]


def checked_name(argument: str, name: str) -> str:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise InvalidTemplate(
            f"{argument} is {name!r}. Use 1 to 30 letters, digits, dots, hyphens and underscores, starting "
            "with a letter or digit."
        )
    return name


def checked_steps(argument: str, given: Any) -> list[Node]:
    """One step, or several. An output stands for its step."""
    listed = list(given) if isinstance(given, list | tuple) else [given]
    steps = [each.step if isinstance(each, Output) else each for each in listed]
    for each in steps:
        if not isinstance(each, Node):
            advice = "Call it." if hasattr(each, "function") else "Give steps, such as a Train."
            raise InvalidTemplate(f"{argument} has {each!r}. {advice}")
        if not (hasattr(each, "after") and isinstance(each, Hashable)):
            raise InvalidTemplate(
                f"{argument}: a {type(each).__name__} must call super().__init__(name), and cannot be a dataclass."
            )
    return steps
