"""A command's clients and targets, on AWS or in a local cloud."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from pipelines.runs.listing import Run, RunFinder, pipeline_of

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
        return Execution(Workflow(target, unavailable, None), target, run["executionArn"], run["startDate"])


def unavailable(*_: object) -> NoReturn:
    raise AssertionError("A command that was given no FILE has nothing to deploy.")
