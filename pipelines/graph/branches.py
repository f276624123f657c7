"""Runs states side by side, each branch in a scope of its own.

    Run a, b ─┬─ Enter Branch 1 → (a) → Leave Branch 1 ─┬→ Has a branch failed?
              └─ Enter Branch 2 → (b) → Leave Branch 2 ─┘

AWS lets no branch assign a variable of the states around it. So every variable that a branch assigns is renamed to one
of the branch's own, which starts as a copy. A branch hands back its records, attempts, leftovers and failure, and no
other variable. Since a failure leaves it as data, the other branches finish. An item of a Map is such a branch too.
`functions.lib.run_history` joins the branches of a run that was cut short in the same way.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from pipelines.asl.checks import assignments, exits
from pipelines.asl.expressions import Expr, Variable, if_else, renamed
from pipelines.asl.sdk import states
from pipelines.asl.states import (
    Assign,
    Label,
    LinkedStates,
    Nesting,
    Parallel,
    Pass,
    Route,
    Task,
    reachable_states,
)
from pipelines.graph.clean_up import CleanUp
from pipelines.graph.ending import ALL_ATTEMPTS, Ending, catch_the_rest
from pipelines.graph.flow import Flow, Frame
from pipelines.graph.records import ENDED_STEPS, amend_record
from pipelines.graph.sizes import SizeBudget, size_of
from pipelines.graph.variables import (
    ATTEMPT,
    AUTOSCALING_DUE,
    DUES,
    EARLIER,
    FAILURE,
    HAS_FAILED,
    ITEM_INDEX,
    LOG_SEARCH,
    POLLS,
    REGISTRY_DUE,
    RUN,
    RUN_RESULT,
    SETTINGS,
    STEPS,
    SWITCH,
    TEMPORARY_RESOURCES,
)


class Branch(NamedTuple):
    name: str
    add_states: Callable[[], object]
    shares_result: bool = True
    """Whether what its states put into the run's result leaves it."""
    may_fail: bool = False
    """Whether its failure stays in the record of its step."""


_OUTER = "outer__"
"""Before a variable's name, it reads that of the states around the branch."""
_ROOM_FOR_ATTEMPTS, _MOST_SHORTENED, _LONGEST_CAUSE = 6000, 20, 500
_EVENTS = 12

_ENDS_RUN = Variable("ends_run")
"""Whether a branch has taken `flow.end()`."""
_FRESH: dict[Variable, Any] = {EARLIER: [], ATTEMPT: None, TEMPORARY_RESOURCES: [], _ENDS_RUN: True}


def shortened_attempts(most: int) -> Expr:
    return Expr(
        """[$map(<<all>>[[-<<most>>..-1]], function($each) {
      $merge([$sift($each, function($value, $key) {
        $type($value) in ["number", "boolean"] or $key in ["job_name", "outcome", "instance_type", "step", "item"] }),
        {"hyperparameters": {}, "metrics": {}, "like_next": false}]) })]""",
        all=ALL_ATTEMPTS,
        most=most,
    )


def _new(all_of_them: Expr, variable: Variable) -> Expr:
    outer = Variable(_OUTER + variable.identifier)
    return Expr(
        "[$filter(<<own>>, function($each, $n) { $n >= $count(<<outer>>) })]", own=all_of_them, outer=outer
    )


CHANGED_RESULT = Expr(
    "$merge([{}, $sift(<<own>>, function($value, $key) { $not($value = $lookup(<<outer>>, $key)) })])",
    own=RUN_RESULT,
    outer=Variable(_OUTER + RUN_RESULT.identifier),
)
NEW_STEPS = _new(ENDED_STEPS, STEPS)
_OWN_DUES = Expr(
    """<<switch>> != null or <<registry>> != null or <<scaling>> != null ? <<due>>""",
    switch=SWITCH,
    registry=REGISTRY_DUE,
    scaling=AUTOSCALING_DUE,
    due={
        **{each.identifier: each for each in (SWITCH, REGISTRY_DUE, AUTOSCALING_DUE)},
        "run": {"name": RUN.name, "stem": RUN.stem, "item": RUN.get("item")},
        "deployed": RUN_RESULT.deployed,
    },
)
JOINED: Mapping[Variable, Expr] = {
    **{
        variable: Expr(f"[<<own>>, $states.result.{key}]", own=variable)
        for variable, key in (
            (STEPS, "steps"),
            (EARLIER, "attempts"),
            (TEMPORARY_RESOURCES, "leftovers"),
            (DUES, "dues"),
        )
    },
    **{
        variable: Expr(f"$append($states.result[failure != null].{key}, [null])[0]")
        for variable, key in ((FAILURE, "failure"), (LOG_SEARCH, "log"))
    },
    RUN_RESULT: Expr("$merge([<<own>>, $states.result.result])", own=RUN_RESULT),
}
"""In the Assign of the state that holds the branches."""


