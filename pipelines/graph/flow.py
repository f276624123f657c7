"""Links states from first to last, and gives each stage its own names."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, overload

from pipelines.asl.expressions import Expr, Variable
from pipelines.asl.states import Assign, Choice, Label, Pass, Route, State, Task, Wait
from pipelines.constants import STEP_COMMENT
from pipelines.errors import InvalidTemplate
from pipelines.graph.calls import lambda_call, sdk_call
from pipelines.specs.aws.function import Function
from pipelines.specs.jobs.references import Item

V = TypeVar("V", bound=Variable)
S = TypeVar("S")

_MAX_NAME = 80
_MAX_VARIABLE = 56
"""Leaves room for the path of a branch."""
_UNSET: Any = object()


class StageError(InvalidTemplate):
    """A mistake in the stage that is being built. The builder puts the stage's name in front."""


@dataclass(frozen=True)
class Frame:
    """The machine itself, or one of its branches."""

    end: State
    """Where a failure or an early end leads."""
    read_log: State
    """Where a failure leads whose cause is to have the end of a log."""
    path: str = ""
    """Goes before the names of its variables. The machine's is empty."""
    width: int = 1
    """Of how many branches at once it may be one."""
    own_result: dict[str, Any] | None = None
    """For a branch that leaves the run's result alone: the first values of the keys that it keeps to itself."""
    item: Item | None = None
    """Within a `ForEach`."""
    last_steps: list[Callable[[], None]] = field(default_factory=list)
    """Each adds states that follow its end, however that came about."""


@dataclass(frozen=True)
class Scope:
    stage: str
    """What errors call the stage."""
    frame: Frame
    state_prefix: str = ""
    variable_prefix: str = ""
    step: str | None = None
    """The step that pictures show for its states."""
    is_in_graph: bool = False
    """Whether that is a node of a graph, whose needs have been met already."""

    @property
    def noun(self) -> str:
        return "Step" if self.is_in_graph else "Stage"


