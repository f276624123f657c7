"""EventBridge: hands the ending of an execution to the functions whose rules match it."""

import sys
import threading
from collections.abc import Mapping
from typing import Any

from pipelines.local.aws.functions import Functions
from pipelines.local.clock import Clock

# Lambda tries an asynchronous call again after one minute, and after two more.
_RETRY_WAITS = (0, 60, 120)


class Events:
    def __init__(self, functions: Functions, clock: Clock) -> None:
        self._functions, self._clock = functions, clock
        self._rules: dict[str, tuple[Mapping[str, Any], str]] = {}
        self._deliveries: list[threading.Thread] = []
        self._lock = threading.Lock()

    def put_rule(self, name: str, pattern: Mapping[str, Any], function: str) -> None:
        self._rules[name] = pattern, function

    def execution_ended(self, description: dict[str, Any]) -> None:
        times = {key: int(description[key] * 1000) for key in ("startDate", "stopDate")}
        event = {
            "source": "aws.states",
            "detail-type": "Step Functions Execution Status Change",
            "detail": {"error": None, "cause": None, "output": None} | description | times,
        }
        for pattern, function in list(self._rules.values()):
            if _matches(pattern, event):
                self._clock.add_actors(1)
                delivery = threading.Thread(target=self._deliver, args=(function, event), daemon=True)
                with self._lock:
                    self._deliveries = [*filter(threading.Thread.is_alive, self._deliveries), delivery]
                    delivery.start()

    def settle(self) -> None:
        """Return once the events so far have been handled."""
        for delivery in self._deliveries:
            delivery.join()

    def _deliver(self, function: str, event: dict[str, Any]) -> None:
        try:
            for seconds in _RETRY_WAITS:
                self._clock.wait(seconds)
                reply = self._functions.invoke(function, event)
                if "X-Amz-Function-Error" not in reply.headers:
                    return
            print(f"{function} failed: {reply.get_json(force=True)['errorMessage']}", file=sys.stderr)
        finally:
            self._clock.add_actors(-1)


def _matches(pattern: Any, value: Any) -> bool:
    """Exact values only, which is all that a plan's patterns use."""
    if isinstance(pattern, Mapping):
        return isinstance(value, dict) and all(
            _matches(item, value.get(key)) for key, item in pattern.items()
        )
    return value in pattern
