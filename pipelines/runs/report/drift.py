"""The part of the page that shows each column's distribution, in the reference and in the traffic."""

from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.pictures.markup import Content, Markup, tag
from pipelines.runs.report.parts import badge

_MOST_COLUMNS = 40
_WIDTH, _HEIGHT = 560, 90
_SERIES = {"reference": "var(--soft)", "current": "var(--now)"}


def drift_section(columns: Sequence[Mapping[str, Any]]) -> Content:
    """`columns` are those of the check's `drift.json`. Those that moved most come first."""
    if not columns:
        return None
    ranked = sorted(columns, key=lambda each: (not each["drifted"], -each["distance"]))
    legend = "Grey bars are the reference's share of rows, and blue ones the traffic's."
    hidden = f" {len(ranked) - _MOST_COLUMNS:,} columns that moved less are left out." * (
        len(ranked) > _MOST_COLUMNS
    )
    return tag(
        "section",
        tag("h2", "Drift"),
        tag("p", legend + hidden, class_="quiet"),
        list(map(_card, ranked[:_MOST_COLUMNS])),
    )


def _card(column: Mapping[str, Any]) -> Markup:
    verdict = badge("Drifted", "bad") if column["drifted"] else badge("No drift", "good")
    figures = tag("span", f"distance {column['distance']:.2f}, p {column['p']:.2g}", class_="quiet")
    return tag("div", tag("h3", column["name"], " ", verdict), figures, _bars(column), class_="card")


def _bars(column: Mapping[str, Any]) -> Markup:
    step, top = _WIDTH / len(column["bins"]), max(*column["reference"], *column["current"])
    every, shapes = 1 + len(column["bins"]) // 8, []
    for n, label in enumerate(column["bins"]):
        for side, (series, colour) in enumerate(_SERIES.items()):
            height = _HEIGHT * column[series][n] / top
            place = {"x": f"{step * (n + 0.1 + 0.4 * side):.1f}", "y": f"{_HEIGHT - height:.1f}"}
            title = tag("title", f"{label}: {column[series][n]:.1%} of the {series} rows")
            shapes.append(
                tag("rect", title, **place, width=f"{0.4 * step:.1f}", height=f"{height:.1f}", fill=colour)
            )
        if n % every == every // 2 or (every > 1 and label == "missing"):
            at = {"x": f"{step * (n + 0.5):.1f}", "y": str(_HEIGHT + 14)}
            shapes.append(
                tag("text", label[:10], **at, text_anchor="middle", font_size=11, fill="var(--soft)")
            )
    name = f"The distribution of {column['name']}"
    return tag(
        "svg",
        shapes,
        viewBox=f"-10 0 {_WIDTH + 20} {_HEIGHT + 20}",
        role="img",
        aria_label=name,
        style="width: 100%",
    )
