"""Draws a graph as SVG. It holds no script, link or id, so any number of them can stand in one page."""

import math
from itertools import pairwise
from pathlib import Path

from pipelines.pictures.graph import Edge, Graph
from pipelines.pictures.layout import ARROW_ROOM, HEIGHT, LABEL_X, NAME_X, PORT, Box, Diagram, Label, Point
from pipelines.pictures.markup import Markup, number, shortened, style, tag
from pipelines.pictures.trace import Trace

_MARGIN, _RADIUS, _HEAD = 20, 7, 6
_ICONS = {
    "Task": "M-3.5-4.5 4.5 0-3.5 4.5Z",
    "Choice": "M0-5.5 5.5 0 0 5.5-5.5 0Z",
    "Wait": "M0-5.5a5.5 5.5 0 1 0 .01 0ZM0-3V0L2 1.5",
    "Pass": "M0-2.5a2.5 2.5 0 1 0 .01 0Z",
    "Parallel": "M-4-5V5M0-5V5M4-5V5",
    "Map": "M-5-2h7v7h-7ZM-2-5h7v7",
    "Succeed": "M-5 0-1.5 3.5 5-4",
    "Fail": "M-4-4 4 4M4-4-4 4",
}
_STATUS_ICONS = {"failed": _ICONS["Fail"], "stopped": "M-4-4h8v8h-8Z"}
_STATUS_WORDS = {"done": "ran", "running": "running now", "failed": "failed here", "stopped": "stopped here"}


def draw(graph: Graph, trace: Trace, portrait: bool) -> Markup:
    layout = Diagram(graph, trace, portrait)
    width, height = (math.ceil(each) + 2 * _MARGIN for each in layout.size)
    return tag(
        "svg",
        style(Path(__file__).with_name("graph.css")),
        tag("rect", class_="paper", width=width, height=height, rx=8),
        _scene(layout, trace, (_MARGIN, _MARGIN)),
        xmlns="http://www.w3.org/2000/svg",
        class_="pipelines-graph traced" if trace.visits else "pipelines-graph",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        role="img",
        aria_label=shortened(f"A state machine. Its main path: {', '.join(layout.main)}", 1000),
    )


def _scene(layout: Diagram, trace: Trace, corner: Point) -> Markup:
    main = set(pairwise(layout.main))

    def is_main(edge: Edge) -> bool:
        return (edge.source, edge.target) in main and not edge.errors

    # Where lines overlap, the one that matters most goes on top.
    order = sorted(layout.lines, key=lambda edge: (trace.taken[edge] > 0, not edge.errors, is_main(edge)))
    lines = (
        tag(
            "g",
            _tooltip(edge, trace),
            _arrow(layout.lines[edge]),
            class_=_edge_class("edge main" if is_main(edge) else "edge", edge, trace),
        )
        for edge in order
    )
    on_main = set(layout.main)
    boxes = (_state(box, trace, name in on_main) for name, box in layout.boxes.items())
    return tag("g", lines, boxes, transform=_moved(corner))


def _state(box: Box, trace: Trace, is_main: bool) -> Markup:
    node, status = box.node, trace.status.get(box.node.name, "")
    kind = node.kind if node.kind in _ICONS else "Task"
    is_round = kind in ("Choice", "Succeed", "Fail")
    face = tag(
        "g",
        tag(
            "title",
            f"{node.name} ({node.kind})",
            status and f": {_STATUS_WORDS[status]} {box.count}".rstrip(),
        ),
        tag("rect", width=box.width, height=box.height, rx=HEIGHT / 2 if is_round else 6),
        tag("path", class_="icon", d=_STATUS_ICONS.get(status, _ICONS[kind]), transform=_moved(PORT)),
        tag("text", box.name, x=NAME_X, y=PORT[1] + 4.5),
        box.count and tag("text", box.count, class_="count", x=box.width - 10, y=PORT[1] + 4),
        class_=" ".join(filter(None, ["state", kind.lower(), "main" * is_main, status])),
    )
    labels = sorted(box.labels, key=lambda label: trace.taken[label.edge] > 0)
    return tag(
        "g",
        (_label(label, box, trace) for label in labels),
        face,
        (_branch(inner, trace, corner) for corner, inner in box.inner),
        Markup("\n"),
        transform=_moved((box.x, box.y)),
    )


def _branch(layout: Diagram, trace: Trace, corner: Point) -> list[Markup]:
    (x, y), (width, height) = corner, layout.size
    frame = tag("rect", class_="branch", x=x - 8, y=y - 8, width=width + 16, height=height + 16, rx=5)
    return [frame, _scene(layout, trace, corner)]


def _label(label: Label, box: Box, trace: Trace) -> Markup:
    stem, y = LABEL_X - 12, label.y
    parts = [_tooltip(label.edge, trace)]
    if label.role != "caption":
        parts.append(tag("path", d=_rounded([(stem, box.height), (stem, y), (LABEL_X - 4, y)])))
    if label.text:
        parts.append(tag("text", label.text, x=stem - 4 if label.role == "caption" else LABEL_X, y=y + 3.5))
    if label.role == "stub":
        parts += _arrow([(label.end + 2, y), (label.end + ARROW_ROOM - 5, y)])
        parts.append(tag("text", label.target, class_="target", x=label.end + ARROW_ROOM, y=y + 3.5))
    return tag("g", parts, class_=_edge_class(f"edge {label.role}", label.edge, trace))


def _edge_class(base: str, edge: Edge, trace: Trace) -> str:
    is_named = bool(edge.errors) and "States.ALL" not in edge.errors
    flags = {
        "catch": bool(edge.errors),
        "named": is_named,
        "fails": edge.fails,
        "taken": trace.taken[edge] > 0,
    }
    return " ".join([base, *(name for name, holds in flags.items() if holds)])


def _tooltip(edge: Edge, trace: Trace) -> Markup:
    count = trace.taken[edge]
    taken = count and f"Taken {'once' if count == 1 else f'{count:,} times'}"
    lines = [f"{edge.source} → {edge.target}", shortened(edge.detail, 400), taken or ""]
    return tag("title", "\n".join(filter(None, lines)))


def _arrow(points: list[Point]) -> list[Markup]:
    tip, base = points[-1], _toward(points[-1], points[-2], _HEAD)
    dx, dy = (tip[1] - base[1]) * 0.55, (tip[0] - base[0]) * 0.55
    head = [tip, (base[0] + dx, base[1] + dy), (base[0] - dx, base[1] - dy)]
    return [tag("path", d=_rounded([*points[:-1], base])), tag("polygon", points=" ".join(map(_pair, head)))]


def _rounded(points: list[Point]) -> str:
    path = f"M{_pair(points[0])}"
    for before, corner, after in zip(points, points[1:], points[2:], strict=False):
        radius = min(_RADIUS, math.dist(before, corner) / 2, math.dist(corner, after) / 2)
        path += f"L{_pair(_toward(corner, before, radius))}Q{_pair(corner)} {_pair(_toward(corner, after, radius))}"
    return f"{path}L{_pair(points[-1])}"


def _toward(start: Point, end: Point, distance: float) -> Point:
    share = distance / (math.dist(start, end) or 1)
    return start[0] + (end[0] - start[0]) * share, start[1] + (end[1] - start[1]) * share


def _pair(point: Point) -> str:
    return f"{number(point[0])},{number(point[1])}"


def _moved(point: Point) -> str:
    return f"translate({_pair(point)})"
