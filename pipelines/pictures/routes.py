"""Finds each edge a way between the states, in straight lines and right angles.

Coordinates are doubled: odd ones are rows and columns, even ones the channels between them. A channel has
as many lanes as it needs. Lines overlap only where they all leave, or all enter, the same state.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

Spot = tuple[int, int]
"""Along the flow, and across it."""

ALONG, ACROSS = 0, 1
_BEND, _CROSSING, _SHARED, _MISREAD, _OVERLAP = 2, 6, 0.3, 100, 1000
_MAIN_PATH = 1


@dataclass(frozen=True)
class Wire:
    source: str
    target: str
    label: str = ""
    """A `tail` starts at its label, so it sets off to the right of the page. A `caption` must pass its own."""


@dataclass
class WirePath:
    spots: list[Spot]
    lanes: dict[int, int] = field(default_factory=dict)
    """For each leg that runs in a channel, by its index."""


class Router:
    """`labelled` are the states with labels below them, which in landscape leave no room for a line there."""

    def __init__(self, cells: Mapping[str, Spot], labelled: set[str], portrait: bool) -> None:
        self._spots = {name: (2 * row + 1, 2 * column + 1) for name, (row, column) in cells.items()}
        self._states = set(self._spots.values())
        self._width = max(across for _, across in self._states) + 1
        self._portrait = portrait
        self._captioned: set[str] = set()
        self._blocked = {(a, b + 1) for a, b in map(self._spots.__getitem__, labelled) if not portrait}
        self._used: dict[tuple[Spot, int], list[tuple[Wire, int, bool]]] = defaultdict(list)
        self.routes: dict[Wire, WirePath] = {}

    def add(self, wires: Iterable[Wire]) -> None:
        """Short ones first, as they have the fewest good ways."""
        for wire in sorted(
            wires, key=lambda each: math.dist(self._spots[each.source], self._spots[each.target])
        ):
            ways = (way for way in self._ways(wire) if self._may_take(wire, way))
            spots = min(ways, key=lambda way: self._cost(wire, way))
            self.routes[wire] = WirePath(spots)
            if wire.label == "caption" and self._portrait:
                self._captioned.add(wire.source)
            for spot, axis, sign, is_low in self._steps(wire, spots):
                self._used[spot, axis].append((wire, sign, is_low))

    def _ways(self, wire: Wire) -> Iterator[list[Spot]]:
        """Out by the side or the end, along one line, and in by the side or the start."""
        start, end = self._spots[wire.source], self._spots[wire.target]
        for line in range(self._width + 1):
            for out in (start[0], start[0] + 1):
                for into in (end[0], end[0] - 1):
                    corners = [(out, start[1]), (out, line), (into, line), (into, end[1])]
                    if way := _simplified([start, *corners, end]):
                        yield way

    def _may_take(self, wire: Wire, way: list[Spot]) -> bool:
        first, last = _heading(way[0], way[1]), _heading(way[-2], way[-1])
        if (ALONG, -1) in (first, last):
            return False
        for spot, heading in ((way[0], first), (way[-1], (last[0], -last[1]))):
            if heading == (ACROSS, 1) and (spot[0], spot[1] + 1) in self._blocked:
                return False
        if wire.label == "caption" and first != (ALONG, 1):
            return False
        if wire.label == "tail":
            sets_off = first == (ACROSS, 1) if self._portrait else way[1] == (way[0][0] + 1, way[0][1])
            if not sets_off or len(way) == 2:
                return False
        return self._states.isdisjoint(spot for spot, *_ in self._steps(wire, way))

    def _cost(self, wire: Wire, way: list[Spot]) -> float:
        cost: float = _BEND * len(way)
        if wire.source in self._captioned and not wire.label and way[0][ACROSS] == way[1][ACROSS]:
            cost += _MISREAD * (len(way) > 2)  # It would pass another edge's label, and seem to own it.
        for spot, axis, sign, is_low in self._steps(wire, way):
            beside = [each for each in self._used.get((spot, axis), ()) if each[2] == is_low]
            if is_low:  # Each label of a state has a height of its own.
                beside = [each for each in beside if each[0].source != wire.source]
            shared = all(each[1] == sign for each in beside) and _may_share([wire, *(w for w, *_ in beside)])
            cost += _SHARED if beside and shared else 1
            # A row or a column has one lane. A channel's lanes mostly keep apart what meets in it end to end.
            if not shared and spot[1 - axis] % 2:
                cost += _OVERLAP if axis == ACROSS or spot[ALONG] % 2 else _CROSSING
            if any(not _may_share([wire, other]) for other, *_ in self._used.get((spot, 1 - axis), ())):
                cost += _CROSSING * (0.5 if spot in way else 3 if spot[ACROSS] == _MAIN_PATH else 1)
        return cost

    def _steps(self, wire: Wire, way: list[Spot]) -> Iterator[tuple[Spot, int, int, bool]]:
        """Each spot between the ends, its leg's axis and sign, and whether that runs at a label's height."""
        for index, (one, other) in enumerate(pairwise(way)):
            axis, sign = _heading(one, other)
            is_low = index == 0 and wire.label == "tail"
            stop = other[axis] + (0 if index == len(way) - 2 else sign)
            for place in range(one[axis] + (0 if index else sign), stop, sign):
                yield ((place, one[1]) if axis == ALONG else (one[0], place)), axis, sign, is_low


@dataclass
class _Bundle:
    """Legs that share a lane."""

    legs: list[tuple[Wire, int]]
    low: int
    high: int
    pull: int
    """Negative if it is tied mostly to the near side of its channel, and positive for the far side."""
    ties: set[tuple[int, bool]]
    """Where along the channel it is tied, and whether to the far side."""
    lane: int = 0

    def must_precede(self, other: "_Bundle") -> bool:
        """Whether this bundle needs the earlier lane, to keep the two bundles' side legs from overlapping."""
        return any(not is_far and (place, True) in other.ties for place, is_far in self.ties)

    def meets(self, other: "_Bundle") -> bool:
        return self.low <= other.high and other.low <= self.high


