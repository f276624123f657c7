"""The keys that a run's input may have, and their checks. Stages declare them, and `Check Input` applies them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from pipelines.asl.expressions import Expr, concat
from pipelines.asl.states import Route
from pipelines.graph.flow import Flow, StageError
from pipelines.graph.variables import INPUT

EACH_KEY = Expr("$name")
"""In the condition of `for_each_key`: the key."""


class InputCheck(NamedTuple):
    """`is_bad` may rely on the checks before it having passed."""

    is_bad: Expr
    message: Expr


@dataclass
class Shortcut:
    """A key of the input that takes a run past the training."""

    applies: Expr
    route: Route | None
    """None where the run passes every step, and each decides for itself."""
    needs_data: bool
    """Whether the stages from there on may read the outputs of processing jobs."""


class RunInput:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._stage_of_key: dict[str, str] = {}
        self.unchecked_keys: set[str] = set()
        """Those that the user's own steps read."""
        self.checks: list[InputCheck] = []
        self.shortcuts: dict[str, Shortcut] = {}
        self.training_keys: list[str] = []
        """Those that make no sense beside a shortcut."""
        self.way_back: Route | None = None
        """In a graph with a release, where a rollback starts. It passes the steps that hold no release."""
        self.rollback_labels: list[tuple[Expr, Route, str]] = []
        """Where that release is to send it."""
        self.if_valid: dict[Any, Any] = {}
        """Assigned once the input has passed."""

    @property
    def keys(self) -> list[str]:
        return [*self._stage_of_key, *sorted(self.unchecked_keys.difference(self._stage_of_key))]

    def jumps(self) -> list[tuple[str, Shortcut, Route]]:
        return [(key, each, each.route) for key, each in self.shortcuts.items() if each.route]

    def add_key(self, key: str, *checks: InputCheck) -> Expr:
        """Gives the key's value, which is nothing if the input lacks it."""
        stage = self._flow.scope.stage
        if self._stage_of_key.setdefault(key, stage) != stage:
            raise StageError(f"it takes the input's key {key!r}, and so does {self._stage_of_key[key]}.")
        self.checks += checks
        return INPUT.get(key)

    def add_shortcut(self, key: str, applies: Expr, check: InputCheck, *, needs_data: bool) -> Route:
        """Gives the label to which such a run goes."""
        self.add_key(key, check)
        label = self._flow.label()
        route = None if self._flow.scope.frame.path else label  # Nothing can jump into a branch.
        if self.way_back and not needs_data:
            route = self.way_back
            self.rollback_labels.append((applies, label, key))
        self.shortcuts[key] = Shortcut(applies, route, needs_data)
        return label


def is_name(value: Expr, limit: int) -> Expr:
    """Whether SageMaker takes it as a name."""
    is_text = Expr(
        '$type(<<value>>) = "string" and $length(<<value>>) <= <<limit>>', value=value, limit=limit
    )
    return is_text & value.matches_whole("[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?")


def is_object(value: Expr) -> Expr:
    return Expr('$type(<<value>>) = "object"', value=value)


def text_of(key: str) -> Expr:
    return Expr("$string(<<value>>)", value=INPUT.get(key))


def is_true(key: str) -> Expr:
    """The console and event rules often write a boolean as text."""
    return Expr('$lowercase(<<text>>) = "true"', text=text_of(key))


def is_false(key: str) -> Expr:
    return Expr('$lowercase(<<text>>) = "false"', text=text_of(key))


GOES_BACK = is_true("rollback") | is_true("restore")


def value_check(key: str, is_valid: Expr, advice: str) -> InputCheck:
    shown = text_of(key).cut_to(200)
    return InputCheck(INPUT.get(key).exists() & ~is_valid, concat(f"{key} is ", shown, ". ", advice))


def boolean_check(key: str) -> InputCheck:
    is_boolean = Expr('$lowercase(<<text>>) in ["true", "false"]', text=text_of(key))
    return value_check(key, is_boolean, "Give true or false.")


def for_each_key(of: Expr, is_bad: Expr, complaint: str, *advice: str) -> InputCheck:
    names = Expr("[$filter([$keys(<<of>>)], function($name) { <<bad>> })]", of=of, bad=is_bad)
    first = Expr("$substring(<<names>>[0], 0, 300)", names=names)
    return InputCheck(of.exists() & names.has_items(), concat(f'{complaint} "', first, '". ', *advice))


def excludes(key: str, applies: Expr, others: Collection[str]) -> InputCheck:
    return for_each_key(
        INPUT,
        applies & EACH_KEY.is_in(list(others)),
        f"A run with {key} trains nothing, and cannot use",
        "Leave one of the two out.",
    )


def first_problem(checks: Collection[InputCheck]) -> Expr:
    """The message of the first check that fails, or null. A list, since a chain of `?` would nest too deep."""
    functions = [
        Expr("function() { <<bad>> ? <<message>> : null }", bad=c.is_bad, message=c.message) for c in checks
    ]
    return Expr(
        "$reduce(<<checks>>, function($found, $check) { $found != null ? $found : $check() }, null)",
        checks=functions,
    )
