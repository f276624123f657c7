"""Shows a run as it happens, and how it ended."""

import time
from typing import TYPE_CHECKING, Any, NoReturn

import click

from pipelines.cli.backend import Backend
from pipelines.cli.failures import BAD_CALL, RUN_FAILED
from pipelines.cli.progress_bar import progress_bar
from pipelines.cli.terminal import Terminal, print_json
from pipelines.errors import InvalidInput
from pipelines.runs.following import Follower
from pipelines.runs.progress import DETAILS, IN_SUMMARY, ProgressFormatter, summary
from pipelines.runs.result import RunResult

if TYPE_CHECKING:
    from pipelines.templates.base import WorkflowTemplate

verbose_option = click.option(
    "-v", "--verbose", is_flag=True, help="Also show every state, loss and notification."
)


def run_to_the_end(
    template: "WorkflowTemplate",
    run_input: dict[str, Any],
    backend: Backend,
    *,
    outlasts: bool,
    as_json: bool,
    verbose: bool = False,
) -> NoReturn:
    """Start a run, follow it, and exit to match. `outlasts` says whether it goes on after Ctrl-C."""
    try:
        name = template.naming().execution_name(run_input.get("job_name"))
    except InvalidInput:  # The machine refuses it too, and its refusal is a result like any other.
        name = template.naming().execution_name(None)
    terminal = Terminal(stderr=as_json)
    try:
        execution = template.get_workflow().execute(name=name, inputs=run_input)
        terminal.say(f"Run {name}", "heading")
        result = watch(execution, terminal, backend.poll_seconds, verbose=verbose)
    except KeyboardInterrupt:
        if outlasts:
            say_detached(backend, name)
        else:
            Terminal(stderr=True).say("\nStopping the run.")
        raise
    conclude(execution, result, backend, terminal, as_json)


def watch(execution: Any, terminal: Terminal, poll_seconds: float, *, verbose: bool) -> RunResult:
    """Steps, findings and decisions, once each. A terminal also gets a progress bar, which shows the loss."""
    follower, progress = Follower(execution.client, execution.execution_arn), ProgressFormatter()
    shown_by_the_bar = {"loss"} if terminal.is_live else set()
    hidden = shown_by_the_bar if verbose else {*DETAILS, IN_SUMMARY}
    with progress, progress_bar(terminal, progress):
        while True:
            for event in follower.new_events():
                for line in progress.news(event):
                    if line.kind not in hidden:
                        terminal.say(line.text, line.kind)
            if follower.has_ended:
                break
            time.sleep(poll_seconds)
    result: RunResult = execution.wait(check=False)
    return result


def say_ending(execution: Any, result: RunResult, terminal: Terminal) -> None:
    given = {} if result.error else execution.get_input()
    is_rollback = any(str(given.get(key)).lower() == "true" for key in ("rollback", "restore"))
    headline, *rest = summary(result, is_rollback=is_rollback).split("\n")
    terminal.say()
    terminal.say(headline, "bad" if result.error else "good")
    for line in rest:
        terminal.say(line)


def say_how_to_resume(execution: Any, result: RunResult, backend: Backend, terminal: Terminal) -> None:
    if result.error and execution.can_resume:
        terminal.say(f"\nTo go on from the steps that finished: {backend.command('resume', execution.name)}")


def say_detached(backend: Backend, name: str) -> None:
    Terminal(stderr=True).say(
        f"\nDetached. The run goes on.\n  Follow it: {backend.command('show', name, '--follow')}"
        f"\n  Stop it:   {backend.command('stop', name)}"
    )


def conclude(
    execution: Any, result: RunResult, backend: Backend, terminal: Terminal, as_json: bool
) -> NoReturn:
    """Say how a run ended, and exit to match."""
    say_ending(execution, result, terminal)
    say_how_to_resume(execution, result, backend, terminal)
    if as_json:
        print_json(result.to_dict())
    status = 0 if result.status == "SUCCEEDED" else BAD_CALL if result.error == "InvalidInput" else RUN_FAILED
    raise click.exceptions.Exit(status)
