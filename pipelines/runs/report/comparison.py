"""The part of the page that compares attempts: all their curves, and each one's result against its rate."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.rules.settings import Settings
from pipelines.runs.differences import kept_index
from pipelines.runs.report.chart import ChartLine, lines_chart
from pipelines.runs.report.job_output import JobOutput

_COLOURS = ("var(--now)", "var(--other)", "var(--warn)", "var(--bad)", "var(--soft)", "var(--ink)")


def comparison(result: Mapping[str, Any], outputs: Sequence[JobOutput]) -> dict[str, Any] | None:
    """Nothing unless at least two attempts printed a loss. Of a graph's steps, only one is drawn."""
    drawn = [(index, output.curves) for index, output in enumerate(outputs) if output.curves.last]
    steps = [each.get("step") for each in result["attempts"]]
    own = steps[kept_index(result) or 0] if steps else None
    drawn = [each for each in drawn if steps[each[0]] == own]
    if len(drawn) < 2:
        return None
    by_validation = all(curves.validation.count for _, curves in drawn)
    measure = "validation loss" if by_validation else "loss"
    kept = kept_index(result) if result["status"] == "SUCCEEDED" else None
    reason = (result.get("kept") or {}).get("reason", "It was the first on which no rule fired.")
    lines, ends = [], []
    for index, curves in drawn:
        series = curves.validation if by_validation or not curves.loss.count else curves.loss
        points = [(float(each.position), each.value) for each in series.values]
        settings = Settings({k: str(v) for k, v in result["attempts"][index]["hyperparameters"].items()})
        rate = settings.number(settings.learning_rate_name())
        label = f"{index + 1}{f': rate {rate:g}' if rate else ''}{', kept' if index == kept else ''}"
        colour = "var(--good)" if index == kept else _COLOURS[index % len(_COLOURS)]
        lines.append(ChartLine(label, colour, points))
        if rate and rate > 0:
            ends.append(ChartLine(label, colour, [(math.log10(rate), points[-1][1])]))
    against_rate = f"The last {measure} against the learning rate. A dot on the top edge was not finite."
    has_rates = len({end.points[0][0] for end in ends}) > 1
    charts = [lines_chart(lines, f"The {measure} of every attempt, in the order printed.")]
    charts += [lines_chart(ends, against_rate, by_decade=True)] if has_rates else []
    return {"why_kept": None if kept is None else f"Attempt {kept + 1} was kept. {reason}", "charts": charts}
