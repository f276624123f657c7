"""Says how a run ended, in terms of the user's own files, and which command comes next."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import click
from botocore.exceptions import ClientError

from pipelines.cli.backend import Backend
from pipelines.cli.failures import BAD_CALL, RUN_FAILED
from pipelines.cli.terminal import Terminal, print_json
from pipelines.functions.lib.job_log import JobLog
from pipelines.rules.parsing import plain_text
from pipelines.runs import history
from pipelines.runs.progress import facts_of_step, summary, unfinished_steps
from pipelines.runs.result import RunResult
from pipelines.specs.aws.uploads import Code, CodeFolder, GeneratedCode

if TYPE_CHECKING:
    from pipelines.cli.loading import TemplateFile
    from pipelines.templates.base import WorkflowTemplate

_MOST_STEPS, _MOST_CHARACTERS = 5, 300
_COMMAND_IN_NOTE = re.compile(r"pipelines (?:run FILE|resume ([\w-]+))")


@dataclass(frozen=True)
class Ending:
    """A command that names only a run knows neither its `file` nor its `template`."""

    execution: Any
    client: Callable[[str], Any]
    backend: Backend
    terminal: Terminal
    file: "TemplateFile | None" = None
    template: "WorkflowTemplate | None" = None

    def conclude(self, result: RunResult, as_json: bool) -> NoReturn:
        """Say how the run ended, and exit to match."""
        self.say(result)
        if as_json:
            print_json(result.to_dict())
        is_refused = result.error == "InvalidInput"
        raise click.exceptions.Exit(
            0 if result.status == "SUCCEEDED" else BAD_CALL if is_refused else RUN_FAILED
        )

    def say(self, result: RunResult) -> None:
        is_rollback = not result.error and history.is_rollback(self.execution.get_input())
        text = _COMMAND_IN_NOTE.sub(
            lambda found: self._resume(found[1]) if found[1] else self._with_file("run"),
            summary(result, is_rollback=is_rollback),
        )
        headline, *rest = self.backend.with_own_paths(text, self._sources).split("\n")
        self.terminal.say()
        self.terminal.say(headline, "bad" if result.error else "good")
        for line in rest if result.error else self.backend.with_disk_paths([*rest, *self._outputs(result)]):
            self.terminal.say(line)
        if result.error:
            self.say_next_commands(result)

    def say_next_commands(self, result: RunResult | None = None) -> None:
        """After a failure; or, with no result, for a run that is being stopped."""
        name, given = self.execution.name, self.execution.get_input()
        values = history.last_values(
            history.newest_first(self.execution.client, self.execution.execution_arn)
        )
        lines = list(self._logs_of_steps(result, values)) if result else []
        if not lines and history.logged_jobs(values):
            lines.append(f"To read what its jobs printed: {self.backend.command('logs', name)}")
        if self.execution.can_resume:
            lines.append(f"To go on from the steps that finished: {self._resume(name)}")
        elif result and result.error == "InvalidInput":
            lines.append("To see how to give a run its input: pipelines run --help")
        elif history.is_rollback(given):
            lines.append(f"To see what is live: {self._with_file('status')}")
        elif self.file:
            # A name can be used only once, and `execute()` has added the commit and what it resumed.
            kept = {key: value for key, value in given.items() if key not in ("job_name", "commit", "resume")}
            options = ["--input", json.dumps(kept, ensure_ascii=False)] if kept else []
            lines.append(f"To run it again: {self._with_file('run', *options)}")
        lines = lines or [f"To see the path that it took: {self.backend.command('report', name)}"]
        self.terminal.say("\n".join(["", *lines]))

    def _logs_of_steps(self, result: RunResult, values: dict[str, Any]) -> Iterator[str]:
        """The result's cause is that of the first step to fail, so the others get their log's last line."""
        labels = map(history.label_of, unfinished_steps(result))
        logged = [(label, jobs[-1]) for label in labels if (jobs := history.logged_step(values, label))]
        for label, (job, group) in logged[:_MOST_STEPS]:
            command = self.backend.command("logs", self.execution.name, "--step", label)
            yield f"To read the log of {label}: {command}"
            if len(logged) > 1:
                with suppress(ClientError):  # Whoever may start a run need not be allowed its logs.
                    tail = plain_text("\n".join(JobLog(self.client("logs"), job, group=group).tail()))
                    yield from (f"  It ends: {_shortened(line)}" for line in tail.strip().splitlines()[-1:])
        if len(logged) > _MOST_STEPS:
            yield f"To read the logs of all steps: {self.backend.command('logs', self.execution.name)}"

    def _outputs(self, result: RunResult) -> list[str]:
        """What a graph's last steps have given. A ForEach's value holds those of its items."""
        if not (graph := getattr(self.template, "graph", None)):
            return []
        needed = {each for needs in graph.needs.values() for each in needs}
        last = {each.name for step in graph.steps if step not in needed for each in (step, *step.body[-1:])}
        lines = [
            f"  {history.label_of(step)}{'' if name == 'value' else f'.{name}'}: "
            + (_shortened(fact) if name == "value" else fact)
            for step in result.steps
            if step["name"] in last and not ("item" in step and "value" in step)
            for name, fact in facts_of_step(step).items()
            if name != "cause" and fact != result.model_data
        ]
        more = [f"  To see the rest: {self.backend.command('show', self.execution.name)}"]
        return lines[:_MOST_STEPS] + more * (len(lines) > _MOST_STEPS)

    def _sources(self) -> Iterator[tuple[str, str]]:
        """For each file of the user's code, its name in a job and its path here."""
        for upload in self.template.plan().uploads if self.template else ():
            if isinstance(upload, Code | CodeFolder) and not isinstance(upload, GeneratedCode):
                yield from ((name, os.path.relpath(path)) for name, path in upload.files())

    def _resume(self, run: str) -> str:
        if self.file is None or str(self.file.path) == "pipeline.py":
            return self.backend.command("resume", run, *_stage())
        return self.backend.command("resume", run, str(self.file.path), *_stage())

    def _with_file(self, command: str, *options: str) -> str:
        return self.backend.command(command, str(self.file or "FILE"), *options, *_stage())


def _stage() -> list[str]:
    return ["--stage", stage] if (stage := os.environ.get("PIPELINES_STAGE")) else []


def _shortened(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..."
