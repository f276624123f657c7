"""What a machine reaches outside itself: other services, and the time."""

import threading
import time
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cache
from types import SimpleNamespace
from typing import Any

from botocore.config import Config

from pipelines.local.clock import Clock
from pipelines.local.engine.patches.patcher import COMMON, STATE, Patcher, moto
from pipelines.local.engine.stubs import Stub, StubTask
from pipelines.local.engine.tasks import SageMakerTask, SdkTask, UnsupportedTask, call_of, iso_time

_AS_IN_MOTO = ("dynamodb", "events", "lambda", "sns", "sqs", "states")


def integrations(patch: Patcher, clock: Clock, session: Any, stubs: Mapping[str, Stub]) -> None:
    """moto has no optimized SageMaker task, and makes a new client for every call."""
    lock = threading.Lock()
    config = Config(
        parameter_validation=False,
        retries={"total_max_attempts": 1},
        read_timeout=900,
        max_pool_connections=256,
    )

    @cache
    def client(service: str) -> Any:
        with lock:
            return session.client(service, config=config)

    patch.set_everywhere("boto_client_for", lambda region, service, state_credentials=None: client(service))
    ours: dict[str, Callable[[], Any]] = {
        "aws-sdk": lambda: SdkTask(clock),
        "sagemaker": lambda: SageMakerTask(clock, client("sagemaker")),
    }

    @patch.wrap(moto(f"{STATE}.exec.state_task.state_task_factory"))
    def state_task_service_for(original: Any, service_name: str) -> Any:
        if service_name in ours:
            return ours[service_name]()
        return original(service_name) if service_name in _AS_IN_MOTO else UnsupportedTask(clock)

    @patch.wrap(moto("asl.parse.preprocessor"))
    def state_task_for(original: Any, resource: Any) -> Any:
        stub = stubs.get(call_of(resource)) if hasattr(resource, "api_action") else None
        return StubTask(clock, stub) if stub else original(resource)


def nested_machines(patch: Patcher) -> None:
    """moto's `states:startExecution` does not turn a state's field names into the API's, nor back."""
    task = moto(f"{STATE}.exec.state_task.service.state_task_service_sfn:StateTaskServiceSfn")

    def rename(fields: dict[str, Any], case: Callable[[str], str]) -> None:
        for name in list(fields):
            fields[case(name[0]) + name[1:]] = fields.pop(name)

    @patch.wrap(task)
    def _normalise_parameters(original: Any, self: Any, parameters: dict[str, Any], **others: Any) -> None:
        original(self, parameters, **others)
        rename(parameters, str.lower)

    @patch.wrap(task)
    def _normalise_response(original: Any, self: Any, response: dict[str, Any], **others: Any) -> None:
        response.update(
            {key: iso_time(value) for key, value in response.items() if isinstance(value, datetime)}
        )
        rename(response, str.upper)


def timing(patch: Patcher, clock: Clock) -> None:
    """Waits, retries and timestamps follow our clock, and times in a state's data are strings."""
    patch.set(
        moto("asl.eval.event.event_manager:EventManager"),
        "_get_current_timestamp",
        staticmethod(clock.datetime),
    )
    # A retrier cannot be interrupted, so it never takes more than a moment of real time.
    patch.set(
        moto(f"{COMMON}.retry.retrier_decl"),
        "time",
        SimpleNamespace(sleep=lambda seconds: _pause(clock, seconds)),
    )

    @patch.wrap(moto(f"{STATE}.wait.wait_function.wait_function:WaitFunction"))
    def _wait_interval(original: Any, self: Any, env: Any, wait_seconds: int) -> None:
        history = env.event_manager._history_event_list
        clock.wait(min(wait_seconds, history.deadline - clock.now()), lambda: not env.is_running())
        history.check_deadline()

    @patch.wrap(moto(f"{STATE}.wait.wait_function.timestamp:Timestamp"))
    def _get_wait_seconds(original: Any, self: Any, env: Any) -> int:
        # moto subtracts this computer's local time from a time in UTC.
        error = datetime.now() - clock.datetime().replace(tzinfo=None)
        return int(original(self, env) + round(error.total_seconds()))

    @patch.wrap(moto(f"{STATE}.state:CommonStateField"))
    def _eval_state_input(original: Any, self: Any, env: Any) -> None:
        env.states.context_object.context_object_data["State"]["EnteredTime"] = iso_time(clock.datetime())
        original(self, env)


def _pause(clock: Clock, seconds: float) -> None:
    end = time.monotonic() + 0.25
    clock.wait(seconds, lambda: time.monotonic() > end)
