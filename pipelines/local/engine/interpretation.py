"""One execution, in moto's interpreter."""

import json
import math
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from pipelines.constants import LAST_EVENTS
from pipelines.local.clock import Clock
from pipelines.local.engine.parser import program_of
from pipelines.local.engine.patches.patcher import moto
from pipelines.local.engine.preloading import preload
from pipelines.local.engine.tasks import iso_time

_callbacks = moto("asl.eval.callback.callback")
_details = moto("asl.eval.evaluation_details")
_states = moto("asl.eval.program_state")

_POLL_SECONDS = 0.05
_IDLE_SECONDS = 0.5
# A task is not interrupted in the middle of a call, or the clean-up could miss what the call creates.
_GRACE_SECONDS = 10


class Interpretation(threading.Thread):
    """Runs an execution. `on_event` gets each history event except the last; `on_end` gets the outcome."""

    def __init__(
        self,
        machine: dict[str, Any],
        execution: dict[str, Any],
        clock: Clock,
        on_event: Callable[[dict[str, Any]], None],
        on_end: Callable[..., None],
    ) -> None:
        super().__init__(name=execution["name"], daemon=True)
        self.machine_arn: str = machine["stateMachineArn"]
        self._clock, self._on_end = clock, on_end
        self._definition = json.loads(machine["definition"])
        self._program = program_of(self._definition)
        self._env = _environment(machine, execution)
        self._env.next_state_name = self._program.start_at.start_at_name
        self._woken = threading.Event()
        limit = self._program.timeout_seconds
        self._deadline = execution["startDate"] + (limit.timeout_seconds if limit else math.inf)
        self._env.event_manager._history_event_list = _History(on_event, self._deadline, self._check_deadline)
        _leave_out_endings(self._env.event_manager)
        self._started_with = {"input": execution["input"], "roleArn": machine["roleArn"]}

    def start(self) -> None:
        self._env.event_manager.add_event(
            context=self._env.event_history_context,
            event_type="ExecutionStarted",
            event_details={"executionStartedEventDetails": self._started_with},
            update_source_event_id=False,
        )
        self._clock.add_actors(1)
        super().start()

    def stop(self, error: str | None, cause: str | None) -> None:
        """Returns at once. `join` waits for the end."""
        self._env.set_stop(stop_date=self._clock.datetime(), error=error, cause=cause)
        self._woken.set()

    def complete_task(self, token: str, output: str) -> bool:
        """Like `fail_task` and `heartbeat`, returns whether a task was waiting for this token."""
        return self._answer(token, _callbacks.CallbackOutcomeSuccess(token, output))

    def fail_task(self, token: str, error: str | None, cause: str | None) -> bool:
        return self._answer(token, _callbacks.CallbackOutcomeFailure(token, error, cause))

    def heartbeat(self, token: str) -> bool:
        if task := self._waiting_task(token):
            task.notify_heartbeat()
        return task is not None

    def run(self) -> None:
        worker = threading.Thread(target=self._evaluate, daemon=True)
        worker.start()
        (preloader := threading.Thread(target=self._preload, daemon=True)).start()
        while not self._woken.wait(None if self._deadline == math.inf else _POLL_SECONDS):
            self._check_deadline()
        for _ in range(round(_GRACE_SECONDS / _POLL_SECONDS)):
            for task in list(self._env.callback_pool_manager._pool.values()):
                task.interrupt_all()
            worker.join(_POLL_SECONDS)
            if not worker.is_alive():
                break
        preloader.join()
        try:
            status, details = self._outcome()
            self._on_end(status, **details)
        finally:
            self._clock.add_actors(-1)

    def _preload(self) -> None:
        """Once the run waits for a job, load what its later states need."""
        history, seen = self._env.event_manager._history_event_list, -1
        while len(history) != seen and not self._woken.is_set():
            seen = len(history)
            self._woken.wait(_IDLE_SECONDS)
        preload(self._definition, self._program, self._woken.is_set)

    def _evaluate(self) -> None:
        try:
            self._program._eval_body(self._env)
        finally:
            self._woken.set()

    def _check_deadline(self) -> None:
        if self._clock.now() >= self._deadline and self._env.is_running():
            self._env.set_timed_out()
            self._woken.set()

    def _outcome(self) -> tuple[str, dict[str, Any]]:
        state = self._env._program_state
        if isinstance(state, _states.ProgramEnded):
            return "SUCCEEDED", {"output": json.dumps(self._env.states.get_input(), separators=(",", ":"))}
        if isinstance(state, _states.ProgramStopped):
            return "ABORTED", {"error": state.error, "cause": state.cause}
        if isinstance(state, _states.ProgramTimedOut):
            return "TIMED_OUT", {}
        failure = getattr(state, "error", None) or {}
        return "FAILED", {"error": failure.get("error"), "cause": failure.get("cause")}

    def _waiting_task(self, token: str) -> Any:
        task = self._env.callback_pool_manager.get(token)
        return None if task is None or task._notify_event.is_set() or task.consumer_error else task

    def _answer(self, token: str, outcome: Any) -> bool:
        with self._env._state_mutex:  # Of two answers at once, one is refused.
            if task := self._waiting_task(token):
                task.notify(outcome)
        return task is not None


class _History:
    """Takes the place of moto's list of events, which all the branches of an execution share."""

    def __init__(
        self, on_event: Callable[[dict[str, Any]], None], deadline: float, check_deadline: Callable[[], None]
    ) -> None:
        self._on_event, self._count = on_event, 0
        self.deadline, self.check_deadline = deadline, check_deadline

    def __len__(self) -> int:
        return self._count

    def append(self, event: dict[str, Any]) -> None:
        self._count += 1
        self._on_event(event | {"timestamp": datetime.fromisoformat(event["timestamp"]).timestamp()})
        self.check_deadline()


def _leave_out_endings(events: Any) -> None:
    """moto records a failed branch as the end of the execution, even if the error is then caught."""
    add_event = events.add_event
    events.add_event = lambda context, event_type, **others: (
        context.source_event_id if event_type in LAST_EVENTS else add_event(context, event_type, **others)
    )


def _environment(machine: dict[str, Any], execution: dict[str, Any]) -> Any:
    arn, role = machine["stateMachineArn"], machine["roleArn"]
    region, account = arn.split(":")[3:5]
    started = iso_time(datetime.fromtimestamp(execution["startDate"], UTC))
    details = _details.EvaluationDetails(
        _details.AWSExecutionDetails(account, region, role),
        _details.ExecutionDetails(
            execution["executionArn"], execution["name"], role, json.loads(execution["input"]), started
        ),
        _details.StateMachineDetails(arn, machine["name"], "STANDARD", machine["definition"]),
    )
    worker = moto("backend.execution_worker:ExecutionWorker")(details, None, None, {})
    return worker._get_evaluation_environment()
