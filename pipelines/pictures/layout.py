"""Turns a grid and its routes into pixels.

A state is a box with a list below it: its stubs, and the label of each edge, which then starts there.
"""

from dataclasses import dataclass, field
from itertools import accumulate

from pipelines.pictures.graph import Edge, Graph, Node
from pipelines.pictures.grid import Grid
from pipelines.pictures.markup import shortened, text_width
from pipelines.pictures.routes import ACROSS, ALONG, Router, Wire, WirePath, assign_lanes
from pipelines.pictures.trace import Trace

Point = tuple[float, float]

HEIGHT = 30
PORT = (17, HEIGHT / 2)
"""The middle of a box's icon. Lines aim at it."""
NAME_X, NAME_SIZE = 32, 13
LABEL_X, LABEL_SIZE = 44, 11
ARROW_ROOM = 24
_LINE, _LANE, _PADDING = 16, 10, 14
_CHANNEL = {ALONG: 18, ACROSS: 34}


@dataclass
class Label:
    edge: Edge
    text: str
    role: str
    """A `stub` names its target. A `tail` has its line go on from it. A `caption` stands by a straight line."""
    is_bold: bool
    y: float = 0

    @property
    def target(self) -> str:
        return shortened(self.edge.target, 30)

    @property
    def end(self) -> float:
        """Where the text ends."""
        width = text_width(self.text, LABEL_SIZE) * (1.09 if self.is_bold else 1)
        return LABEL_X + (width or -6)

    @property
    def right(self) -> float:
        return self.end + (ARROW_ROOM + text_width(self.target, LABEL_SIZE) if self.role == "stub" else 8)


@dataclass
class Box:
    node: Node
    name: str
    count: str
    labels: list[Label]
    width: float
    height: float = HEIGHT
    inner: list[tuple[Point, "Diagram"]] = field(default_factory=list)
    x: float = 0
    y: float = 0

    @property
    def extent(self) -> Point:
        """With its labels."""
        below = self.labels[-1].y + _LINE / 2 - 3 if self.labels else self.height
        return max([self.width, *(label.right for label in self.labels)]), below