class Branches:
    def __init__(self, flow: Flow, ending: Ending, sizes: SizeBudget, clean_up: CleanUp) -> None:
        self._flow, self._ending, self._sizes, self._clean_up, self._count = flow, ending, sizes, clean_up, 0
        flow.declare(_ENDS_RUN)

    def side_by_side(self, branches: Sequence[Branch]) -> None:
        """Carries on once all have ended, unless one of them has failed or ended the run."""
        flow, first = self._flow, self._count + 1
        names = ", ".join(each.name for each in branches)
        names = names if len(names) <= 60 else f"{branches[0].name[:30]} and {len(branches) - 1} more"
        is_over = flow.variable(f"branch {first} ends run")
        joined = {POLLS: Expr("$max($states.result.polls)"), is_over: Expr("true in $states.result.ends_run")}
        title = flow.named(f"Run {names}")
        title += f" ({first})" * (title in flow.stage_of_state)
        parallel = flow.add(Parallel(title, assign={**JOINED, **joined}))
        for branch in branches:
            self._add_branch(parallel, branch, len(branches))
        numbers = f"branch {first}" if len(branches) == 1 else f"branch {first} or one beside it"
        has_failed = flow.choice(f"Has {numbers} failed?")
        self._ending.when_failed(has_failed)
        has_failed.when(is_over, self._ending.end(), "ended")
        has_failed.otherwise(flow.next())

    @staticmethod
    def outside(expression: Expr, variable: Variable) -> Expr:
        """Within a branch: the expression, with the value that the variable has around the branch."""
        moved: Expr = renamed(expression, {variable.identifier: _OUTER + variable.identifier})
        return moved

    def add_scope(
        self,
        state: Nesting,
        kind: str,
        add_states: Callable[[], object],
        reply: Callable[[], Mapping[str, Any]],
        first: Assign | None = None,
        **frame: Any,
    ) -> None:
        """Adds a branch to `state`. `kind` starts its path. `reply` gives what it hands back beside the usual."""
        flow, outer = self._flow, self._flow.scope.frame
        self._count += 1
        number, start, end = self._count, Label(), Label()
        path = "_".join(filter(None, [outer.path, f"{kind}{number}"]))
        inner = replace(outer, end=end, read_log=end, path=path, last_steps=[], **frame)
        with flow.within(frame=inner), flow.apart(start):
            flow.assign(f"Enter Branch {number}", {})
            add_states()
            flow.assign(f"Finish Branch {number}", {_ENDS_RUN: False})
            flow.place(Route(end))
            for add_step in inner.last_steps:
                add_step()
            usual = {
                "steps": NEW_STEPS,
                "attempts": ALL_ATTEMPTS,
                "leftovers": TEMPORARY_RESOURCES,
                "failure": FAILURE,
                "log": LOG_SEARCH,
                "polls": POLLS,
                "ends_run": _ENDS_RUN,
            }
            if flow.has_released_in(path):
                usual["dues"] = Expr("[<<inner>>, <<own>>]", inner=_new(DUES, DUES), own=_OWN_DUES)
            flow.add_last(Pass(flow.named(f"Leave Branch {number}"), output=usual | {**reply()}))
        self._sizes.events += _EVENTS
        state.starts.append(start)
        state.write.append(cache(partial(self._written, start, inner, first or {})))

    def _add_branch(self, parallel: Parallel, branch: Branch, count: int) -> None:
        sizes, outer = self._sizes, self._flow.scope.frame
        room, records = sizes.room, sizes.records

        def reply() -> dict[str, Any]:
            if branch.shares_result:
                return {"result": CHANGED_RESULT}
            fits = ~size_of(ALL_ATTEMPTS).at_least(_ROOM_FOR_ATTEMPTS)
            own: dict[str, Any] = {
                "attempts": if_else(fits, ALL_ATTEMPTS, shortened_attempts(_MOST_SHORTENED))
            }
            if branch.may_fail:
                # The run may succeed, with a job of this branch still running.
                self._clean_up.is_needed = self._clean_up.also_after_success = True
                cause = Expr("$trim($substring(<<cause>>, 0, <<n>>))", cause=FAILURE.cause, n=_LONGEST_CAUSE)
                noted = amend_record(branch.name, NEW_STEPS, cause=cause)[STEPS]
                own |= {"steps": if_else(HAS_FAILED, noted, NEW_STEPS), "failure": None, "ends_run": False}
            return own

        kind, own_result = ("b", outer.own_result) if branch.shares_result else ("p", {})
        self.add_scope(
            parallel, kind, branch.add_states, reply, width=outer.width * count, own_result=own_result
        )
        if not branch.shares_result:
            sizes.room = room - _ROOM_FOR_ATTEMPTS - (sizes.records - records)

    def _written(self, start: Label, frame: Frame, own_first: Assign) -> dict[str, Any]:
        """Called once the machine is complete, since a stage may have kept a place in the branch."""
        for task in reachable_states(start):
            if isinstance(task, Task):  # An error that is not caught would cancel the other branches.
                catch_the_rest(task, frame.end)
        written: dict[str, Any] = states.Graph(LinkedStates(start)).to_dict()
        if frame.item:
            _mark_assignments(written)
        assigned = {name for state in written["States"].values() for name, _ in assignments(state)}
        first: dict[Variable, Any] = {
            each: Variable(_OUTER + each.identifier)
            for each in [*self._flow.initial_values, SETTINGS, RUN]
            if each.identifier in assigned
        }
        if frame.own_result is not None and not frame.path.rpartition("_")[2].startswith("b"):
            empty = {"model_data": None, "gate": [], "note": None, **frame.own_result}
            first[RUN_RESULT] = Variable(_OUTER + RUN_RESULT.identifier).updated(**empty)
        first |= _FRESH | {**own_first}
        written["States"][written["StartAt"]] |= Pass("first", assign=first).extra
        own = {name: f"{frame.path}__{name}" for name in (*assigned, *(each.identifier for each in first))}
        outer = {_OUTER + name: name for name in self._flow.stage_of_variable}
        branch: dict[str, Any] = renamed(written, own | outer)
        return branch


def _mark_assignments(branch: Mapping[str, Any]) -> None:
    """A Map's items share one history and one set of names, so each assignment says whose it is."""
    for state in branch["States"].values():
        for part in exits(state):
            if "Assign" in part:
                part["Assign"] = {**part["Assign"], ITEM_INDEX.identifier: ITEM_INDEX}
