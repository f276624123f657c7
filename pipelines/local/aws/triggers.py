"""Starts runs as a template's triggers would on AWS: on the clock, and when a marker is written to S3."""

import json
import sys
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from pipelines.functions import start_run
from pipelines.local.clock import Clock
from pipelines.specs.triggers import Schedule

_TICK = 0.1


@dataclass
class _Timer:
    schedule: Schedule
    due: float | None


class TriggerRunner:
    """Nothing fires for the time in which the cloud was closed. A jump of the clock fires each schedule once."""

    def __init__(self, clock: Clock, client: Callable[[str], Any]) -> None:
        self._clock, self._client = clock, client
        self._timers: dict[str, list[_Timer]] = {}
        self._new_data: dict[str, list[dict[str, Any]]] = {}
        self._starts: list[threading.Thread] = []
        self._lock, self._closing = threading.RLock(), threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)
        self._ahead = 0.0

    def put(self, machine: str, triggers: dict[str, Any]) -> None:
        """A schedule that is deployed again keeps its next time."""
        with self._lock:
            known = self._timers.get(machine, [])
            self._timers[machine] = [
                next((timer for timer in known if timer.schedule == schedule), None)
                or _Timer(schedule, schedule.next_after(self._now()))
                for schedule in (Schedule(**each) for each in triggers.get("schedules", ()))
            ]
            self._new_data[machine] = [each | {"machine": machine} for each in triggers.get("new_data", ())]

    def start(self) -> None:
        """Once the folder's records have moved the clock ahead, which must not shift a schedule's hour."""
        with self._lock:
            self._ahead = 0 if self._clock.is_simulated else self._clock.unskipped() - time.time()
            for timer in (timer for each in self._timers.values() for timer in each):
                timer.due = timer.schedule.next_after(self._now())
        self._ticker.start()

    def object_created(self, bucket: str, key: str) -> None:
        detail = {"bucket": {"name": bucket}, "object": {"key": key, "sequencer": uuid.uuid4().hex}}
        event = {"detail-type": "Object Created", "detail": detail}
        for trigger in [each for listed in list(self._new_data.values()) for each in listed]:
            if self._ticker.is_alive() and key.rpartition("/")[2] == trigger["marker"]:
                self._in_background(trigger["machine"], start_run.start, trigger, event)

    def seconds_to_next(self) -> float | None:
        with self._lock:
            times = [timer.due for each in self._timers.values() for timer in each if timer.due is not None]
            return min(times) - self._now() if times else None

    def settle(self) -> bool:
        """Return once all that is due has been started. Gives whether any start was under way."""
        self._fire_due()
        starts = list(filter(threading.Thread.is_alive, self._starts))
        for start in starts:
            start.join()
        return bool(starts)

    def close(self) -> None:
        self._closing.set()
        if self._ticker.is_alive():
            self._ticker.join()
        for start in self._starts:
            start.join()

    def _now(self) -> float:
        return self._clock.unskipped() - self._ahead

    def _tick(self) -> None:
        while not self._closing.wait(_TICK):
            self._fire_due()

    def _fire_due(self) -> None:
        with self._lock:
            for machine, timer in [
                (machine, timer) for machine, each in self._timers.items() for timer in each
            ]:
                if timer.due is not None and timer.due <= self._now():
                    while timer.due is not None and timer.due <= self._now():
                        timer.due = timer.schedule.next_after(timer.due)
                    self._in_background(machine, self._start, machine, timer.schedule.input)

    def _start(self, machine: str, run_input: object) -> None:
        self._client("stepfunctions").start_execution(stateMachineArn=machine, input=json.dumps(run_input))

    def _in_background(self, machine: str, start: Callable[..., object], *arguments: object) -> None:
        def run() -> None:
            try:
                start(*arguments)
            except (BotoCoreError, ClientError) as error:
                if "StateMachineDoesNotExist" not in str(error):
                    print(f"A trigger could not start {machine}: {error}", file=sys.stderr)

        with self._lock:
            (thread := threading.Thread(target=run, daemon=True)).start()
            self._starts = [*filter(threading.Thread.is_alive, self._starts), thread]