class Diagram:
    """Boxes and lines, within `size` from the origin."""

    def __init__(self, graph: Graph, trace: Trace, portrait: bool) -> None:
        self._portrait = portrait
        self._grid = grid = Grid.of(graph)
        self.boxes = {name: self._box(graph.nodes[name], trace) for name in grid.cells}
        wires = {edge: self._wire(edge) for edge in graph.edges if edge not in grid.stubs}
        router = Router(grid.cells, {name for name, box in self.boxes.items() if box.labels}, portrait)
        distinct = list(dict.fromkeys(wires.values()))
        router.add(wire for wire in distinct if (wire.source, wire.target) in grid.links)
        router.add(wire for wire in distinct if wire not in router.routes)
        self._lanes = assign_lanes(router.routes)
        if portrait:
            self._even_out_widths()
        self._starts = [self._measure(axis) for axis in (ALONG, ACROSS)]
        self.size = self._turned((self._starts[ALONG][-1], self._starts[ACROSS][-1]))
        for name, (row, column) in grid.cells.items():
            corner = (self._starts[ALONG][2 * row + 1], self._starts[ACROSS][2 * column + 1])
            self.boxes[name].x, self.boxes[name].y = self._turned(corner)
        self.lines = {edge: self._line(edge, wire, router.routes[wire]) for edge, wire in wires.items()}
        self.main = grid.main

    def _box(self, node: Node, trace: Trace) -> Box:
        name, count = shortened(node.name, 44), times(trace.visits[node.name])
        width = NAME_X + text_width(f"{name}  {count}".strip(), NAME_SIZE) + 12
        box = Box(node, name, count, self._labels(node, trace), round(width))
        x, y = _PADDING, HEIGHT + _PADDING
        for branch in node.branches:
            inner = Diagram(branch, trace, self._portrait)
            box.inner.append(((x, y), inner))
            right, bottom = round(x + inner.size[0] + _PADDING), round(y + inner.size[1] + _PADDING)
            box.width, box.height = max(box.width, right), max(box.height, bottom)
            x, y = (right + _PADDING, y) if self._portrait else (x, bottom + _PADDING)
        for index, label in enumerate(box.labels):
            label.y = box.height + 11 + index * _LINE
        return box

    def _labels(self, node: Node, trace: Trace) -> list[Label]:
        labels, drawn = [], [edge for edge in node.edges if edge not in self._grid.stubs]
        for edge in node.edges:
            is_only_way = drawn == [edge] and not edge.errors
            is_straight = is_only_way or (edge.source, edge.target) in self._grid.links
            role = "stub" if edge not in drawn else "caption" if is_straight else "tail"
            if edge.label or role == "stub":
                count = times(trace.taken[edge]) if edge.errors else ""
                text = f"{shortened(edge.label, 48)} {count}".strip()
                if role == "caption" and not self._portrait:
                    text += " →"  # Its line leaves the box on the right, and does not pass it.
                labels.append(Label(edge, text, role, is_bold=trace.taken[edge] > 0))
        return sorted(labels, key=lambda label: ("stub", "tail", "caption").index(label.role))

    def _wire(self, edge: Edge) -> Wire:
        roles = (label.role for label in self.boxes[edge.source].labels if label.edge == edge)
        return Wire(edge.source, edge.target, next(roles, ""))

    def _even_out_widths(self) -> None:
        columns: dict[int, list[Box]] = {}
        for name, (_, column) in self._grid.cells.items():
            if not self.boxes[name].inner:
                columns.setdefault(column, []).append(self.boxes[name])
        for boxes in columns.values():
            width = max(box.width for box in boxes)
            for box in boxes:
                box.width = width

    def _measure(self, axis: int) -> list[float]:
        """Where each channel and each row, or column, starts, and last where the picture ends."""
        sizes = [0.0] * (2 * max(cell[axis] for cell in self._grid.cells.values()) + 3)
        for name, cell in self._grid.cells.items():
            index = 2 * cell[axis] + 1
            sizes[index] = max(sizes[index], round(self._turned(self.boxes[name].extent)[axis]))
        for index in range(0, len(sizes), 2):
            lanes = self._lanes.get((axis, index), 0)
            if index in (0, len(sizes) - 1):
                sizes[index] = lanes and 16 + lanes * _LANE
            else:
                sizes[index] = max(
                    _CHANNEL[axis if self._portrait else 1 - axis], lanes and 26 + lanes * _LANE
                )
        return [0, *accumulate(sizes)]

    def _line(self, edge: Edge, wire: Wire, route: WirePath) -> list[Point]:
        port = self._turned(PORT)
        places = [[self._starts[axis][spot[axis]] + port[axis] for axis in (0, 1)] for spot in route.spots]
        for index, lane in route.lanes.items():
            one, other = route.spots[index : index + 2]
            axis = ALONG if one[ALONG] == other[ALONG] else ACROSS
            start, end = self._starts[axis][one[axis] : one[axis] + 2]
            spread = (self._lanes[axis, one[axis]] - 1) * _LANE
            last = len(self._starts[axis]) - 2
            first = start + 2 if one[axis] == 0 else end - 2 - spread if one[axis] == last else None
            place = ((start + end - spread) // 2 - 2 if first is None else first) + lane * _LANE
            places[index][axis] = places[index + 1][axis] = place
        points = [self._turned((along, across)) for along, across in places]
        source = self.boxes[edge.source]
        if wire.label == "tail":
            label = next(each for each in source.labels if each.edge == edge)
            y = source.y + label.y
            points[:2] = [(source.x + label.end + 4, y), (points[1][0], y)]
        else:
            points[0] = _on_border(source, points[0], points[1])
        points[-1] = _on_border(self.boxes[edge.target], points[-1], points[-2])
        return points

    def _turned(self, pair: Point) -> Point:
        """From x and y to along and across, and back."""
        return (pair[1], pair[0]) if self._portrait else pair


def times(count: int) -> str:
    return f"\N{MULTIPLICATION SIGN}{count:,}" if count > 1 else ""


def _on_border(box: Box, port: Point, toward: Point) -> Point:
    if port[0] == toward[0]:
        return port[0], box.y + (box.height if toward[1] > port[1] else 0)
    return box.x + (box.width if toward[0] > port[0] else 0), port[1]
