"""A definition, reduced to what a picture shows: states, and the ways between them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pipelines.constants import STEP_COMMENT
from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.pictures.conditions import condition_text

_FAILURE = re.compile(r"([bp]\d+(_[bp]\d+)*__)?failure")
"""The variable in which a pipeline notes why it is going to fail, on its way to the common ending.

A branch cannot assign a variable of the scope around it, so it has its own, with a prefix.
"""

_LONGEST_CONDITION = 30


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    label: str = ""
    errors: tuple[str, ...] = ()
    """What it catches, if it is a Catch."""
    fails: bool = False
    """Whether a run that goes this way is bound to fail."""
    detail: str = ""
    is_exception: bool = False
    """Whether its Choice names another branch as the usual one, by ending in a named rule that always holds."""


@dataclass
class Node:
    name: str
    kind: str
    edges: list[Edge] = field(default_factory=list)
    branches: list["Graph"] = field(default_factory=list)
    """What a Parallel or a Map holds."""
    succeeds: bool = False
    """Whether the machine, or the branch, ends well here."""
    error: str = ""
    """What a Fail state raises."""
    step: str = ""
    """The step that its Comment says it belongs to."""


@dataclass
class Graph:
    start: str
    nodes: dict[str, Node]

    @classmethod
    def of(cls, definition: Mapping[str, Any]) -> "Graph":
        states = definition.get("States") if isinstance(definition, Mapping) else None
        if not isinstance(states, Mapping) or "StartAt" not in definition:
            raise InvalidTemplate(
                f"Cannot draw {definition!r:.80}. Give a definition as a dict with StartAt and States, "
                "such as to_asl() returns."
            )
        start = definition["StartAt"]
        graph = cls(start, {name: _node(name, state, name == start) for name, state in states.items()})
        links = [(f'State "{edge.source}"', edge.target) for edge in graph.edges]
        for origin, target in [("StartAt", graph.start), *links]:
            if target not in states:
                raise InvalidTemplate(
                    f'{origin} leads to "{target}", which is not among the states beside it.'
                    + did_you_mean(str(target), states)
                )
        return graph

    @property
    def edges(self) -> list[Edge]:
        return [edge for node in self.nodes.values() for edge in node.edges]

    def all_nodes(self) -> Iterator[Node]:
        """The nested ones too. ASL has every state's name be unique in the whole machine."""
        for node in self.nodes.values():
            yield node
            for branch in node.branches:
                yield from branch.all_nodes()


def failure_in(variables: Mapping[str, Any]) -> Any:
    """The value of the failure variable, under its plain name or a branch's. None if it is not among them."""
    return next((value for name, value in variables.items() if _FAILURE.fullmatch(name)), None)


def _node(name: str, state: Any, is_first: bool) -> Node:
    if not isinstance(state, Mapping) or "Type" not in state:
        raise InvalidTemplate(f'State "{name}" is {state!r:.80}. It must be a dict with a Type.')
    # A branch's first Pass copies the variable in and its Parallel copies it out, though it may be null.
    is_boundary = state["Type"] == "Parallel" or (is_first and state["Type"] == "Pass")
    failure, comment = _failure(state), str(state.get("Comment"))
    fails = bool(failure) and not (is_boundary and isinstance(failure, str))
    edges = [Edge(name, state["Next"], fails=fails)] if "Next" in state else []
    inner = [
        *state.get("Branches", []),
        *(state[key] for key in ("ItemProcessor", "Iterator") if key in state),
    ]
    return Node(
        name,
        state["Type"],
        [*edges, *_choices(name, state), *_catches(name, state)],
        [Graph.of(each) for each in inner],
        succeeds=state["Type"] == "Succeed" or bool(state.get("End")),
        error=state.get("Error", ""),
        step=comment.removeprefix(STEP_COMMENT) if comment.startswith(STEP_COMMENT) else "",
    )


def _choices(name: str, state: Mapping[str, Any]) -> Iterator[Edge]:
    """Rules with one target are one edge, since a history does not say which of them held."""
    rules = list(state.get("Choices", []))
    if "Default" in state and all(condition_text(rule) != "true" for rule in rules):
        rules.append({"Next": state["Default"], "Assign": state.get("Assign")})
    usual = rules[-1] if rules and condition_text(rules[-1]) == "true" else {}
    has_usual = usual.get("Comment", "otherwise") != "otherwise"
    groups: dict[tuple[str, bool], list[Mapping[str, Any]]] = {}
    for rule in rules:
        groups.setdefault((rule.get("Next"), bool(_failure(rule))), []).append(rule)
    for (target, fails), group in groups.items():
        conditions = [condition_text(rule) for rule in group]
        names = [_name_of(rule) for rule in group]
        detail = "\nor ".join("otherwise" if each in ("", "true") else each for each in conditions)
        if all(names):
            label = " or ".join(dict.fromkeys(names))
            if len(label) > _LONGEST_CONDITION and label != names[0]:
                label, detail = f"{names[0]}, …", f"{label}\n{detail}"
        else:
            label = detail if len(group) == 1 and _is_worth_showing(detail, target) else ""
        yield Edge(
            name, target, label, fails=fails, detail=detail, is_exception=has_usual and usual not in group
        )


def _is_worth_showing(condition: str, target: str) -> bool:
    # `$finding.rule = "Overfit"` adds nothing to an edge that leads to Repair Overfit.
    literal = condition.partition('= "')[2].removesuffix('"')
    is_obvious = condition == "otherwise" or (bool(literal) and str(target).endswith(f" {literal}"))
    return len(condition) <= _LONGEST_CONDITION and not is_obvious


def _catches(name: str, state: Mapping[str, Any]) -> Iterator[Edge]:
    catchers = state.get("Catch", [])
    rest = next((each.get("Next") for each in catchers if "States.ALL" in each.get("ErrorEquals", ())), None)
    for catcher in catchers:
        errors, target = tuple(catcher.get("ErrorEquals", ())), catcher.get("Next")
        if errors == ("States.DataLimitExceeded",) and target == rest:
            continue  # Spelled out only because States.ALL may not cover it.
        label = "any error" if "States.ALL" in errors else ", ".join(errors)
        yield Edge(name, target, label, errors, bool(_failure(catcher)), f"Catch {', '.join(errors)}")


def _failure(holder: Mapping[str, Any]) -> Any:
    """What a state, a rule or a catcher assigns to the failure variable."""
    assign = holder.get("Assign")
    return failure_in(assign) if isinstance(assign, Mapping) else None


def _name_of(rule: Mapping[str, Any]) -> str:
    comment: str = rule.get("Comment", "")
    return _error_of(rule) or comment if comment in ("", "otherwise") else comment


def _error_of(rule: Mapping[str, Any]) -> str:
    failure = _failure(rule)
    error = failure.get("error") if isinstance(failure, Mapping) else None
    return error if isinstance(error, str) and not error.startswith("{%") else ""
