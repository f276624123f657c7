"""Orders a graph as parts in series and in parallel, which is all that the Amazon States Language has."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from pipelines.errors import InvalidTemplate
from pipelines.specs.jobs.references import Node, needs

Series = list["Node | tuple[Series, ...]"]
"""A tuple holds branches that run side by side."""

_Before = Mapping[Node, set[Node]]


def with_all_needs(goals: Iterable[Node]) -> list[Node]:
    """The goals and all that they depend on, each after what it needs."""
    graph: dict[Node, list[Node]] = {}
    pending = list(goals)
    for step in pending:
        if step not in graph:
            graph[step] = needs(step)
            pending += graph[step]
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = " → ".join(step.name for step in reversed(error.args[1]))
        raise InvalidTemplate(f"These steps wait for each other, in a cycle: {cycle}.") from None


def in_order(steps: Sequence[Node]) -> Series:
    before: dict[Node, set[Node]] = {}
    for step in with_all_needs(steps):
        before[step] = {earlier for need in needs(step) for earlier in (need, *before[need])}
    return _series([step for step in before if step in steps], before)


def _series(steps: list[Node], before: _Before) -> Series:
    if len(steps) <= 1:
        return [*steps]
    if len(groups := _unconnected(steps, before)) > 1:
        return [tuple(_series(group, before) for group in groups)]
    # Where no cut has all that is after it wait for all that is before it anyway, some steps wait at a barrier.
    cuts = (n for n in range(1, len(steps)) if all(before[later] >= {*steps[:n]} for later in steps[n:]))
    cut = next(cuts, None)
    first = steps[:cut] if cut else [step for step in steps if before[step].isdisjoint(steps)]
    return [*_series(first, before), *_series([step for step in steps if step not in first], before)]


def _unconnected(steps: list[Node], before: _Before) -> list[list[Node]]:
    groups: list[set[Node]] = []
    for step in steps:
        joined = [group for group in groups if group & before[step]]
        groups = [*(group for group in groups if group not in joined), {step}.union(*joined)]
    ordered = [[step for step in steps if step in group] for group in groups]
    return sorted(ordered, key=lambda group: steps.index(group[0]))
