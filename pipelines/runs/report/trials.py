"""The report's part on a search: the objective by trial and against each hyperparameter, and a table."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.pictures.markup import Content, Markup, tag
from pipelines.rules.settings import as_number
from pipelines.runs import trials as search
from pipelines.runs.report.chart import LOG_FROM, figure, foot, level

_Point = tuple[Mapping[str, Any], str]
"""A trial, and its place along the bottom of a plot."""


def search_of(result: Mapping[str, Any]) -> dict[str, Any] | None:
    if not (tuning := result.get("tuning")):
        return None
    trials, objective, winner = search.in_order(result), tuning["objective"], search.winner(result)
    axes = {"trial": [(each, str(search.number(each))) for each in trials]} | {
        name: [(each, each["hyperparameters"][name]) for each in trials if name in each["hyperparameters"]]
        for name in search.searched(trials)
    }
    is_scored = any(objective in each["metrics"] for each in trials)
    plots = [_plot(name, points, objective, winner) for name, points in axes.items() if is_scored]
    heading, *rows = search.table(result)
    return {
        "headline": search.headline(tuning),
        "plots": plots,
        "heading": heading,
        "rows": [
            (row, _mood(each, winner), each.get("detail", "")) for each, row in zip(trials, rows, strict=True)
        ],
    }


def _mood(trial: Mapping[str, Any], winner: str | None) -> str:
    return "good" if trial["job_name"] == winner else "loss" if trial["outcome"] == "Completed" else "bad"


def _plot(name: str, points: Sequence[_Point], objective: str, winner: str | None) -> Markup:
    across, feet, is_log = _axis([text for _, text in points], may_be_log=name != "trial")
    scores = [trial["metrics"].get(objective) for trial, _ in points]
    heights, levels, _ = _axis([str(each) for each in scores if each is not None], may_be_log=True)
    up = iter(heights)
    dots = [
        tag(
            "circle",
            tag("title", f"Trial {search.number(trial)}: {trial['outcome']}"),
            class_=_mood(trial, winner),
            cx=f"{5 + 90 * share:.1f}%",
            cy="100%" if score is None else f"{88 - 82 * next(up):.1f}%",
            r=5.5 if trial["job_name"] == winner else 3.5,
        )
        for (trial, _), share, score in zip(points, across, scores, strict=True)
    ]
    shapes: list[Content] = [
        (level(88 - 82 * share, text) for text, share in levels.items()),
        (foot(5 + 90 * share, text[:14]) for text, share in feet.items()),
        tag("line", class_="floor", x2="100%", y1="100%", y2="100%"),
        dots,
    ]
    return figure(shapes, f"{objective} by {name}" + ", on a log scale" * is_log)


def _axis(texts: Sequence[str], *, may_be_log: bool) -> tuple[list[float], dict[str, float], bool]:
    """Each value's share of the axis, the labels with theirs, and whether the scale is logarithmic."""
    numbers = [number for text in texts if (number := as_number(text)) is not None]
    if len(numbers) < len(texts) or len(set(numbers)) < 2:
        choices = sorted(set(texts))
        shares = {text: (n + 0.5) / len(choices) for n, text in enumerate(choices)}
        return (
            [shares[text] for text in texts],
            {search.short(text): at for text, at in shares.items()},
            False,
        )
    is_log = may_be_log and 0 < min(numbers) * LOG_FROM < max(numbers)
    places = [
        math.log(each) if is_log else each / 2 for each in numbers
    ]  # Halves, so that no span overflows.
    low, span = min(places), max(places) - min(places)
    labels = {f"{min(numbers):.4g}": 0.0, f"{max(numbers):.4g}": 1.0}
    return [(each - low) / span if span else 0.5 for each in places], labels, is_log
