"""`pipelines show`."""

from typing import Any

import click

from pipelines.cli.accounts import Account
from pipelines.cli.backend import Backend, backend_options, json_option
from pipelines.cli.ending import Ending
from pipelines.cli.terminal import Terminal, print_json
from pipelines.cli.watching import say_detached, verbose_option, watch
from pipelines.functions.lib.run_history import label_of, step_of
from pipelines.runs import history, trials
from pipelines.runs.listing import Run, pipeline_of
from pipelines.runs.progress import duration, facts_of_step, pairs


@click.command()
@click.argument("run")
@click.option("-f", "--follow", is_flag=True, help="Show each step until the end, and exit as `run` does.")
@verbose_option
@json_option
@backend_options
def show(run: str, follow: bool, verbose: bool, as_json: bool, backend: Backend) -> None:
    """Show the attempts and the result of RUN, or how far it has got."""
    account, terminal = backend.reading(), Terminal(stderr=as_json)
    found = account.runs.find(run)
    if follow:
        try:
            execution = account.execution(found)
            result = watch(execution, terminal, backend.poll_seconds, verbose=verbose)
            Ending(execution, account.client, backend, terminal).conclude(result, as_json)
        except KeyboardInterrupt:
            say_detached(backend, found["name"])
            raise
    result = account.result_so_far(found)
    if as_json:
        print_json(result.to_dict())
        return
    terminal.say(f"Run {found['name']}", "heading")
    for name, value in _facts(account, found).items():
        terminal.say(f"  {name + ':':<9} {value}")
    for step in result.steps:
        terminal.say()
        terminal.say(": ".join(filter(None, [f"Step {label_of(step)}", step["job_name"]])), "attempt")
        facts = {"outcome": step["outcome"] + ", cached" * step["cached"], **facts_of_step(step)}
        for line in backend.with_disk_paths(f"  {name + ':':<9} {value}" for name, value in facts.items()):
            terminal.say(backend.with_own_paths(line))
    if result.other_keys.get("tuning"):
        terminal.say()
        _say_trials(terminal, result.to_dict())
    for number, attempt in enumerate(result.attempts, start=1):
        terminal.say()
        _say_attempt(terminal, number, attempt)
    if result.status != "RUNNING":
        Ending(account.execution(found), account.client, backend, terminal).say(result)


def _facts(account: Account, run: Run) -> dict[str, str]:
    facts = {
        "pipeline": pipeline_of(run),
        "status": run["status"],
        "started": f"{run['startDate'].astimezone():%Y-%m-%d %H:%M:%S %Z}",
    }
    if run["status"] == "RUNNING":
        events = history.newest_first(account.client("stepfunctions"), run["executionArn"], 25)
        entered = (event.get("stateEnteredEventDetails") for event in events)
        facts["state"] = next(filter(None, entered), {"name": "starting"})["name"]
    else:
        facts["took"] = duration((run["stopDate"] - run["startDate"]).total_seconds())
    return facts | {"input": " ".join(run.get("input", "{}").split())}


def _say_trials(terminal: Terminal, result: dict[str, Any]) -> None:
    tuning, jobs = result["tuning"], ["job", *(each["job_name"] for each in trials.in_order(result))]
    rows = [[*row, job] for row, job in zip(trials.table(result), jobs, strict=True)]
    terminal.say(f"Search {tuning['job_name']}: {trials.headline(tuning)}", "attempt")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        terminal.say("  " + "  ".join(map(str.ljust, row, widths)).rstrip())
    if tuning["note"]:
        terminal.say(f"  {tuning['note']}", "note")


def _say_attempt(terminal: Terminal, number: int, attempt: dict[str, Any]) -> None:
    terminal.say(f"Attempt {number}: {attempt['job_name']}", "attempt")
    billable = attempt.get("billable_seconds")
    facts = {
        "step": step_of(attempt),
        "settings": pairs(attempt.get("hyperparameters", {})),
        "instance": attempt.get("instance_type")
        and attempt["instance_type"] + " spot" * bool(attempt.get("spot")),
        "outcome": ": ".join(
            filter(
                None, [attempt["outcome"] + ", cached" * attempt.get("cached", False), attempt.get("detail")]
            )
        ),
        "metrics": pairs(attempt.get("metrics") or {}),
        "billable": billable and duration(billable),
        "repair": attempt.get("repair"),
    }
    for name, value in facts.items():
        if value:
            terminal.say(f"  {name + ':':<9} {value}", name)
