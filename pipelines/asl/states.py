"""States that use JSONata and variables.

The `stepfunctions` classes refuse fields that are newer than they are, so these add them in `to_dict()`.
The query language is set state by state, and a user's own JSONPath steps fit in between.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pipelines.asl.expressions import Expr, Variable, protect
from pipelines.asl.sdk import states
from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement
from pipelines.specs.aws.resources import Table

State = Any
"""Any state of the `stepfunctions` package, which has no type annotations."""


Assign = Mapping[Any, Any]
"""New values, by `Variable`."""


class Label:
    """Stands for a state that has not been added yet."""

    target: State = None

    @property
    def state(self) -> State:
        state = self.target
        while isinstance(state, Label):
            state = state.target
        if state is None:
            raise InvalidTemplate("A route leads to a label that was never placed. Call flow.place(label).")
        return state

    @property
    def state_id(self) -> str:
        name: str = self.state.state_id
        return name

    def accept(self, visitor: Any) -> None:
        self.state.accept(visitor)


@dataclass(frozen=True)
class Route:
    """Where to go next, and the variables to assign on the way."""

    to: State
    assign: Assign = field(default_factory=dict)

    def via(self, other: "Route") -> "Route":
        """The same assignments, but to where `other` leads."""
        return Route(other.to, {**self.assign, **other.assign})

    def assigning(self, assign: Assign | None) -> "Route":
        return Route(self.to, {**self.assign, **(assign or {})})


def _present(Assign: Assign | None = None, **fields: Any) -> dict[str, Any]:
    assign = {
        key.identifier if isinstance(key, Variable) else key: value for key, value in (Assign or {}).items()
    }
    fields["Assign"] = assign or None
    present: dict[str, Any] = protect({name: value for name, value in fields.items() if value is not None})
    return present


class _JSONata:
    """Adds `self.extra` to what the state's `stepfunctions` class writes."""

    extra: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        own = super().to_dict()  # type: ignore[misc]
        return {"Type": own["Type"], "QueryLanguage": "JSONata", **self.extra, **own, **self.extra}


class Pass(_JSONata, states.Pass):
    def __init__(self, name: str, *, assign: Assign | None = None, output: Any = None) -> None:
        super().__init__(name)
        self.extra = _present(Assign=assign, Output=output)


class Wait(_JSONata, states.Wait):
    def __init__(self, name: str, seconds: int | Expr, *, assign: Assign | None = None) -> None:
        super().__init__(name, seconds=seconds)
        self.extra = _present(Assign=assign)


class Succeed(_JSONata, states.Succeed):
    def __init__(self, name: str, *, output: Any) -> None:
        super().__init__(name)
        self.extra = _present(Output=output)


class Fail(_JSONata, states.Fail):
    def __init__(self, name: str, *, error: str, cause: str) -> None:
        super().__init__(name)
        self.extra = _present(Error=error, Cause=cause)


@dataclass(frozen=True)
class _Condition:
    condition: Expr
    assign: Assign
    label: str | None

    def to_dict(self) -> dict[str, Any]:
        return _present(Comment=self.label, Condition=self.condition, Assign=self.assign)


class Choice(_JSONata, states.Choice):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.extra = {}

    def when(self, condition: str, route: Route, label: str | None = None) -> None:
        """Add a branch. The first whose condition holds is taken. `label` names it in pictures."""
        expression = condition if isinstance(condition, Expr) else Expr(condition)
        self.add_choice(_Condition(expression, route.assign, label), route.to)

    def otherwise(self, route: Route) -> None:
        """Add the last branch. `Default` cannot assign by itself, so a rule that always holds does."""
        if route.assign:
            self.when("true", route, "otherwise")
        self.default_choice(route.to)


class Retry(states.Retry):
    """Exponential back-off with full jitter, so that runs which were throttled together part ways."""

    def __init__(self, errors: Sequence[str], attempts: int) -> None:
        super().__init__(error_equals=list(errors), interval_seconds=2, max_attempts=attempts, backoff_rate=2)

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "MaxDelaySeconds": 30, "JitterStrategy": "FULL"}


