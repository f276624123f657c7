"""The machines and runs in a folder, and the calls that only read them."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from pipelines.local.api import ApiError, Request, page
from pipelines.local.folder import names_in, read_json, slug
from pipelines.local.stepfunctions.run_files import REAL_SECONDS, REAL_START, OpenRun, StoredRun

_ARN = re.compile(r"arn:[^:]+:states:[^:]+:\d+:(stateMachine|execution):(.+)", re.DOTALL)
_LISTED = ("executionArn", "stateMachineArn", "name", "status", "startDate", "stopDate")


def _names(arn: str, kind: str) -> list[str]:
    if not (match := _ARN.fullmatch(arn)) or match[1] != kind:
        raise ApiError("InvalidArn", f"Invalid Arn: '{arn}'")
    return match[2].split(":")


def _real_times(run: StoredRun) -> dict[str, float]:
    stored = run.description
    start = stored.get(REAL_START, stored["startDate"])
    if REAL_START not in stored:
        # Or an earlier version's run would pass for the newest. This file is written once, as a run starts.
        with suppress(OSError):
            start = min(start, (run.folder / "machine.json").stat().st_mtime)
    if "stopDate" not in stored:
        return {"startDate": start}
    return {
        "startDate": start,
        "stopDate": start + stored.get(REAL_SECONDS, stored["stopDate"] - stored["startDate"]),
    }


class Archive:
    """`is_hosted` says whether a process serves the folder. If none does, a RUNNING run was interrupted.

    With `in_real_time`, a run starts and ends by this computer's clock, and not by the cloud's, which runs ahead.
    """

    def __init__(self, root: Path, is_hosted: Callable[[], bool], *, in_real_time: bool = False) -> None:
        self._root, self._is_hosted, self._in_real_time = root, is_hosted, in_real_time
        self.open_runs: dict[Path, OpenRun] = {}
        """By folder, the runs whose state in memory is newer than their files."""
        self.operations: dict[str, Callable[[Request], dict[str, Any]]] = {
            "DescribeStateMachine": lambda request: self.machine(request["stateMachineArn"])["description"],
            "ListStateMachines": self._list_machines,
            "ListTagsForResource": lambda request: {"tags": self.tagged(request["resourceArn"])["tags"]},
            "DescribeExecution": lambda request: self.run(request["executionArn"]).describe(),
            "DescribeStateMachineForExecution": lambda request: self.run(request["executionArn"]).machine(),
            "GetExecutionHistory": self._history,
            "ListExecutions": self._list_runs,
        }

    def machine_file(self, arn: str) -> Path:
        return self._root / "machines" / f"{slug(':'.join(_names(arn, 'stateMachine')))}.json"

    def runs_folder(self, machine_name: str) -> Path:
        return self._root / "runs" / slug(machine_name)

    def new_run_folder(self, machine_name: str, name: str, moment: float) -> Path:
        """Its name starts with the time, so that a listing reads only the runs that it shows."""
        started = datetime.fromtimestamp(moment, UTC)
        return self.runs_folder(machine_name) / f"{started:%Y%m%dT%H%M%S.%f}-{slug(name)}"

    def machines(self) -> list[dict[str, Any]]:
        return [read_json(path) for path in sorted((self._root / "machines").glob("[!.]*.json"))]

    def machine(self, arn: str) -> dict[str, Any]:
        """Its `description` and its `tags`."""
        path = self.machine_file(arn)
        machine: dict[str, Any] | None = read_json(path) if path.exists() else None
        if machine is None or machine["description"]["stateMachineArn"] != arn:
            raise ApiError("StateMachineDoesNotExist", f"State Machine Does Not Exist: '{arn}'")
        return machine

    def tagged(self, arn: str) -> dict[str, Any]:
        if not self.machine_file(arn).exists():
            raise ApiError("ResourceNotFound", f"Resource not found: '{arn}'", resourceName=arn)
        return self.machine(arn)

    def find_run(self, arn: str) -> StoredRun | None:
        machine_name, *rest = _names(arn, "execution")
        folder, wanted = self.runs_folder(machine_name), slug(":".join(rest))
        runs = (
            self.run_in(folder / entry) for entry in names_in(folder) if entry.partition("-")[2] == wanted
        )
        return next((run for run in runs if run and run.description["executionArn"] == arn), None)

    def run(self, arn: str) -> StoredRun:
        if (run := self.find_run(arn)) is None:
            raise ApiError("ExecutionDoesNotExist", f"Execution Does Not Exist: '{arn}'")
        return run

    def runs(self, machine_name: str, before: str | None = None) -> Iterator[StoredRun]:
        """The newest first."""
        folder = self.runs_folder(machine_name)
        entries = (entry for entry in reversed(names_in(folder)) if before is None or entry < before)
        return filter(None, (self.run_in(folder / entry) for entry in entries))

    def run_in(self, folder: Path) -> StoredRun | None:
        if (run := self._stored_in(folder)) and self._in_real_time:
            run.description |= _real_times(run)
        return run

    def _stored_in(self, folder: Path) -> StoredRun | None:
        if run := self.open_runs.get(folder):
            return run
        try:
            description = read_json(folder / "execution.json")
            if description["status"] != "RUNNING" or self._is_hosted():
                return StoredRun(folder, description)
            description = read_json(folder / "execution.json")  # It may have ended since the first look.
        except (FileNotFoundError, NotADirectoryError):
            return None
        run = OpenRun(folder, description, saves=False)
        if description["status"] == "RUNNING":
            run.end_as_interrupted()
        return run

    def _list_machines(self, request: Request) -> dict[str, Any]:
        keys = ("stateMachineArn", "name", "type", "creationDate")
        found = [{key: machine["description"][key] for key in keys} for machine in self.machines()]
        return page(found, "stateMachines", "nextToken", request, request.get("maxResults") or 100)

    def _list_runs(self, request: Request) -> dict[str, Any]:
        name = self.machine(request.get("stateMachineArn", ""))["description"]["name"]
        size, status = request.get("maxResults") or 100, request.get("statusFilter")
        runs = self.runs(name, request.get("nextToken"))
        found = list(islice((run for run in runs if status in (None, run.description["status"])), size + 1))
        items = [{key: run.description[key] for key in _LISTED if key in run.description} for run in found]
        more = {"nextToken": found[size - 1].folder.name} if len(found) > size else {}
        return {"executions": items[:size]} | more

    def _history(self, request: Request) -> dict[str, Any]:
        events, token = self.run(request["executionArn"]).page(
            request.get("nextToken"), request.get("maxResults") or 100, request.get("reverseOrder", False)
        )
        if not request.get("includeExecutionData", True):
            for details in (value for event in events for value in event.values() if isinstance(value, dict)):
                for key in ("input", "output", "parameters", "assignedVariables"):
                    details.pop(key, None)
        return {"events": events} | ({"nextToken": token} if token else {})
