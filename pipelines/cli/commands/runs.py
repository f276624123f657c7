"""`pipelines runs`."""

from datetime import UTC, datetime
from typing import Any

import click

from pipelines.cli.backend import NOTHING_HERE, Backend, backend_options, json_option
from pipelines.cli.terminal import Terminal, print_json
from pipelines.runs.differences import metrics_of
from pipelines.runs.listing import Run, pipeline_of
from pipelines.runs.progress import duration

_STATUSES = ["RUNNING", "SUCCEEDED", "FAILED", "ABORTED", "TIMED_OUT"]


@click.command()
@click.argument("pipeline", required=False)
@click.option(
    "-n", "--limit", type=click.IntRange(min=1), default=20, show_default=True, help="Show so many."
)
@click.option("--all", "show_all", is_flag=True, help="Show every run.")
@click.option("--status", type=click.Choice(_STATUSES, case_sensitive=False), help="Show only these.")
@click.option("--metrics", is_flag=True, help="Add each run's scores, and whether it deployed.")
@json_option
@backend_options
def runs(
    pipeline: str | None,
    limit: int,
    show_all: bool,
    status: str | None,
    metrics: bool,
    as_json: bool,
    backend: Backend,
) -> None:
    """List runs, the newest first: those of all pipelines, or of the one named PIPELINE."""
    found = (
        []
        if backend.is_unused
        else backend.reading().runs.recent(None if show_all else limit + 1, pipeline, status)
    )
    shown = found if show_all else found[:limit]
    results = list(map(backend.reading().result_so_far, shown)) if metrics and shown else []
    scores = [{"deployed": each.deployed, "metrics": metrics_of(each)} for each in results]
    if as_json:
        print_json([_facts(run) | (scores[n] if metrics else {}) for n, run in enumerate(shown)])
    elif shown:
        heading, rows = ["RUN", "PIPELINE", "STATUS", "STARTED", "TOOK"], list(map(_row, shown))
        Terminal().table(*(_with_scores(heading, rows, scores) if metrics else (heading, rows)))
    else:
        Terminal().say(f"No runs here yet. {NOTHING_HERE}" if backend.is_unused else "No runs found.")
    if len(found) > len(shown):
        Terminal(stderr=True).say("There are older runs. --all shows them.")


def _with_scores(
    heading: list[str], rows: list[list[str]], scores: list[dict[str, Any]]
) -> tuple[list[str], list[list[str]]]:
    names = list(dict.fromkeys(name for each in scores for name in each["metrics"]))
    for row, each in zip(rows, scores, strict=True):
        row.append("yes" if each["deployed"] else "no")
        row += [f"{each['metrics'][name]:.7g}" if name in each["metrics"] else "-" for name in names]
    return [*heading, "DEPLOYED", *names], rows


def _facts(run: Run) -> dict[str, object]:
    return {
        "run": run["name"],
        "pipeline": pipeline_of(run),
        "status": run["status"],
        "started": run["startDate"],
        "ended": run.get("stopDate"),
        "execution_arn": run["executionArn"],
    }


def _row(run: Run) -> list[str]:
    took = (run.get("stopDate") or datetime.now(UTC)) - run["startDate"]
    started = f"{run['startDate'].astimezone():%Y-%m-%d %H:%M:%S}"
    return [run["name"], pipeline_of(run), run["status"], started, duration(took.total_seconds())]
