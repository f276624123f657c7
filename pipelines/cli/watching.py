"""Shows a run as it happens."""

import time
from typing import TYPE_CHECKING, Any, NoReturn

import click

from pipelines.cli.backend import Backend
from pipelines.cli.ending import Ending
from pipelines.cli.progress_bar import progress_bar
from pipelines.cli.terminal import Terminal
from pipelines.errors import InvalidInput
from pipelines.runs.following import Follower
from pipelines.runs.progress import DETAILS, IN_SUMMARY, ProgressFormatter, claiming_notifications
from pipelines.runs.result import RunResult

if TYPE_CHECKING:
    from pipelines.cli.loading import TemplateFile
    from pipelines.templates.base import WorkflowTemplate

verbose_option = click.option(
    "-v", "--verbose", is_flag=True, help="Also show every state, loss and notification."
)


def run_to_the_end(
    file: "TemplateFile",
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
    terminal, ending = Terminal(stderr=as_json), None
    try:
        execution = template.get_workflow().execute(name=name, inputs=run_input)
        ending = Ending(execution, template.target().client, backend, terminal, file, template)
        terminal.say(f"Run {name}", "heading")
        result = watch(execution, terminal, backend.poll_seconds, verbose=verbose)
    except KeyboardInterrupt:
        if outlasts:
            say_detached(backend, name)
        else:
            Terminal(stderr=True).say("\nStopping the run.")
            if ending:
                ending.say_next_commands()
        raise
    ending.conclude(result, as_json)


def watch(execution: Any, terminal: Terminal, poll_seconds: float, *, verbose: bool) -> RunResult:
    """Steps, findings and decisions, once each. A terminal also gets a progress bar, which shows the loss."""
    follower, progress = Follower(execution.client, execution.execution_arn), ProgressFormatter()
    shown_by_the_bar = {"loss"} if terminal.is_live else set()
    hidden = shown_by_the_bar if verbose else {*DETAILS, IN_SUMMARY}
    with claiming_notifications(), progress_bar(terminal, progress):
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


def say_detached(backend: Backend, name: str) -> None:
    Terminal(stderr=True).say(
        f"\nDetached. The run goes on.\n  Follow it: {backend.command('show', name, '--follow')}"
        f"\n  Stop it:   {backend.command('stop', name)}"
    )
