"""A command's clients and targets, on AWS or in a local cloud."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from pipelines.runs import history
from pipelines.runs.listing import Run, RunFinder, pipeline_of
from pipelines.runs.result import RunResult

if TYPE_CHECKING:
    from pipelines.runs.execution import Execution
    from pipelines.targets.target import Target


@dataclass(frozen=True)
class Account:
    client: Callable[[str], Any]
    """Gives the boto3 client of a service."""
    target: Callable[[str], "Target"]
    """Gives the target of the pipeline with a name."""

    @property
    def runs(self) -> RunFinder:
        return RunFinder(self.client("stepfunctions"))

    def execution(self, run: Run) -> "Execution":
        """The run as `execute()` returned it."""
        from pipelines.runs.execution import Execution
        from pipelines.runs.workflow import Workflow

        target = self.target(pipeline_of(run))
        return Execution(
            Workflow(target, unavailable, None, unavailable), target, run["executionArn"], run["startDate"]
        )

    def result_so_far(self, run: Run) -> RunResult:
        if run["status"] != "RUNNING":
            return self.execution(run).wait(check=False)
        values = history.last_values(history.newest_first(self.client("stepfunctions"), run["executionArn"]))
        return history.result_so_far(values, run["name"])


def unavailable(*_: object) -> NoReturn:
    raise AssertionError("A command that was given no FILE has nothing to deploy.")