class _Catch(states.Catch):
    def __init__(self, errors: Sequence[str], route: Route) -> None:
        super().__init__(route.to, error_equals=list(errors))
        self.extra = _present(Assign=route.assign)

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), **self.extra}


class Task(_JSONata, states.Task):
    """A call, together with the permissions it needs, so that the two cannot drift apart.

    `statements` are for the machine's role; `sagemaker_statements` for the role that SageMaker assumes.
    """

    def __init__(
        self,
        name: str,
        resource: str,
        arguments: Mapping[str, Any] | Expr,
        *,
        retry: Retry,
        assign: Assign | None = None,
        statements: Sequence[Statement] = (),
        sagemaker_statements: Sequence[Statement] = (),
        function: Function | None = None,
        table: Table | None = None,
        timeout_seconds: int | None = None,
    ) -> None:
        super().__init__(name, resource=resource, retry=retry)
        # The run's data lives in variables, so the reply need not travel on through the history.
        self.extra = _present(Arguments=arguments, Assign=assign, Output={}, TimeoutSeconds=timeout_seconds)
        self.statements, self.sagemaker_statements = statements, sagemaker_statements
        self.function, self.table, self.assign = function, table, assign

    @property
    def catches_all(self) -> bool:
        return any("States.ALL" in each.fields["error_equals"] for each in self.catches)

    def on_error(self, errors: Sequence[str], route: Route) -> None:
        self.add_catch(_Catch(errors, route))

    def on_any_error(self, route: Route) -> None:
        """Add the last catchers. AWS's docs and its recordings disagree on what `States.ALL` covers."""
        self.on_error(["States.DataLimitExceeded"], route)
        self.on_error(["States.ALL"], route)


class Nesting(_JSONata):
    """`write` gives a branch's JSON. `starts` has each branch's first state, for those who look for Tasks."""

    def __init__(self, name: str, *, assign: Assign, **fields: Any) -> None:
        super().__init__(name)  # type: ignore[call-arg]
        self.extra = _present(Assign=assign, Output={}, **fields)
        self.starts: list[State] = []
        self.write: list[Callable[[], dict[str, Any]]] = []

    def assigning(self, assign: Assign) -> None:
        self.extra |= _present(Assign=assign)


class Parallel(Nesting, states.Parallel):
    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "Branches": [write() for write in self.write]}


class Map(Nesting, states.Parallel):
    """An inline one. The package's own Map writes the fields of JSONPath."""

    def to_dict(self) -> dict[str, Any]:
        own = {key: value for key, value in super().to_dict().items() if key != "Branches"}
        return own | {
            "Type": "Map",
            "ItemProcessor": {"ProcessorConfig": {"Mode": "INLINE"}, **self.write[0]()},
        }


class LinkedStates(states.Chain):
    """States that are already linked, as a `Chain`. `steps` lists them all, the first state first."""

    def __init__(self, first: State) -> None:
        super().__init__()
        self.steps = reachable_states(first)

    def accept(self, visitor: Any) -> None:
        """The package's own walk recurses once for each state, which a large machine would overflow."""
        for step in self.steps:
            if step.state_id not in visitor.states or not visitor.is_visited(step):
                visitor.visit(step)


def reachable_states(start: State) -> list[State]:
    """Every state that can be reached from a state, a `Label` or a `Chain`."""
    found: dict[int, State] = {}
    pending = [start]
    while pending:
        state = pending.pop()
        if state is None or id(state) in found:
            continue
        if isinstance(state, Label):
            pending.append(state.target)
        elif isinstance(state, states.Chain):
            pending += reversed(state.steps)
        else:
            found[id(state)] = state
            branches = [target for _, target in state.choices or ()]
            catches = [catch.next_step for catch in state.catches]
            pending += reversed([state.next_step, state.default, *branches, *catches])
    return list(found.values())


def all_states(start: State) -> Iterator[State]:
    """As `reachable_states`, with those in the branches of our own Parallel and Map states."""
    for state in reachable_states(start):
        yield state
        for first in state.starts if isinstance(state, Nesting) else ():
            yield from all_states(first)
