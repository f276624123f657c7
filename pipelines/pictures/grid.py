"""Gives each state a row and a column.

The main path runs down column 0. What branches off it is cut into chains, each one column further out than
the state that it leaves. General layered layouts bend the main path to shorten the many edges into a
common ending; here those edges become stubs, which name their target and take no room.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import pairwise

from pipelines.pictures.graph import Edge, Graph

_COMMON = 3
"""How many states must give up to the same state for it to count as a common ending."""

Chain = list[str]


@dataclass
class Grid:
    cells: dict[str, tuple[int, int]]
    links: set[tuple[str, str]]
    """Neighbours in a chain, which a straight line joins."""
    stubs: set[Edge]
    main: Chain

    @classmethod
    def of(cls, graph: Graph) -> "Grid":
        main = _main_path(graph)
        stubs = _stubs(graph, main)
        chains, forks = _chains(graph, main, stubs)
        links = {pair for chain in chains for pair in pairwise(chain)}
        return cls(_cells(graph, main, forks), links, stubs, main)


def _main_path(graph: Graph) -> Chain:
    path = _best_path(graph, graph.start, lambda edge: not edge.errors)
    if graph.nodes[path[-1]].succeeds:
        return path
    other = _best_path(graph, graph.start, lambda edge: True)
    return other if graph.nodes[other[-1]].succeeds else path


def _best_path(graph: Graph, start: str, may_take: Callable[[Edge], bool]) -> Chain:
    """The main path: it has no loops and ends in success. Fewer error edges win, then more work."""
    scores: dict[str, tuple[bool, int, int]] = {}
    following: dict[str, str] = {}
    seen, stack = {start}, [start]
    while stack:
        node = graph.nodes[stack[-1]]
        edges = sorted(filter(may_take, node.edges), key=_is_unusual)
        if unseen := next((edge.target for edge in edges if edge.target not in seen), None):
            seen.add(unseen)
            stack.append(unseen)
            continue
        best = None
        for edge in edges:
            if edge.target in scores:  # Any other is still on the stack, and closes a loop.
                ends_well, luck, length = scores[edge.target]
                score = (ends_well, luck - _is_unusual(edge), length + 1)
                if (best is None or score > best) and not node.succeeds:
                    best, following[node.name] = score, edge.target
        scores[stack.pop()] = best or (node.succeeds, 0, 0)
    path = [start]
    while path[-1] in following:
        path.append(following[path[-1]])
    return path


def _is_error_edge(edge: Edge) -> bool:
    return edge.fails or bool(edge.errors)


def _is_unusual(edge: Edge) -> bool:
    return _is_error_edge(edge) or edge.is_exception


def _stubs(graph: Graph, main: Chain) -> set[Edge]:
    given_up = {
        (edge.source, edge.target)
        for edge in graph.edges
        if _is_error_edge(edge) or graph.nodes[edge.target].kind == "Fail"
    }
    counts = Counter(target for _, target in given_up)
    endings = {name: _reach(graph, name) for name, count in counts.items() if count >= _COMMON}
    links = set(pairwise(main))
    return {
        edge
        for edge in graph.edges
        if edge.target in endings
        and (edge.fails or edge.source not in endings[edge.target])
        and (_is_error_edge(edge) or (edge.source, edge.target) not in links)
    }


def _reach(graph: Graph, start: str) -> set[str]:
    seen, stack = {start}, [start]
    while stack:
        news = {edge.target for edge in graph.nodes[stack.pop()].edges} - seen
        seen |= news
        stack.extend(news)
    return seen


def _chains(graph: Graph, main: Chain, stubs: set[Edge]) -> tuple[list[Chain], dict[str, list[Chain]]]:
    """Every chain, and for each state the chains that stand beside it."""
    chains, placed = [main], set(main)
    forks: dict[str, list[Chain]] = defaultdict(list)

    def targets(name: str) -> list[str]:
        return [edge.target for edge in graph.nodes[name].edges if edge not in stubs]

    def grow(head: str, avoid: Collection[str] = ()) -> Chain:
        def may_take(edge: Edge) -> bool:
            is_aside = bool(edge.errors) and len(graph.nodes[edge.source].edges) > 1
            return not (is_aside or edge in stubs or edge.target in placed or edge.target in avoid)

        chains.append(_best_path(graph, head, may_take))
        placed.update(chains[-1])
        return chains[-1]

    for chain in chains:  # The list grows meanwhile.
        for name in chain:
            heads = list(dict.fromkeys(targets(name)))
            for head in heads:
                if head not in placed:
                    # Where siblings meet again, the last of them carries on, so that the others point down.
                    waiting = [each for each in heads if each not in placed and each != head]
                    forks[name].append(grow(head, {target for each in waiting for target in targets(each)}))
        if chain is chains[-1] and (rest := [name for name in graph.nodes if name not in placed]):
            # Only stubs lead to these. They stand just before the state of the main path that they lead to.
            entered = {target for name in rest for target in targets(name)}
            apart = grow(next((name for name in rest if name not in entered), rest[0]))
            onward = _reach(graph, apart[0])
            before = next((one for one, other in pairwise(main) if other in onward), main[-2:][0])
            forks[before].append(apart)
    return chains, forks


def _cells(graph: Graph, main: Chain, forks: dict[str, list[Chain]]) -> dict[str, tuple[int, int]]:
    cells: dict[str, tuple[int, int]] = {}
    free: dict[int, int] = defaultdict(int)
    earliest: dict[str, int] = defaultdict(int)

    def place(chain: Chain, column: int, row: int) -> None:
        for name in chain:
            # A state waits until there is room beside it for what branches off.
            row = max(row, free[column], earliest[name], free[column + 1] if name in forks else 0)
            cells[name], free[column] = (row, column), row + 1
            for edge in graph.nodes[name].edges:
                # A label stands below its state, so its line cannot set off level with it.
                earliest[edge.target] = max(earliest[edge.target], row + bool(edge.label))
            for side in forks.get(name, ()):
                place(side, column + 1, row + 1)

    place(main, 0, 0)
    return cells
