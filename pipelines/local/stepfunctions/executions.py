"""The calls that start, stop and answer executions."""

import json
import shutil
import sys
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipelines.constants import RESTORE_SUFFIX
from pipelines.local import engine
from pipelines.local.api import ApiError, Request, invalid
from pipelines.local.clock import Clock
from pipelines.local.deployments import is_outdated
from pipelines.local.folder import names_in, read_json, write_json
from pipelines.local.stepfunctions.archive import Archive
from pipelines.local.stepfunctions.machines import check_name
from pipelines.local.stepfunctions.run_files import REAL_START, OpenRun

_MACHINE_FIELDS = ("stateMachineArn", "name", "definition", "roleArn", "updateDate")


class Executions:
    """`on_end` gets the description of each execution that ends, at least once.

    For that, a run has a mark in `unsettled/` from its start until a cloud has closed in good order.
    """

    def __init__(
        self, root: Path, archive: Archive, clock: Clock, on_end: Callable[[dict[str, Any]], None]
    ) -> None:
        self._runs, self._unsettled = root / "runs", root / "unsettled"
        self._archive, self._clock, self._on_end = archive, clock, on_end
        self._running: dict[str, engine.Interpretation] = {}
        self._starting, self._is_closed = threading.Lock(), False
        self._has_refused = False
        """A clean-up may start a run. If that comes too late, the next cloud repeats the clean-up."""
        self._inherited = self._end_interrupted_runs()
        # The clock may have run ahead when these were written, and must not go back.
        for machine in archive.machines():
            if newest := next(archive.runs(machine["description"]["name"]), None):
                clock.advance_to(newest.description.get("stopDate", 0))
        self.operations: dict[str, Callable[[Request], dict[str, Any]]] = {
            "StartExecution": self._start,
            "StopExecution": self._stop,
            "SendTaskSuccess": self._send_success,
            "SendTaskFailure": lambda request: self._notify_task(
                request, lambda run, token: run.fail_task(token, request.get("error"), request.get("cause"))
            ),
            "SendTaskHeartbeat": lambda request: self._notify_task(request, engine.Interpretation.heartbeat),
        }

    def announce_inherited(self) -> None:
        """Let the event rules see the runs of a cloud that was killed."""
        while self._inherited:
            self._on_end(self._inherited[0])
            del self._inherited[0]

    def abort(self, cause: str, machine_arn: str | None = None) -> None:
        chosen = [run for run in list(self._running.values()) if machine_arn in (None, run.machine_arn)]
        for run in chosen:
            run.stop(None, cause)
        for run in chosen:
            run.join()

    def join_restores(self) -> None:
        """Wait for the runs that a clean-up has started."""
        for arn, run in list(self._running.items()):
            if arn.endswith(RESTORE_SUFFIX):
                run.join()

    def close(self) -> None:
        self.join_restores()
        with self._starting:
            self._is_closed = True
        self.abort("The local cloud was closed.")

    def mark_settled(self) -> None:
        """Save the remaining runs and clear `unsettled/`. Call it after `close` and the clean-up."""
        unsaved = [run for run in self._archive.open_runs.values() if run.folder.exists() and not run.save()]
        for run in unsaved:
            name = run.description["name"]
            print(
                f"Run {name} could not be saved, and will show as aborted. Is the disk full?", file=sys.stderr
            )
        if not (unsaved or self._inherited or self._has_refused):
            shutil.rmtree(self._unsettled, ignore_errors=True)

    def _end_interrupted_runs(self) -> list[dict[str, Any]]:
        descriptions = []
        for mark in names_in(self._unsettled):
            folder = self._runs.joinpath(*mark.split("@"))
            with suppress(FileNotFoundError):
                run = OpenRun(folder, read_json(folder / "execution.json"))
                if run.description["status"] == "RUNNING" and not run.end_as_interrupted():
                    self._archive.open_runs[folder] = run
                descriptions.append(run.description)
        return descriptions

    def _start(self, request: Request) -> dict[str, Any]:
        machine = self._archive.machine(request["stateMachineArn"])["description"]
        name, given = request.get("name") or str(uuid.uuid4()), request.get("input", "{}")
        check_name(name)
        if is_outdated(self._runs.parent, machine["name"]):
            advice = "Run it once with execute() or `pipelines run`, which deploys it again."
            raise invalid(f"An earlier version of the library deployed {machine['name']}. {advice}")
        _check_json(given, "InvalidExecutionInput", "Invalid State Machine Execution Input")
        arn = f"{machine['stateMachineArn'].replace(':stateMachine:', ':execution:', 1)}:{name}"
        with self._starting:
            if self._is_closed:
                self._has_refused = True
                raise ApiError("StateMachineDeleting", "The local cloud is closing.")
            run = self._archive.find_run(arn)
            if run and (run.description["status"], run.description["input"]) != ("RUNNING", given):
                raise ApiError("ExecutionAlreadyExists", f"Execution Already Exists: '{arn}'")
            run = run or self._begin(machine, {"executionArn": arn, "name": name, "input": given})
        return {"executionArn": arn, "startDate": run.description["startDate"]}

    def _begin(self, machine: dict[str, Any], given: dict[str, Any]) -> OpenRun:
        arn, now = given["executionArn"], self._clock.now()
        description = given | {
            "stateMachineArn": machine["stateMachineArn"],
            "status": "RUNNING",
            "startDate": now,
            REAL_START: time.time(),
        }
        folder = self._archive.new_run_folder(machine["name"], given["name"], now)
        run, began = OpenRun(folder, description), time.monotonic()

        def on_end(status: str, **details: str | None) -> None:
            # Whoever sees the ending may wait for its clean-up, so that must have begun by then.
            with run.lock:
                is_whole = run.end(status, self._clock.now(), time.monotonic() - began, **details)
                self._on_end(run.description)
            if is_whole:
                del self._archive.open_runs[folder]
            del self._running[arn]

        interpretation = engine.Interpretation(machine, description, self._clock, run.add, on_end)
        self._archive.open_runs[folder] = run
        try:
            self._unsettled.mkdir(exist_ok=True)
            (self._unsettled / f"{folder.parent.name}@{folder.name}").touch()
            write_json(folder / "machine.json", {key: machine[key] for key in _MACHINE_FIELDS})
            write_json(folder / "execution.json", description)
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)
            del self._archive.open_runs[folder]
            raise
        self._running[arn] = interpretation
        interpretation.start()
        return run

    def _stop(self, request: Request) -> dict[str, Any]:
        with self._starting:
            run = self._running.get(request["executionArn"])
        if run:
            run.stop(request.get("error"), request.get("cause"))
            run.join()
        return {"stopDate": self._archive.run(request["executionArn"]).description["stopDate"]}

    def _send_success(self, request: Request) -> dict[str, Any]:
        _check_json(request["output"], "InvalidOutput", "Invalid Output")
        return self._notify_task(request, lambda run, token: run.complete_task(token, request["output"]))

    def _notify_task(
        self, request: Request, notify: Callable[[engine.Interpretation, str], bool]
    ) -> dict[str, Any]:
        token = request["taskToken"]
        if any(notify(run, token) for run in list(self._running.values())):
            return {}
        try:
            uuid.UUID(token)
        except ValueError:
            raise ApiError("InvalidToken", f"Invalid Token: '{token}'") from None
        raise ApiError("TaskTimedOut", "Task Timed Out: 'Provided task does not exist anymore'")


def _check_json(text: str, code: str, message: str) -> None:
    def refuse(constant: str) -> None:
        raise ValueError(f"Non-standard token {constant}")

    try:
        json.loads(text, parse_constant=refuse)
    except ValueError as error:
        raise ApiError(code, f"{message}: '{error}'") from None
