"""Draws a quality check's metrics over time, with the releases marked."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from pipelines.pictures.markup import Content, Markup, tag
from pipelines.runs.report.chart import Axis, dot, figure, foot, percent, polyline

_MOST_NAMED = 6
_LEGEND = "The red line is the gate. A dashed line marks a release's first period, with the end of its name."


def quality_charts(report: Mapping[str, Any]) -> Iterator[tuple[str, Markup]]:
    """`report` is what the check's job wrote. Gives each metric's name and its chart."""
    for name in dict.fromkeys(gate["name"] for gate in report["gates"]):
        gates = [gate for gate in report["gates"] if gate["name"] == name]
        bounds = [gate[side] for gate in gates for side in ("minimum", "maximum") if gate[side] is not None]
        if points := [each for each in report["points"] if name in each["values"]]:
            yield name, _chart(name, points, bounds)


def _chart(name: str, points: Sequence[Mapping[str, Any]], bounds: list[float]) -> Markup:
    first, last = points[0]["time"], points[-1]["time"]
    margin = max((last - first) / 20, 60)
    across = Axis(first - margin, last + margin)
    up = Axis.around([*(each["values"][name] for each in points), *bounds])

    def x(moment: float) -> float:
        return 100 * across.share(moment)

    def stretch(number: int, release: str, own: list[Mapping[str, Any]]) -> Markup:
        places = [(x(each["time"]), up.y(each["values"][name])) for each in own]
        start, is_right = percent(places[0][0]), places[0][0] > 85
        label = tag(
            "text",
            release[-6:],
            x=start,
            y=-14 + 12 * (number % 2),
            dx=4 - 8 * is_right,
            text_anchor="end" if is_right else "start",
        )
        mark = [tag("title", release), tag("line", x1=start, x2=start, y1=-22, y2="100%")]
        return tag(
            "g",
            tag("g", mark, label if len(stretches) - number <= _MOST_NAMED else None, class_="fired"),
            polyline(places, "loss"),
            (dot("loss", *place) for place in places),
        )

    stretches = [(release, list(own)) for release, own in groupby(points, key=lambda each: each["release"])]
    form = "%b %d" if last - first > 3 * 86_400 else "%b %d %H:%M"
    ticks = dict.fromkeys([first, (first + last) / 2, last] if last - first > 600 else [first])
    values = [each["values"][name] for each in points]
    summary = f"{name} in {len(points)} periods, from {values[0]:.4g} to {values[-1]:.4g}."
    shapes: list[Content] = [
        up.levels(),
        (foot(x(tick), f"{datetime.fromtimestamp(tick, UTC):{form}}") for tick in ticks),
        (tag("line", class_="bound", x2="100%", y1=at, y2=at) for at in map(percent, map(up.y, bounds))),
        (stretch(number, *each) for number, each in enumerate(stretches)),
    ]
    return figure(shapes, f"{summary} {_LEGEND}")
