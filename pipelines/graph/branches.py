"""Runs states side by side, each branch in a scope of its own.

    Run a, b ─┬─ Enter Branch 1 → (a) → Leave Branch 1 ─┬→ Has a branch failed?
              └─ Enter Branch 2 → (b) → Leave Branch 2 ─┘

AWS lets no branch assign a variable of the states around it. So every variable that a branch assigns is renamed to one
of the branch's own, which starts as a copy. A branch hands back its records, attempts, leftovers and failure, and no
other variable. Since a failure leaves it as data, the other branches finish.
`functions.lib.run_history` joins the branches of a run that was cut short in the same way.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from pipelines.asl.checks import assignments
from pipelines.asl.expressions import Expr, Variable, renamed
from pipelines.asl.sdk import states
from pipelines.asl.states import Label, LinkedStates, Parallel, Pass, Route, Task, reachable_states
from pipelines.graph.calls import FUNCTION_ERROR
from pipelines.graph.ending import ALL_ATTEMPTS, Ending
from pipelines.graph.flow import Flow, Frame
from pipelines.graph.records import ENDED_STEPS
from pipelines.graph.sizes import SizeBudget, size_of
from pipelines.graph.variables import (
    ATTEMPT,
    EARLIER,
    FAILURE,
    LOG_SEARCH,
    POLLS,
    RUN_RESULT,
    SETTINGS,
    STEPS,
    TEMPORARY_RESOURCES,
)

Branch = tuple[str, Callable[[], object], bool]
"""Its name, what adds its states, and whether what they put into the run's result leaves the branch."""

_OUTER = "outer__"
"""Before a variable's name, it reads that of the states around the branch."""
_ROOM_FOR_ATTEMPTS, _MOST_SHORTENED = 6000, 20
_EVENTS = 12

_ENDS_RUN = Variable("ends_run")
"""Whether a branch has taken `flow.end()`."""
_FRESH: dict[Variable, Any] = {EARLIER: [], ATTEMPT: None, TEMPORARY_RESOURCES: [], _ENDS_RUN: True}

_SHORT_ATTEMPTS = Expr(
    """<<size>> <= <<room>> ? <<all>> : [$map(<<all>>[[-<<most>>..-1]], function($each) {
      $merge([$sift($each, function($value, $key) {
        $type($value) in ["number", "boolean"] or $key in ["job_name", "outcome", "instance_type", "step"] }),
        {"hyperparameters": {}, "metrics": {}, "like_next": false}]) })]""",
    all=ALL_ATTEMPTS,
    size=size_of(ALL_ATTEMPTS),
    room=_ROOM_FOR_ATTEMPTS,
    most=_MOST_SHORTENED,
)
_CHANGED_RESULT = Expr(
    "$merge([{}, $sift(<<own>>, function($value, $key) { $not($value = $lookup(<<outer>>, $key)) })])",
    own=RUN_RESULT,
    outer=Variable(_OUTER + RUN_RESULT.identifier),
)
_NEW_STEPS = Expr(
    "[$filter(<<own>>, function($step, $n) { $n >= $count(<<outer>>) })]",
    own=ENDED_STEPS,
    outer=Variable(_OUTER + STEPS.identifier),
)
_JOINED = {
    **{
        variable: Expr(f"[<<own>>, $states.result.{key}]", own=variable)
        for variable, key in ((STEPS, "steps"), (EARLIER, "attempts"), (TEMPORARY_RESOURCES, "leftovers"))
    },
    **{
        variable: Expr(f"$append($states.result[failure != null].{key}, [null])[0]")
        for variable, key in ((FAILURE, "failure"), (LOG_SEARCH, "log"))
    },
    POLLS: Expr("$max($states.result.polls)"),
}


