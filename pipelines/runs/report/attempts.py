"""The part of the page on each attempt: what it was given, what it printed, and what was changed after it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pipelines.pictures.markup import Content, Markup, shortened, tag
from pipelines.rules.repairs.results import COMPLETED, FELL_BEHIND
from pipelines.runs.report.chart import chart
from pipelines.runs.report.job_output import JobOutput
from pipelines.runs.report.parts import as_text, badge, duration, facts, spot_savings

Attempt = Mapping[str, Any]

_MOODS = {"Completed": "good", "InProgress": "now", "Failed": "bad", "NotStarted": "bad"}
_LONGEST_VALUE = 300


def attempt_cards(
    attempts: Sequence[Attempt], outputs: Sequence[JobOutput], rules: set[str]
) -> Iterator[Markup]:
    """`rules` are the names of the run's rules, which tell a finding from the other outcomes."""
    for index, (attempt, output) in enumerate(zip(attempts, outputs, strict=True)):
        outcome, is_last = attempt["outcome"], index == len(attempts) - 1
        before = attempts[index - 1] if index else attempt
        yield tag(
            "article",
            tag(
                "header",
                tag("h3", f"Attempt {index + 1}"),
                badge("Running" if outcome == "InProgress" else outcome, _MOODS.get(outcome, "warn")),
                tag("code", attempt["job_name"]),
            ),
            tag("p", attempt["detail"], class_="detail") if attempt.get("detail") else None,
            _loss(output, outcome if outcome in rules else None),
            _facts(attempt, before),
            _logs(output, is_open=is_last and outcome != "Completed"),
            class_="card",
        )
        if repair := attempt.get("repair"):
            change = tag("strong", repair.replace(" -> ", " → "))
            why = " to compare rates" if outcome in (COMPLETED, FELL_BEHIND) else f" because of {outcome}"
            yield tag("p", change, tag("span", why), class_="repair")


def _loss(output: JobOutput, finding: str | None) -> Content:
    if output.curves.last:
        return chart(output.curves, finding)
    return tag("p", "No loss was found in the log.", class_="quiet") if output.tails else None


def _facts(attempt: Attempt, before: Attempt) -> Content:
    instance, savings = attempt.get("instance_type"), spot_savings([attempt])
    billable = duration(seconds) if (seconds := attempt.get("billable_seconds")) else None
    if billable and savings:
        billable += f" of {duration(attempt['training_seconds'])}: spot saved {savings}"
    return facts(
        {
            "Hyperparameters": _pairs(attempt.get("hyperparameters"), before.get("hyperparameters")),
            "Metrics": _pairs(attempt.get("metrics"), attempt.get("metrics")),
            "Instance": instance and f"{instance}{', spot' if attempt.get('spot') else ''}",
            "Billable time": billable,
        }
    )


def _pairs(values: Mapping[str, Any] | None, earlier: Mapping[str, Any] | None) -> Content:
    """Those that differ from the attempt before stand out, and come first."""
    changed = {name for name, value in (values or {}).items() if (earlier or {}).get(name) != value}
    pairs = [
        tag(
            "mark" if name in changed else "span",
            name,
            " ",
            tag("b", shortened(as_text(value), _LONGEST_VALUE)),
        )
        for name, value in sorted((values or {}).items(), key=lambda item: item[0] not in changed)
    ]
    return tag("div", pairs, class_="pairs") if pairs else None


def _logs(output: JobOutput, is_open: bool) -> Iterator[Markup]:
    if output.problem:
        yield tag("p", f"The log could not be read: {output.problem}", class_="quiet")
    elif not output.tails:
        yield tag("p", "This job has no log.", class_="quiet")
    for stream, lines in output.tails.items():
        which = f": {stream.partition('/')[2]}, one of {output.streams} streams" if output.streams > 1 else ""
        yield tag(
            "details",
            tag("summary", f"End of the log{which}"),
            tag("div", tag("pre", "\n".join(lines)), class_="log", tabindex=0),
            open="" if is_open else None,
        )
