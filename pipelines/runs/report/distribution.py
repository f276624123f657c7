"""Draws a column's distribution, in a drift check's reference and in the traffic."""

from collections.abc import Mapping
from typing import Any

from pipelines.pictures.markup import Markup, tag

_WIDTH, _HEIGHT = 560, 90
_SERIES = {"reference": "var(--soft)", "current": "var(--now)"}


def distribution(column: Mapping[str, Any]) -> Markup:
    """`column` is one of the check's `drift.json`."""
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
        if (
            len(column["bins"]) - 1 - n
        ) % every == 0:  # Counted from the last, which is "missing" or "others".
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