class Branches:
    def __init__(self, flow: Flow, ending: Ending, sizes: SizeBudget) -> None:
        self._flow, self._ending, self._sizes, self._count = flow, ending, sizes, 0
        flow.declare(_ENDS_RUN)

    def side_by_side(self, branches: Sequence[Branch]) -> None:
        """Carries on once all have ended, unless one of them has failed or ended the run."""
        flow, first = self._flow, self._count + 1
        names = ", ".join(name for name, _, _ in branches)
        names = names if len(names) <= 60 else f"{branches[0][0][:30]} and {len(branches) - 1} more"
        is_over = flow.variable(f"branch {first} ends run")
        joined = {
            RUN_RESULT: Expr("$merge([<<own>>, $states.result.result])", own=RUN_RESULT),
            is_over: Expr("true in $states.result.ends_run"),
        }
        title = flow.named(f"Run {names}")
        title += f" ({first})" * (title in flow.stage_of_state)
        parallel = flow.add(Parallel(title, assign=_JOINED | joined))
        for branch in branches:
            self._add_branch(parallel, branch, len(branches))
        numbers = f"branch {first}" if len(branches) == 1 else f"branch {first} or one beside it"
        has_failed = flow.choice(f"Has {numbers} failed?")
        self._ending.when_failed(has_failed)
        has_failed.when(is_over, self._ending.end(), "ended")
        has_failed.otherwise(flow.next())

    def _add_branch(self, parallel: Parallel, branch: Branch, count: int) -> None:
        (_, add_states, shares_result), flow, outer = branch, self._flow, self._flow.scope.frame
        self._count += 1
        number, start, end, room = self._count, Label(), Label(), self._sizes.room
        path = "_".join(filter(None, [outer.path, f"{'b' if shares_result else 'p'}{number}"]))
        frame = Frame(end, end, path, outer.width * count, None if shares_result else {})
        reply = {
            "steps": _NEW_STEPS,
            "attempts": ALL_ATTEMPTS if shares_result else _SHORT_ATTEMPTS,
            "leftovers": TEMPORARY_RESOURCES,
            "failure": FAILURE,
            "log": LOG_SEARCH,
            "polls": POLLS,
            "ends_run": _ENDS_RUN,
            "result": _CHANGED_RESULT if shares_result else {},
        }
        with flow.within(frame=frame), flow.apart(start):
            flow.assign(f"Enter Branch {number}", {})
            add_states()
            flow.assign(f"Finish Branch {number}", {_ENDS_RUN: False})
            flow.place(Route(end))
            flow.add_last(Pass(flow.named(f"Leave Branch {number}"), output=reply))
        self._sizes.events += _EVENTS
        if not shares_result:
            self._sizes.room = room - _ROOM_FOR_ATTEMPTS
        parallel.starts.append(start)
        parallel.write.append(cache(partial(self._written, start, frame)))

    def _written(self, start: Label, frame: Frame) -> dict[str, Any]:
        """Called once the machine is complete, since a stage may have kept a place in the branch."""
        for task in reachable_states(start):
            if isinstance(task, Task) and not task.catches_all:
                # An error that is not caught would cancel the other branches.
                cause = Expr('<<task>> & " failed: " & <<error>>', task=task.state_id, error=FUNCTION_ERROR)
                task.on_any_error(Route(frame.end, {FAILURE: {"error": "InternalError", "cause": cause}}))
        written: dict[str, Any] = states.Graph(LinkedStates(start)).to_dict()
        assigned = {name for state in written["States"].values() for name, _ in assignments(state)}
        first: dict[Variable, Any] = {
            each: Variable(_OUTER + each.identifier)
            for each in [*self._flow.initial_values, SETTINGS]
            if each.identifier in assigned
        }
        if frame.own_result is not None:
            empty = {"model_data": None, "gate": [], "note": None, **frame.own_result}
            first[RUN_RESULT] = Variable(_OUTER + RUN_RESULT.identifier).updated(**empty)
        first |= _FRESH
        written["States"][written["StartAt"]] |= Pass("first", assign=first).extra
        own = {name: f"{frame.path}__{name}" for name in (*assigned, *(each.identifier for each in first))}
        outer = {_OUTER + name: name for name in self._flow.stage_of_variable}
        branch: dict[str, Any] = renamed(written, own | outer)
        return branch