def assign_lanes(routes: Mapping[Wire, WirePath]) -> dict[tuple[int, int], int]:
    """Fill in each route's lanes. Gives the number of lanes, by the axis and coordinate of each channel."""
    channels: dict[tuple[int, int], list[_Bundle]] = defaultdict(list)
    for wire, route in routes.items():
        spots = route.spots
        for index, (one, other) in enumerate(pairwise(spots)):
            axis = _heading(one, other)[0]
            if (channel := one[1 - axis]) % 2 == 0:
                ends = ((one, spots[index - 1]), (other, spots[index + 2]))
                pull = sum((1 + end[axis] % 2) * (1 if tie[1 - axis] > channel else -1) for end, tie in ends)
                low, high = sorted((one[axis], other[axis]))
                ties = {(end[axis], tie[1 - axis] > channel) for end, tie in ends}
                _bundle(channels[1 - axis, channel], _Bundle([(wire, index)], low, high, pull, ties))
    for bundles in channels.values():
        # Short loops go inside long ones.
        bundles.sort(key=lambda each: (each.pull, (each.high - each.low) * (-1 if each.pull > 0 else 1)))
        for count, bundle in enumerate(list(bundles)):
            place = next((n for n in range(count) if bundle.must_precede(bundles[n])), count)
            bundles.insert(place, bundles.pop(count))
        for count, bundle in enumerate(bundles):
            bundle.lane = max((each.lane + 1 for each in bundles[:count] if each.meets(bundle)), default=0)
            for wire, index in bundle.legs:
                routes[wire].lanes[index] = bundle.lane
    return {channel: 1 + max(each.lane for each in bundles) for channel, bundles in channels.items()}


def _bundle(bundles: list[_Bundle], new: _Bundle) -> None:
    for old in bundles:
        if old.meets(new) and _may_share([wire for wire, _ in old.legs + new.legs]):
            old.legs += new.legs
            old.ties |= new.ties
            old.low, old.high = min(old.low, new.low), max(old.high, new.high)
            return
    bundles.append(new)


def _may_share(wires: list[Wire]) -> bool:
    """Lines from two labels to two states must stay apart, or nobody could tell which goes where."""
    is_fork = len({wire.source for wire in wires}) == 1 and all(wire.label != "tail" for wire in wires)
    return is_fork or len({wire.target for wire in wires}) == 1


def _heading(one: Spot, other: Spot) -> tuple[int, int]:
    axis = ALONG if one[ALONG] != other[ALONG] else ACROSS
    return axis, 1 if other[axis] > one[axis] else -1


def _simplified(spots: list[Spot]) -> list[Spot] | None:
    """Only the ends and the corners, or None if the way doubles back on itself or goes nowhere."""
    way = spots[:1]
    for spot in spots[1:]:
        if spot == way[-1]:
            continue
        if len(way) > 1 and (before := _heading(*way[-2:]))[0] == _heading(way[-1], spot)[0]:
            if before != _heading(way[-1], spot):
                return None
            way.pop()
        way.append(spot)
    return way if len(way) > 1 else None
