"""A run, as `execute()` returns it."""

import contextlib
import json
import math
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from botocore.exceptions import ClientError

from pipelines.asl.sdk import load_workflow
from pipelines.errors import InvalidInput
from pipelines.functions.lib import temporary_resources
from pipelines.functions.lib.job_log import JobLog
from pipelines.functions.lib.run_history import finished_steps
from pipelines.pictures import Picture
from pipelines.pictures.markup import Markup, tag
from pipelines.pictures.trace import details_of
from pipelines.rules.parsing import plain_text
from pipelines.runs import history
from pipelines.runs.approval import task_token
from pipelines.runs.following import Follower
from pipelines.runs.progress import DETAILS, ProgressFormatter, claiming_notifications
from pipelines.runs.result import RunFailed, RunResult
from pipelines.targets.target import Target

_workflow = load_workflow()


class Html(str):
    """Shows itself in a notebook, with no need for IPython elsewhere."""

    def _repr_html_(self) -> str:
        return str(self)


def _row(event: history.Event) -> Markup:
    details = details_of(event)
    cells = (event["id"], event["type"], details.get("name") or details.get("error", ""), event["timestamp"])
    return tag("tr", [tag("td", str(cell)) for cell in cells])


class Execution(_workflow.Execution):  # type: ignore[name-defined]
    """A `stepfunctions.workflow.Execution` that knows its run's result, jobs and logs."""

    def __init__(self, workflow: Any, target: Target, execution_arn: str, start_date: datetime) -> None:
        name = execution_arn.rpartition(":")[2]
        super().__init__(workflow, execution_arn, start_date, _workflow.ExecutionStatus.Running, name=name)
        self._target = target

    def wait(
        self,
        timeout: float | None = None,
        check: bool = True,
        *,
        on_progress: Callable[[str], object] | None = None,
        verbose: bool = False,
    ) -> RunResult:
        """Wait for the run to end.

        Raises `RunFailed` if it did not succeed, unless `check` is false, and `TimeoutError` after `timeout`
        seconds, which leaves it running. `on_progress`, such as `print`, gets a line for each step, finding and
        decision. With `verbose` it also gets every state, loss and notification.
        """
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        narrate = self._narrator(on_progress, verbose)

        def is_told_here(message: str) -> bool:
            return on_progress is not None or (check and self._reports_failure(message))

        with claiming_notifications(is_told_here):
            while (description := self.describe())["status"] == "RUNNING":
                narrate()
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError(
                        f"{self.name} is still running after {timeout} s. wait() again, or stop() it."
                    )
                time.sleep(min(left, self._target.poll_seconds))
            narrate()
        self.status = _workflow.ExecutionStatus(description["status"])
        self.stop_date = description.get("stopDate")
        result = history.result(description, self._events())
        if check and result.status != "SUCCEEDED":
            raise RunFailed(result, self.name if self.can_resume else None)
        return result

    def logs(self, attempt: int | None = None) -> str:
        """What the run's jobs have printed so far, or only the job of one attempt, counted from 1."""
        attempts = history.attempts_of(values := history.last_values(self._events()))
        if attempt is not None and not 1 <= attempt <= len(attempts):
            raise IndexError(f"attempt is {attempt}, but the run has made {len(attempts)}, counted from 1.")
        lines = []
        of_failure = [] if attempt else history.logs_of_failure(values, self._events())
        for job, group in [*history.logged_jobs(values, attempt), *of_failure]:
            log = JobLog(self._target.client("logs"), job, group=group)
            for stream in log.streams():
                lines.append(f"==> {stream} <==")
                lines.extend(plain_text(event["message"]) for page in log.pages(stream) for event in page)
        return "".join(f"{line}\n" for line in lines)

    def stop(self, cause: str | None = None, error: str | None = None) -> Any:
        """Stop the run and its jobs. Step Functions itself stops only a job that was started with `.sync`."""
        response = super().stop(cause=cause, error=error)
        values = history.last_values(self._events())
        for kind, name in temporary_resources.leftovers_of(values):
            if kind in temporary_resources.JOBS:
                temporary_resources.remove(self._target.client("sagemaker"), kind, name, values["run"]["id"])
        return response

    @property
    def can_resume(self) -> bool:
        """Whether it has finished a step that `execute(resume=...)` would not do again."""
        return bool(finished_steps(history.last_values(self._events(1000))))

    @property
    def awaits_approval(self) -> bool:
        return task_token(self._events(1000)) is not None

    def approve(self, reason: str | None = None) -> None:
        """Let a run that waits for approval release its model."""
        self._answer("send_task_success", output=json.dumps({"reason": reason} if reason else {}))

    def reject(self, reason: str | None = None) -> None:
        """End a run that waits for approval as `Rejected`."""
        self._answer("send_task_failure", error="Rejected", cause=(reason or "No reason was given.")[:4000])

    def list_events(self, max_items: int = 100, reverse_order: bool = False, html: bool = False) -> Any:
        """The original's table needs IPython, and fails on the fields that events have gained since."""
        events = super().list_events(max_items, reverse_order)
        return Html(tag("table", [_row(event) for event in events])) if html else events

    def render_progress(
        self, portrait: bool = False, max_events: int = 25_000, *, states: bool = False
    ) -> Picture:
        """The machine's steps, or all its `states`, as SVG, with the path that this run has taken."""
        definition = self.client.describe_state_machine_for_execution(executionArn=self.execution_arn)[
            "definition"
        ]
        events = list(self._events(1000))[::-1][:max_events]
        return Picture(json.loads(definition), events, portrait, states=states)

    def _answer(self, operation: str, **answer: str) -> None:
        errors = self.client.exceptions
        with contextlib.suppress(errors.TaskTimedOut, errors.TaskDoesNotExist, errors.InvalidToken):
            if token := task_token(self._events(1000)):
                getattr(self.client, operation)(taskToken=token, **answer)
                return
        status = self.describe()["status"]
        raise InvalidInput(
            f"{self.name} is not waiting for approval. It is {status.lower().replace('_', ' ')}."
        )

    def _events(self, page_size: int = 100) -> Iterator[history.Event]:
        return history.newest_first(self.client, self.execution_arn, page_size)

    def _reports_failure(self, message: str) -> bool:
        """Whether a notification is the one that follows this run's failure, which `RunFailed` repeats."""
        if self.execution_arn in message:
            with contextlib.suppress(ClientError):
                return bool((history.last_values(self._events())["result"] or {}).get("error"))
        return False

    def _narrator(self, say: Callable[[str], object] | None, verbose: bool) -> Callable[[], None]:
        if say is None:
            return lambda: None
        follower, progress = Follower(self.client, self.execution_arn), ProgressFormatter()

        def narrate() -> None:
            for event in follower.new_events():
                for line in progress.news(event):
                    if verbose or line.kind not in DETAILS:
                        say(line.text)

        return narrate
