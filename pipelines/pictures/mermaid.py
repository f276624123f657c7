"""Writes a graph as a Mermaid flowchart, which GitHub and many wikis draw."""

import re
from collections.abc import Iterator

from pipelines.pictures.graph import Graph
from pipelines.pictures.grid import Grid
from pipelines.pictures.layout import times
from pipelines.pictures.trace import Trace
from pipelines.text import printable

_SHAPES = {"Choice": "{{{{{}}}}}", "Succeed": "([{}])", "Fail": "([{}])", "Wait": "({})"}
_STYLES = {
    "done": "fill:#e9f7ef,stroke:#1a7f4b,color:#1c2430",
    "running": "fill:#e5efff,stroke:#1a66d6,stroke-width:3px,color:#1c2430",
    "failed": "fill:#fdecec,stroke:#c22f2f,stroke-width:3px,color:#1c2430",
    "stopped": "fill:#fff3df,stroke:#a85a00,stroke-width:3px,color:#1c2430",
}


def write(graph: Graph, trace: Trace, portrait: bool) -> str:
    ids = {node.name: f"s{index}" for index, node in enumerate(graph.all_nodes())}
    lines = list(_statements(graph, trace, ids))
    for status, look in _STYLES.items():
        if members := [ids[name] for name in ids if trace.status.get(name) == status]:
            lines += [f"classDef {status} {look}", f"class {','.join(members)} {status}"]
    return f"flowchart {'TD' if portrait else 'LR'}\n" + "".join(f"  {line}\n" for line in lines)


def _statements(graph: Graph, trace: Trace, ids: dict[str, str]) -> Iterator[str]:
    grid = Grid.of(graph)
    for name in grid.cells:
        node, text = graph.nodes[name], _quoted(name, times(trace.visits[name]))
        if node.branches:
            yield f"subgraph {ids[name]} [{text}]"
            yield from (f"  {line}" for branch in node.branches for line in _statements(branch, trace, ids))
            yield "end"
        else:
            yield ids[name] + _SHAPES.get(node.kind, "[{}]").format(text)
    for name in grid.cells:
        for index, edge in enumerate(graph.nodes[name].edges):
            arrow = "==>" if trace.taken[edge] else "-.->" if edge.errors else "-->"
            count = times(trace.taken[edge])
            label = f"|{_quoted(edge.label, count)}|" if edge.label or count else ""
            # As in the SVG, a common ending is named where it is needed, not drawn from all over the machine.
            is_stub = edge in grid.stubs and not trace.taken[edge]
            target = f"{ids[name]}_{index}>{_quoted(edge.target)}]" if is_stub else ids[edge.target]
            yield f"{ids[name]} {arrow}{label} {target}"


def _quoted(*words: str) -> str:
    """Mermaid reads HTML, Markdown, formulas and directives inside quotes, but not in its `#n;` entities."""
    text = " ".join(printable(" ".join(words)).split())
    return (
        '"'
        + re.sub(r"[^ A-Za-z0-9?,=\xa0-\U0010ffff]", lambda match: f"#{ord(match[0])};", text or " ")
        + '"'
    )
