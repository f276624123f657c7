"""The way that a run took through a graph, read from its history."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pipelines.pictures.graph import Edge, Graph, Node, failure_in

Event = Mapping[str, Any]

_ENDINGS = {"ExecutionFailed": "failed", "ExecutionAborted": "stopped", "ExecutionTimedOut": "stopped"}


def details_of(event: Event) -> Event:
    """Each type of event keeps them under a key of its own."""
    return next((value for key, value in event.items() if key.endswith("EventDetails")), {})


@dataclass(eq=False)
class Visit:
    node: Node
    after: "Visit | None" = field(default=None, repr=False)
    by: Edge | None = None
    status: str = "running"
    """Or done, failed or stopped."""
    error: str | None = None
    """What its last call failed with. Empty where the history does not name the error."""
    sealed_failure: bool = False


@dataclass
class Trace:
    visits: Counter[str] = field(default_factory=Counter)
    taken: Counter[Edge] = field(default_factory=Counter)
    status: dict[str, str] = field(default_factory=dict)
    steps: list[Visit] = field(default_factory=list)

    @classmethod
    def of(cls, graph: Graph, events: Iterable[Event]) -> "Trace":
        reader = _HistoryReader(graph)
        for event in sorted(events, key=lambda event: event["id"]):
            reader.read(event)
        trace = cls(steps=reader.visits)
        for visit in reader.visits:
            name = visit.node.name
            trace.visits[name] += 1
            trace.taken.update([visit.by] if visit.by else [])
            # Of a Map's many visits to one state, show the one that needs a look.
            if trace.status.get(name, "done") == "done" or visit.status in ("running", "failed"):
                trace.status[name] = visit.status
        return trace

    def path_alone(self, graph: Graph) -> tuple[Graph, "Trace"]:
        """Only the states that ran, less each Choice that did no more than pick the next one."""
        shown = {
            visit.node.name
            for visit in self.steps
            if visit.node.kind != "Choice" or self.status[visit.node.name] != "done" or not visit.after
        }
        taken: Counter[Edge] = Counter()
        for visit in self.steps:
            first = visit
            while visit.node.name in shown and first.after and first.after.node.name not in shown:
                first = first.after
            if visit.node.name in shown and first.after and (edge := first.by):
                edge = edge if _is_detour(edge, first.after.node) else Edge(edge.source, edge.target)
                taken[replace(edge, target=visit.node.name)] += 1
        last = next((each.node.name for each in reversed(self.steps) if each.node.name in graph.nodes), None)

        def cut(whole: Graph) -> Graph:
            nodes = {
                name: Node(
                    name,
                    node.kind,
                    [edge for edge in taken if edge.source == name],
                    [cut(branch) for branch in node.branches if branch.start in shown],
                    succeeds=node.succeeds or name == last,
                )
                for name, node in whole.nodes.items()
                if name in shown or name == whole.start
            }
            return Graph(whole.start, nodes)

        return cut(graph), replace(self, taken=taken)


class _HistoryReader:
    """Events of parallel branches interleave, so each is tied to its visit by `previousEventId`."""

    def __init__(self, graph: Graph) -> None:
        self.visits: list[Visit] = []
        self._nodes = {node.name: node for node in graph.all_nodes()}
        branches = [branch for node in self._nodes.values() for branch in node.branches]
        self._scopes = {name: scope for scope in (graph, *branches) for name in scope.nodes}
        self._owners: dict[int, Visit] = {}
        self._open: list[Visit] = []
        self._left: list[Visit] = []
        self._last_error = ""
        self._after_fail_state = False
        self._blamed: list[Visit] = []

    def read(self, event: Event) -> None:
        kind = event["type"]
        details = details_of(event)
        visit = self._owners.get(event.get("previousEventId", 0))
        if kind.endswith("StateEntered"):
            visit = self._enter(details["name"], visit)
        elif kind.endswith("StateExited"):
            visit = self._leave(details, visit)
        elif kind in _ENDINGS:
            self._close(self._open, _ENDINGS[kind])
        elif kind in ("ParallelStateFailed", "MapStateFailed"):
            visit = self._fail_around(visit)
        elif visit and kind.endswith(("Failed", "TimedOut")):
            visit.error = self._last_error = details.get("error") or visit.error or ""
        elif visit and visit.status == "running" and kind.endswith(("Scheduled", "Succeeded")):
            visit.error = None
        if visit:
            self._owners[event["id"]] = visit

    def _enter(self, name: str, previous: Visit | None) -> Visit | None:
        if name not in self._nodes:  # The machine has been updated since.
            return None
        visit = Visit(self._nodes[name])
        for before in [previous] if previous and previous in self._left else reversed(self._left):
            if edge := _edge_taken(before, name):
                visit.after, visit.by = before, edge
                self._left.remove(before)
                break
        self.visits.append(visit)
        if visit.node.kind == "Fail":
            visit.status, self._last_error = "failed", visit.node.error
            self._after_fail_state = True
        else:
            self._open.append(visit)
        return visit

    def _leave(self, details: Event, previous: Visit | None) -> Visit | None:
        alike = [each for each in self._open if each.node.name == details["name"]]
        if not alike:
            return None
        visit = previous if previous and previous in alike else alike[0]
        self._open.remove(visit)
        visit.status = "done"
        if visit.node.branches:
            self._after_fail_state = False
        if visit.node.edges:
            self._left.append(visit)
        if (failure := failure_in(details.get("assignedVariables", {}))) is not None:
            visit.sealed_failure = failure != "null"
            self._update_blame(visit)
        return visit

    def _update_blame(self, visit: Visit) -> None:
        """Blames the first state of each branch to set the failure variable, until that is null again.

        A Parallel that only passes on the failure of a branch is not the first.
        """
        scope = {node.name for node in self._scopes[visit.node.name].all_nodes()}
        earlier = [each for each in self._blamed if each.node.name in scope]
        if not visit.sealed_failure:
            for each in earlier:
                each.status = "done"
                self._blamed.remove(each)
        elif not earlier:
            visit.status = "failed"
            self._blamed.append(visit)

    def _fail_around(self, inner: Visit | None) -> Visit | None:
        """The event does not name its Parallel or Map: it is the innermost around what failed."""
        for visit in reversed(self._open):
            names = {node.name for branch in visit.node.branches for node in branch.all_nodes()}
            if visit.node.branches and (inner is None or inner.node.name in names):
                visit.error = self._last_error
                self._close([each for each in self._open if each.node.name in names], "failed")
                return visit
        return inner

    def _close(self, visits: list[Visit], status: str) -> None:
        """Where one state is known to have failed, the others were only cut short."""
        blamed = any(each.error is not None for each in visits) or self._after_fail_state
        for visit in list(visits):
            visit.status = "stopped" if blamed and visit.error is None else status
            self._open.remove(visit)


def _is_detour(edge: Edge, source: Node) -> bool:
    """A catch-all that leads where success does is for errors that are expected, such as "not found"."""
    is_usual = any(each.target == edge.target and not each.errors for each in source.edges)
    return bool(edge.errors) and not (is_usual and "States.ALL" in edge.errors)


def _edge_taken(visit: Visit, target: str) -> Edge | None:
    def likelihood(edge: Edge) -> tuple[bool, ...]:
        return (
            bool(edge.errors) == (visit.error is not None),
            visit.error in edge.errors,
            "States.ALL" in edge.errors or "States.TaskFailed" in edge.errors,
            edge.fails == visit.sealed_failure,
        )

    return max((edge for edge in visit.node.edges if edge.target == target), key=likelihood, default=None)
