"""`pipelines logs`."""

import re
import time
from functools import partial
from typing import Any

import click

from pipelines.cli.backend import Backend, backend_options
from pipelines.cli.failures import Refused
from pipelines.cli.terminal import Terminal
from pipelines.functions.lib.job_log import JobLog
from pipelines.rules.parsing import plain_text
from pipelines.runs import history

_REDRAW = re.compile(r"[\r\b]+")


@click.command()
@click.argument("run")
@click.option("-a", "--attempt", type=click.IntRange(min=1), help="Only this attempt, counted from 1.")
@click.option(
    "-t", "--trial", type=click.IntRange(min=1), help="Only this trial of a search, once it has a verdict."
)
@click.option("-s", "--step", help="Only the jobs of this step, or of one of its items, as in train[eu].")
@click.option("-f", "--follow", is_flag=True, help="Go on until the run has ended.")
@backend_options
def logs(
    run: str, attempt: int | None, trial: int | None, step: str | None, follow: bool, backend: Backend
) -> None:
    """Print what the jobs of RUN have printed."""
    if sum(map(bool, (attempt, trial, step))) > 1:
        raise Refused("Give only one of --attempt, --trial and --step.")
    account = backend.reading()
    arn, printer = account.runs.find(run)["executionArn"], _Printer(account.client("logs"), backend)
    events = partial(history.newest_first, account.client("stepfunctions"), arn)
    while True:
        # The status is read first, so that the last pass sees all that came before the end.
        goes_on = follow and account.runs.find(arn)["status"] == "RUNNING"
        values = history.last_values(events())
        jobs = history.logged_trial(values, trial) if trial else history.logged_jobs(values, attempt)
        jobs = history.logged_step(values, step) if step else jobs
        if not (attempt or trial or step):
            jobs += history.logs_of_failure(values, events())
        for job, group in jobs:
            printer.catch_up(job, group)
        if not goes_on:
            break
        time.sleep(max(backend.poll_seconds, 0.5))
    if attempt and attempt > (made := len(history.attempts_of(values))):
        raise Refused(f"--attempt is {attempt}, but the run has made {made}.")
    if trial and not jobs:
        raise Refused(f"--trial is {trial}, but the run has no verdict on such a trial.")
    names = [history.label_of(each) for each in history.shown_steps(values)]
    if step and not any(step in (each, each.partition("[")[0]) for each in names):
        raise Refused(f"--step is {step!r}, but the run's steps are: {', '.join(names) or 'none'}.")
    if printer.stream is None:
        Terminal(stderr=True).say("No job of this run has printed anything.")


class _Printer:
    """Holds one page at a time, however long a log is."""

    def __init__(self, client: Any, backend: Backend) -> None:
        self._client, self._backend, self._terminal = client, backend, Terminal()
        self._logs: dict[str, JobLog] = {}
        self.stream: str | None = None

    def catch_up(self, job: str, group: str) -> None:
        log = self._logs.setdefault(job, JobLog(self._client, job, group=group))
        for stream in log.streams():
            for page in filter(None, log.pages(stream)):
                if stream != self.stream:
                    self.stream = stream
                    self._terminal.say(f"==> {stream} <==", "heading")
                text = "\n".join(self._shown(event["message"]) for event in page)
                self._terminal.say(self._backend.with_own_paths(text))

    def _shown(self, message: str) -> str:
        """A terminal gets a progress bar's last frame, and a file gets each on a line."""
        frames = [frame for frame in _REDRAW.split(plain_text(message)) if frame.strip()]
        return "\n".join(frames[-1:] if self._terminal.is_live else frames)
