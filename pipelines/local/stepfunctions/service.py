"""Hands each Step Functions call to the part that answers it."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from werkzeug import wrappers

from pipelines.local.api import Request, RoutedCall, body_of, json_reply, target_of, unsupported, validate
from pipelines.local.clock import Clock
from pipelines.local.stepfunctions.archive import Archive
from pipelines.local.stepfunctions.executions import Executions
from pipelines.local.stepfunctions.machines import Machines


class StepFunctions:
    def __init__(
        self, root: Path, arn_prefix: str, clock: Clock, on_end: Callable[[dict[str, Any]], None]
    ) -> None:
        self._archive = Archive(root, is_hosted=lambda: False)  # Ours are in its `open_runs`.
        self._machines = Machines(self._archive, arn_prefix, clock)
        self.executions = Executions(root, self._archive, clock, on_end)
        self._changes = self._machines.operations | {"DeleteStateMachine": self._delete}
        self._operations = self._archive.operations | self.executions.operations | self._changes
        self._changing = threading.Lock()

    def route(self, request: wrappers.Request) -> RoutedCall | None:
        service, operation = target_of(request)
        if service == "AWSStepFunctions":
            return operation, lambda: json_reply(self._call(operation, body_of(request)))
        return None

    def _call(self, operation: str, request: Request) -> dict[str, Any]:
        if operation not in self._operations:
            raise unsupported(f"Step Functions' {operation}")
        validate("stepfunctions", operation, request)
        if operation not in self._changes:
            return self._operations[operation](request)
        with self._changing:
            return self._operations[operation](request)

    def _delete(self, request: Request) -> dict[str, Any]:
        if self._archive.machine_file(arn := request["stateMachineArn"]).exists():
            self._archive.machine(arn)
            self.executions.abort("Its state machine was deleted.", arn)
            self._machines.delete(arn)
        return {}
