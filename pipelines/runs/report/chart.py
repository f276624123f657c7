"""Draws a job's loss. Places are percentages, so the chart fits any width while its text keeps its size."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from pipelines.pictures.markup import Content, Markup, tag
from pipelines.runs.report.job_output import Curves
from pipelines.runs.report.series import Series, Value

LOG_FROM = 50
"""The ratio of the highest value to the lowest beyond which a linear axis would flatten the curve."""
_LARGEST = 1e300
_FEW = 30

_Place = Callable[[Value], float]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    is_log: bool = False

    @classmethod
    def around(cls, values: list[float]) -> "Axis":
        low, high = max(min(values, default=0), -_LARGEST), min(max(values, default=1), _LARGEST)
        # A loss that is printed with few digits reaches 0, which then lies on the floor.
        least = min((value for value in values if value > 0), default=0)
        if low >= 0 and least and high > LOG_FROM * least:
            return cls(math.log10(least), math.log10(high), is_log=True)
        # A flat loss must look flat, and not have its noise fill the chart.
        least_range = max(abs(high) / 10, 1e-300) if high or low else 2
        margin = max(least_range - (high - low), 0) / 2
        return cls(low - margin, high + margin)

    def share(self, value: float) -> float:
        if self.is_log:
            value = math.log10(value) if value > 0 else self.low
        return min(max((value - self.low) / (self.high - self.low), 0), 1)

    def y(self, value: float) -> float:
        """In percent from the top. What is not finite lies on the top edge."""
        return 92 - 84 * self.share(value) if math.isfinite(value) else 0

    def levels(self) -> Iterator[list[Markup]]:
        return (level(self.y(tick), f"{tick:.4g}") for tick in self.ticks())

    def ticks(self, whole: bool = False) -> list[float]:
        rough = (self.high - self.low) / 5
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        step = max(step, 1) if whole or self.is_log else step
        ticks = [n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        return [10.0**tick for tick in ticks] if self.is_log else ticks


def chart(curves: Curves, finding: str | None) -> Markup:
    """`finding` names the rule that ended the attempt, if one did."""
    named = {"loss": curves.loss, "validation": curves.validation}
    values = [value for series in named.values() for value in series.values]
    counter = next(iter(curves.counters), None) if curves.loss.count else None

    def along(value: Value) -> float:
        place = getattr(value, counter) if counter else value.position
        return float(place or 0)

    ends = [along(value) for value in (curves.loss if curves.loss.count else curves.validation).values]
    across = Axis(min(ends), max(ends)) if min(ends) < max(ends) else Axis(ends[0] - 1, ends[0] + 1)
    finite = [value.value for value in values if math.isfinite(value.value)]
    up = Axis.around(finite)

    def x(value: Value) -> float:
        return 100 * across.share(along(value))

    def y(value: Value) -> float:
        return up.y(value.value)

    summary = _summary(curves)
    levels = {f"{tick:.4g}": up.y(tick) for tick in (up.ticks() if finite else ())}
    shapes: list[Content] = [
        (level(place, text) for text, place in levels.items()),
        (
            foot(100 * across.share(tick), _count(tick))
            for tick in across.ticks(across.high - across.low >= 1)
        ),
        tag("line", class_="floor", x2="100%", y1="100%", y2="100%"),
        (_curve(series, name, x, y) for name, series in reversed(named.items())),
        _finding(curves, finding, x, y) if finding else None,
    ]
    keys = [
        tag("span", curves.label, class_="key loss") if curves.loss.count else None,
        tag("span", "validation loss", class_="key validation") if curves.validation.count else None,
        tag("span", "NaN or infinite", class_="key bad") if len(finite) < len(values) else None,
        tag("span", f"by {counter}" if counter else "in the order printed", up.is_log * ", log scale"),
    ]
    return figure(shapes, summary, keys=keys, room=max(map(len, ["0.00", *levels])) * 7 + 12)


@dataclass(frozen=True)
class ChartLine:
    label: str
    colour: str
    points: list[tuple[float, float]]


def lines_chart(lines: list[ChartLine], caption: str, *, by_decade: bool = False) -> Markup:
    """Several lines on one pair of axes. With `by_decade`, each x is a logarithm to base 10."""
    xs = [x for line in lines for x, _ in line.points]
    across = Axis(math.floor(min(xs)), max(math.ceil(max(xs)), math.floor(min(xs)) + 1))
    up = Axis.around([y for line in lines for _, y in line.points if math.isfinite(y)])

    def draw(line: ChartLine) -> Markup:
        finite = [(100 * across.share(x), up.y(y)) for x, y in line.points if math.isfinite(y)]
        x, y = line.points[-1]
        end = finite[-1] if math.isfinite(y) else (100 * across.share(x), 0)
        return tag(
            "g",
            polyline(finite),
            tag("circle", cx=percent(end[0]), cy=percent(end[1]), r=4),
            style=f"--mood: {line.colour}",
        )

    feet = (
        foot(100 * across.share(tick), f"{10**tick:g}" if by_decade else _count(tick))
        for tick in across.ticks(whole=True)
    )
    keys = [tag("span", line.label, class_="key", style=f"--mood: {line.colour}") for line in lines]
    return figure([up.levels(), feet, map(draw, lines)], caption, keys=keys)


def figure(shapes: Content, caption: str, *, keys: Content = None, room: int = 58) -> Markup:
    """`room` is for the labels on the left, in pixels."""
    plot = tag("svg", shapes, role="img", aria_label=caption)
    return tag(
        "figure",
        keys and tag("div", keys, class_="keys"),
        tag("div", plot, class_="plot", style=f"padding-left: {room}px"),
        tag("figcaption", caption),
    )


def polyline(places: Iterable[tuple[float, float]], name: str | None = None) -> Markup:
    line = tag("polyline", class_=name, points=" ".join(f"{x:.2f},{y:.1f}" for x, y in places))
    return tag("svg", line, viewBox="0 0 100 100", preserveAspectRatio="none")


def _summary(curves: Curves) -> str:
    series = curves.loss if curves.loss.count else curves.validation
    values = series.values
    if series.count == 1:
        return f"One value: {values[0].value:.4g}."
    parts = [f"{series.count:,} values, from {values[0].value:.4g} to {values[-1].value:.4g}"]
    if finite := [each.value for each in values if math.isfinite(each.value)]:
        parts.append(f"lowest {min(finite):.4g}")
    if series.not_finite:
        parts.append(f"{series.not_finite:,} not finite")
    return "; ".join(parts) + "."


def _count(tick: float) -> str:
    size, unit = (1e6, "M") if tick >= 1e6 else (1e3, "k") if tick >= 1e4 else (1, "")
    return f"{tick / size:,.8g}{unit}"


def level(y: float, text: str) -> list[Markup]:
    place = percent(y)
    return [
        tag("line", class_="rule", x2="100%", y1=place, y2=place),
        tag("text", text, x=-8, y=place, dy=4, text_anchor="end"),
    ]


def foot(x: float, text: str) -> Markup:
    return tag("text", text, x=percent(x), y="100%", dy=17, text_anchor="middle")


def _curve(series: Series, name: str, x: _Place, y: _Place) -> Iterator[Markup]:
    for is_finite, group in groupby(series.values, key=lambda value: math.isfinite(value.value)):
        run = list(group)
        if not is_finite:
            # One dot for each hundredth of the width.
            yield from (dot("bad", x(value), 0) for value in {round(x(v)): v for v in reversed(run)}.values())
            continue
        yield polyline(((x(value), y(value)) for value in run), name)
        if len(run) == 1 or series.count <= _FEW:
            yield from (dot(name, x(value), y(value)) for value in run)


def _finding(curves: Curves, name: str, x: _Place, y: _Place) -> Markup | None:
    """A rule that judges the job as a whole fires at no one value, so it is marked at the last."""
    if not (value := curves.fired_at or curves.last):
        return None
    place = percent(x(value))
    anchor, shift = ("start", -6) if x(value) < 30 else ("end", 6) if x(value) > 70 else ("middle", 0)
    return tag(
        "g",
        tag("line", x1=place, x2=place, y1=-9, y2="100%"),
        tag("circle", cx=place, cy=percent(y(value)), r=6),
        tag(
            "text",
            f"{name} fired {'here' if curves.fired_at else 'by here'}",
            x=place,
            y=-14,
            dx=shift,
            text_anchor=anchor,
        ),
        class_="fired",
    )


def dot(name: str, x: float, y: float) -> Markup:
    return tag("circle", class_=name, cx=percent(x), cy=percent(y), r=2.5)


def percent(place: float) -> str:
    return f"{place:.2f}%"