class Flow:
    """Each state that is added follows the open exits: those that lead to "whatever comes next"."""

    def __init__(self) -> None:
        self.start = Label()
        self.scope = Scope("the template", Frame(Label(), Label()))
        self.states: list[State] = []
        self.initial_values: dict[Variable, Any] = {}
        self.stage_of_state: dict[str, str] = {}
        self.stage_of_variable: dict[str, str] = {}
        self.release_path: str | None = None
        """That of the frame in which a model is released."""
        self._exits: Label | None = self.start
        self._last_state = ""
        self._later: list[Callable[[], None]] = []

    @overload
    def variable(self, name: str, initial: Any = ...) -> Variable: ...
    @overload
    def variable(self, name: str, initial: Any = ..., *, of: type[V]) -> V: ...
    def variable(self, name: str, initial: Any = _UNSET, *, of: type[Variable] = Variable) -> Variable:
        """A new variable, which only this stage knows. With `initial`, it holds that when the run starts."""
        words = re.findall("[a-z0-9]+", f"{self.scope.variable_prefix} {name}".lower())
        identifier = re.sub("^(?=[0-9])", "v", "_".join(words))
        return self.declare(of(self._fitted(identifier, _MAX_VARIABLE)), initial)

    def declare(self, variable: V, initial: Any = _UNSET) -> V:
        """Claim a variable under its own name."""
        self._claim("variable", variable.identifier, self.stage_of_variable)
        if initial is not _UNSET:
            self.initial_values[variable] = initial
        return variable

    def share(self, variable: V) -> V:
        """Claim a variable that stages of one kind all use, each assigning it before reading it."""
        self.stage_of_variable.setdefault(variable.identifier, self.scope.stage)
        return variable

    def named(self, name: str) -> str:
        """A state's name in the stage that is being built."""
        return self._fitted(self.scope.state_prefix + name, _MAX_NAME)

    def has_released_in(self, path: str) -> bool:
        return self.release_path is not None and f"{self.release_path}_".startswith(f"{path}_")

    def add(self, state: S) -> S:
        """Add a state that has one next state."""
        self._enter(state)
        state.next(self.next().to)  # type: ignore[attr-defined]
        return state

    def add_last(self, state: State) -> None:
        """Add the state that ends a branch."""
        self._enter(state)

    def assign(self, name: str, assign: Assign, *, output: Any = None) -> None:
        self.add(Pass(self.named(name), assign=assign, output=output))

    def wait(self, name: str, seconds: int | Expr, assign: Assign | None = None) -> None:
        self.add(Wait(self.named(name), seconds, assign=assign))

    def call(
        self, name: str, call: str, arguments: Mapping[str, Any] | Expr, *, on: Sequence[str], **options: Any
    ) -> Task:
        """Make an AWS call, such as `s3:headObject`, and allow it on the ARNs in `on`. See `sdk_call`."""
        return self.add(sdk_call(self.named(name), call, arguments, on=on, **options))

    def invoke(
        self,
        name: str,
        function: Function,
        payload: Mapping[str, Any],
        assign: Assign | None = None,
        **options: Any,
    ) -> Task:
        """Call a Lambda function. In `assign`, `PAYLOAD` is its reply."""
        return self.add(lambda_call(self.named(name), function, payload, assign, **options))

    def choice(self, name: str) -> Choice:
        """It leaves no exit open. Give a branch `flow.next()` to carry on."""
        choice = Choice(self.named(name))
        self._enter(choice)
        return choice

    def next(self, assign: Assign | None = None) -> Route:
        """The route to the state that is added next."""
        self._exits = self._exits or Label()
        return Route(self._exits, assign or {})

    def label(self) -> Route:
        """A route to a place that `place` or `branch` fixes later."""
        return Route(Label())

    def place(self, label: Route) -> None:
        label.to.target = self.next().to

    def goto(self, route: Route) -> None:
        """Send the open exits along `route`."""
        if route.assign:
            self.assign(f"After {self._last_state}"[: _MAX_NAME - len(self.scope.state_prefix)], route.assign)
        if self._exits:
            self._exits.target, self._exits = route.to, None

    @contextmanager
    def branch(self, label: Route) -> Iterator[None]:
        """The states added meanwhile are reached only through `label`. Their open exits rejoin the main line."""
        main_line, self._exits = self._exits, None
        self.place(label)
        yield
        if main_line:
            self.place(Route(main_line))

    def later(self, add_states: Callable[[], object]) -> None:
        """Keep this place for states that depend on what later stages declare. The last place is filled first."""
        start, end, scope = self.next().to, Label(), self.scope
        self._exits = end

        def fill() -> None:
            self._exits, self.scope = start, scope
            add_states()
            self.goto(Route(end))

        self._later.append(fill)

    def fill_places(self, keep: int = 0) -> None:
        while len(self._later) > keep:
            self._later.pop()()

    @contextmanager
    def within(self, scope: Scope | None = None, **changes: Any) -> Iterator[None]:
        """In `scope`, or in this one with `changes`."""
        outer, self.scope = self.scope, replace(scope or self.scope, **changes)
        yield
        self.scope = outer

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        scope = self.scope
        try:
            yield
        except StageError as error:
            raise InvalidTemplate(f"{scope.noun} {scope.stage}: {error}") from None

    @contextmanager
    def apart(self, start: Label) -> Iterator[None]:
        """The states added meanwhile begin at `start`, and never rejoin the main line."""
        main_line, self._exits = self._exits, start
        yield
        self._exits = main_line

    def _fitted(self, name: str, limit: int) -> str:
        """A step's own name goes into many others."""
        if len(name) <= limit or not self.scope.is_in_graph:
            return name
        return f"{name[: limit - 7]}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"

    def _enter(self, state: State) -> None:
        self._claim("state", state.state_id, self.stage_of_state)
        if self._exits is None:
            raise InvalidTemplate(
                f"{self.scope.noun} {self.scope.stage}: nothing leads to {state.state_id!r}. After a choice, give one "
                "of its branches flow.next()."
            )
        self.goto(Route(state))
        self._last_state = state.state_id
        self.states.append(state)
        if self.scope.step:
            state.fields["comment"] = STEP_COMMENT + self.scope.step

    def _claim(self, what: str, name: str, owners: dict[str, str]) -> None:
        stage = self.scope.stage
        if name in owners:
            raise InvalidTemplate(
                f"{self.scope.noun} {stage} has a {what} called {name!r}, and so has {owners[name]}. Rename yours. "
                "To use one stage twice, give each a state_prefix."
            )
        if not 0 < len(name) <= _MAX_NAME:
            raise InvalidTemplate(
                f"{self.scope.noun} {stage}: the {what} {name!r} needs a name of 1 to {_MAX_NAME} characters."
            )
        owners[name] = stage
