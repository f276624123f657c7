"""Refuses a machine that could not be created, or that would fail in the middle of a run. Errors name the stage."""

from collections.abc import Iterator, Mapping
from typing import Any

from pipelines.asl.checks import assignments, branches, next_states, problems_by_state, state_names
from pipelines.asl.expressions import VariableName
from pipelines.asl.jsonata import parse, sources_in
from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.graph.flow import Flow
from pipelines.graph.sizes import MAX_DEFINITION, size_when_built
from pipelines.specs.jobs.references import references_in

# JSONata has no word for "no value", so people read a variable of such a name.
_NO_VALUE = {"nothing", "undefined"}


def check_machine(flow: Flow, definition: Mapping[str, Any]) -> None:
    states = definition["States"]
    problems = [
        *_references_left(states),
        *problems_by_state(definition),
        *_unassigned(definition),
        *_assigned_by_name(states),
    ]
    for state, problem in problems:
        around = (name for name, each in states.items() if state in _inner(each))
        owner = state if state in flow.stage_of_state else next(around, "")
        raise InvalidTemplate(
            f"Stage {flow.stage_of_state.get(owner, 'unknown')}, state {state!r}: {problem}"
        )
    if (size := size_when_built(definition)) > MAX_DEFINITION:
        raise InvalidTemplate(
            f"The machine's definition would have {size:,} bytes, and Step Functions takes {MAX_DEFINITION:,}. "
            "Split its steps among several pipelines."
        )


def _references_left(states: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Whoever may start a run may not choose its code, image or role."""
    for name, state in states.items():
        for reference in references_in(state):
            yield (
                name,
                f"{reference!r} stands where a run cannot choose. It may be data, an argument, a hyperparameter or "
                "a gate's floor, and never code, an image or a role.",
            )


def _unassigned(
    definition: Mapping[str, Any], outer: frozenset[str] = frozenset()
) -> Iterator[tuple[str, str]]:
    states = definition["States"]
    assigns = {name: {key for key, _ in assignments(state)} for name, state in states.items()}
    before: dict[str, set[str]] = {definition["StartAt"]: set()}
    pending = [definition["StartAt"]]
    while pending:
        name = pending.pop(0)
        after = before[name] | assigns[name]
        for target in next_states(states[name]):
            if target in states and (target not in before or not after <= before[target]):
                before[target] = before.get(target, set()) | after
                pending += [] if target in pending else [target]
    for name, known in before.items():
        if states[name].get("QueryLanguage") != "JSONata":
            continue
        for branch in branches(states[name]):
            yield from _unassigned(branch, outer | known)
        if not branches(states[name]):
            reads = {each for source in sources_in(states[name]) for each in parse(source).reads}
            for variable in sorted(reads - known - outer - _NO_VALUE):
                hint = did_you_mean(variable, known | outer)
                yield name, f"it reads ${variable}, which no state before it assigns.{hint}"


def _assigned_by_name(states: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """A typed name could be that of another stage's variable."""
    for name, state in states.items():
        for key, _ in assignments(state):
            if not isinstance(key, VariableName):
                yield name, f"it assigns {key!r}, which is text. Make a variable with flow.variable()."
        for branch in branches(state) if state.get("QueryLanguage") == "JSONata" else ():
            yield from _assigned_by_name(branch["States"])


def _inner(state: Mapping[str, Any]) -> list[str]:
    return [name for branch in branches(state) for name in state_names(branch)]
