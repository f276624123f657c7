"""Finds an account's pipelines and their runs, through Step Functions' API."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from botocore.exceptions import ClientError

from pipelines.constants import EXECUTION_TAG
from pipelines.errors import InvalidInput, did_you_mean

Run = dict[str, Any]
"""An item of ListExecutions, or a reply of DescribeExecution."""

LAST = ("last", "latest")

_SEARCHED = 1000
_SEARCHED_BY_HISTORY = 100


def pipeline_of(run: Run) -> str:
    name: str = run["stateMachineArn"].split(":")[6]
    return name


class RunFinder:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._is_pipeline: dict[str, bool] = {}

    def recent(self, limit: int | None, pipeline: str | None = None, status: str | None = None) -> list[Run]:
        """The newest first."""
        runs = [run for arn in self._pipelines(pipeline) for run in self._runs_of(arn, limit, status)]
        return sorted(runs, key=lambda run: run["startDate"], reverse=True)[:limit]

    def find(self, given: str) -> Run:
        """`given` is `[PIPELINE:]NAME` or an ARN. NAME may be cut short, a job's name, or `last`."""
        if given.startswith("arn:"):
            if run := self._described(given):
                return run
            raise InvalidInput(f"There is no run {given}.")
        pipeline, _, name = given.rpartition(":")
        found = self._named(name, pipeline or None) if name else []
        if len(found) > 1:
            shown = ", ".join(f"{pipeline_of(run)}:{run['name']}" for run in found[:5])
            raise InvalidInput(f"{given!r} fits {len(found)} runs, such as {shown}. Give one of them.")
        if not found:
            names = [run["name"] for run in self.recent(_SEARCHED_BY_HISTORY, pipeline or None)]
            hint = did_you_mean(name, names) or " `pipelines runs` lists them."
            raise InvalidInput(
                f"There is no run {given!r}.{hint}" if names else "There are no runs here yet."
            )
        return self.find(found[0]["executionArn"])

    def _named(self, name: str, pipeline: str | None) -> list[Run]:
        arns = [f"{arn.replace(':stateMachine:', ':execution:')}:{name}" for arn in self._pipelines(pipeline)]
        if exact := list(filter(None, map(self._described, arns))):
            return exact
        if name in LAST:
            return self.recent(1, pipeline)
        runs = self.recent(_SEARCHED, pipeline)
        if begun := [run for run in runs if run["name"].startswith(name)]:
            return begun
        return list(islice((run for run in runs[:_SEARCHED_BY_HISTORY] if self._calls_itself(run, name)), 1))

    def _calls_itself(self, run: Run, name: str) -> bool:
        """The names of a result and of its jobs need not be the execution's."""
        for event in self._client.get_execution_history(executionArn=run["executionArn"], maxResults=5)[
            "events"
        ]:
            if own := event.get("stateExitedEventDetails", {}).get("assignedVariables", {}).get("run"):
                names = json.loads(own)
                return name == names["name"] or names["job"] in (name, name.rpartition("-")[0])
        return False

    def _pipelines(self, name: str | None) -> list[str]:
        pages = self._client.get_paginator("list_state_machines").paginate()
        machines = {
            each["name"]: each["stateMachineArn"]
            for page in pages
            for each in page["stateMachines"]
            if each["type"] == "STANDARD"
        }
        if name is not None and name not in machines:
            raise InvalidInput(f"There is no pipeline {name!r} here.{did_you_mean(name, machines)}")
        return [arn for own, arn in machines.items() if name in (None, own) and self._is_ours(arn)]

    def _is_ours(self, arn: str) -> bool:
        """By its definition, which is the same however it was deployed."""
        if arn not in self._is_pipeline:
            try:
                definition = self._client.describe_state_machine(stateMachineArn=arn)["definition"]
            except ClientError as error:  # A role may be scoped to its own machines.
                if not error.response["Error"]["Code"].startswith(
                    ("AccessDenied", "Kms", "StateMachineDoes")
                ):
                    raise
                definition = ""
            self._is_pipeline[arn] = EXECUTION_TAG in definition
        return self._is_pipeline[arn]

    def _runs_of(self, arn: str, limit: int | None, status: str | None) -> Iterator[Run]:
        pages = self._client.get_paginator("list_executions").paginate(
            stateMachineArn=arn,
            **({"statusFilter": status} if status else {}),
            PaginationConfig={"PageSize": min(limit or 1000, 1000)},
        )
        return islice((run for page in pages for run in page["executions"]), limit)

    def _described(self, arn: str) -> Run | None:
        try:
            run: Run = self._client.describe_execution(executionArn=arn)
        except ClientError as error:
            if error.response["Error"]["Code"] not in (
                "ExecutionDoesNotExist",
                "InvalidArn",
                "ValidationException",
            ):
                raise
            return None
        return run
