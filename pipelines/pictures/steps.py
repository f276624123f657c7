"""Reduces a graph of states, and a run's trace through it, to a graph of steps and the trace through that.

A state names its step in its Comment. The others are glue: a Parallel becomes a frame around the steps in its
branches, and the rest becomes the edges between steps.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, pairwise

from pipelines.pictures.graph import Edge, Graph, Node
from pipelines.pictures.grid import Grid
from pipelines.pictures.trace import Trace, Visit

STEP = "Step"
"""The kind of a step's node."""

_START, _END = "\0start", "\0end"
_STATUSES = ("running", "failed", "stopped", "done")
"""A step shows the first of these that any of its states has."""


def has_steps(graph: Graph) -> bool:
    return any(node.step for node in graph.all_nodes())


def steps_of(graph: Graph, trace: Trace, path_only: bool) -> tuple[Graph, Trace]:
    reducer = _Reducer(graph, trace)
    steps = reducer.reduce(graph)
    return _path_alone(steps, reducer.trace) if path_only else steps, reducer.trace


class _Reducer:
    def __init__(self, graph: Graph, trace: Trace) -> None:
        self.trace = Trace()
        self._visits = trace.steps
        self._step_names = {node.step for node in graph.all_nodes()}
        self._used_names: set[str] = set()
        self._statuses: dict[str, set[str]] = defaultdict(set)

    def reduce(self, graph: Graph) -> Graph:
        """Reduces the machine, or one branch. It must hold a step."""
        owners = self._owners(graph)
        taken = self._follow_run(graph, owners)
        nodes = {node.name: node for node in owners.values()}
        for node in nodes.values():
            self._set_status(node)
        ways = _ways(graph, owners)
        main = _main_line(ways, nodes) or list(nodes)[:1]
        for source, target in dict.fromkeys([*pairwise(main), *_side_ways(ways, main), *taken]):
            is_taken = (source, target) in taken
            fails = self._shows(nodes[source], "failed") if is_taken else ways[source, target]
            nodes[source].edges.append(edge := Edge(source, target, fails=fails))
            self.trace.taken[edge] = int(is_taken)
        for node in nodes.values():
            node.succeeds = node.name == main[-1]
        return Graph(main[0], nodes)

    def _owners(self, graph: Graph) -> dict[str, Node]:
        """The step or frame that stands for each state. Other glue has none."""
        owners: dict[str, Node] = {}
        steps: dict[str, Node] = {}
        for name, state in graph.nodes.items():
            if state.step:
                if state.step not in steps:
                    steps[state.step] = Node(self._unique(state.step, set()), STEP)
                owners[name] = steps[state.step]
            elif branches := [self.reduce(branch) for branch in state.branches if has_steps(branch)]:
                inner = [node for branch in branches for node in branch.nodes.values()]
                if len(inner) == 1:
                    owners[name] = replace(inner[0], edges=[])
                else:
                    owners[name] = Node(self._unique(name, self._step_names), state.kind, branches=branches)
        return owners

    def _unique(self, name: str, reserved: set[str]) -> str:
        """A trace and Mermaid know a node by its name alone, whichever branch it is in."""
        names = (name if number == 1 else f"{name} ({number})" for number in count(1))
        unique = next(each for each in names if each not in self._used_names and each not in reserved)
        self._used_names.add(unique)
        return unique

    def _follow_run(self, graph: Graph, owners: dict[str, Node]) -> list[tuple[str, str]]:
        """Gives each step the statuses of its states, and returns the moves from one step to another."""
        nested = {
            inner.name: owners[name].name
            for name, state in graph.nodes.items()
            if state.step
            for branch in state.branches
            for inner in branch.all_nodes()
        }
        moves = []
        step_at: dict[Visit | None, str] = {}
        for visit in self._visits:
            name, before = visit.node.name, step_at.get(visit.after)
            # Glue counts toward the step before it, so that a run that ends in glue still shows where.
            if step := owners[name].name if name in owners else before:
                step_at[visit] = step
                self._statuses[step].add(visit.status)
                if before and before != step:
                    moves.append((before, step))
            # Any other error inside a step's own Parallel or Map counts only if that state fails with it.
            elif name in nested and visit.sealed_failure:
                self._statuses[nested[name]].add(visit.status)
        return moves

    def _set_status(self, node: Node) -> None:
        status = next((each for each in _STATUSES if each in self._statuses[node.name]), None)
        if status:
            self.trace.visits[node.name] = 1
            self.trace.status.pop(node.name, None)
            # A frame is coloured only for what no step in it shows.
            if not node.branches or (status != "done" and not self._shows(node, status)):
                self.trace.status[node.name] = status

    def _shows(self, node: Node, status: str) -> bool:
        inner = (each for branch in node.branches for each in branch.all_nodes())
        return any(self.trace.status.get(each.name) == status for each in (node, *inner))


def _ways(graph: Graph, owners: dict[str, Node]) -> dict[tuple[str, str], bool]:
    """Each pair of steps with at most glue between them, and whether every such way is bound to fail."""

    def exits(state: Node) -> list[tuple[str, bool]]:
        return [(edge.target, edge.fails) for edge in state.edges] + [(_END, False)] * state.succeeds

    ways: dict[tuple[str, str], bool] = {}
    origins = [(owner.name, exits(graph.nodes[name])) for name, owner in owners.items()]
    for source, reached in [(_START, [(graph.start, False)]), *origins]:
        for name, fails in reached:  # The list grows meanwhile.
            if name != _END and name not in owners:
                onward = [(target, fails or also) for target, also in exits(graph.nodes[name])]
                reached.extend(each for each in onward if each not in reached)
            elif (target := _END if name == _END else owners[name].name) != source:
                ways[source, target] = ways.get((source, target), True) and fails
    return ways


def _main_line(ways: dict[tuple[str, str], bool], steps: dict[str, Node]) -> list[str]:
    """The longest way through that does not fail. Any other way between its steps skips some."""
    nodes = {name: Node(name, STEP, succeeds=name == _END) for name in (_START, *steps, _END)}
    for (source, target), fails in ways.items():
        nodes[source].edges.append(Edge(source, target, fails=fails))
    return [name for name in Grid.of(Graph(_START, nodes)).main if name in steps]


def _side_ways(ways: dict[tuple[str, str], bool], main: list[str]) -> Iterator[tuple[str, str]]:
    """The ways to and from a step off the main line. One that fails is kept only if no other leads there."""
    entered = {*main, *(target for (_, target), fails in ways.items() if not fails)}
    for (source, target), fails in ways.items():
        is_aside = source != _START and target != _END and not (source in main and target in main)
        if is_aside and not (fails and target in entered):
            yield source, target


def _path_alone(graph: Graph, trace: Trace) -> Graph:
    def has_run(branch: Graph) -> bool:
        return any(trace.visits[name] for name in branch.nodes)

    ran = [name for name in graph.nodes if trace.visits[name]] or [graph.start]
    entered = {edge.target for edge in graph.edges if trace.taken[edge]}
    nodes = {
        name: replace(
            graph.nodes[name],
            edges=[edge for edge in graph.nodes[name].edges if trace.taken[edge]],
            branches=[_path_alone(branch, trace) for branch in graph.nodes[name].branches if has_run(branch)],
        )
        for name in ran
    }
    return Graph(next((name for name in ran if name not in entered), ran[0]), nodes)
