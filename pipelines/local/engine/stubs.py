"""Lets a function of the user's answer an integration that the local cloud lacks."""

import json
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from moto.stepfunctions.parser.asl.eval.callback.callback import CallbackOutcomeSuccess

from pipelines.local.clock import Clock
from pipelines.local.engine.tasks import SdkTask

Stub = Callable[[dict[str, Any]], Any]


class _StubFailed(Exception):
    pass


class StubTask(SdkTask):
    """What the stub returns is the reply. A task that waits for its token goes on waiting if that is None."""

    def __init__(self, clock: Clock, stub: Stub) -> None:
        super().__init__(clock)
        self._stub = stub
        self._supported_integration_patterns = {"sync", "sync:2", "waitForTaskToken"}

    def _validate_service_integration_is_supported(self) -> None:
        """The stub supports it."""

    def _normalise_parameters(self, *_: Any, **__: Any) -> None:
        """The stub sees the arguments as the state has them."""

    def _normalise_response(self, *_: Any, **__: Any) -> None:
        """Likewise."""

    def _eval_service_task(self, env: Any, normalised_parameters: dict[str, Any], **_: Any) -> None:
        reply = Future[Any]()

        def call() -> None:
            try:
                reply.set_result(json.loads(json.dumps(self._stub(normalised_parameters), default=str)))
            except BaseException as error:
                reply.set_exception(_StubFailed(f"{type(error).__name__}: {error}"))

        (thread := threading.Thread(target=call, daemon=True)).start()
        while thread.is_alive() and env.is_running():
            thread.join(0.05)
        answer = reply.result() if reply.done() else None
        if self.resource.condition == "waitForTaskToken" and answer is not None:
            token = env.states.context_object.context_object_data["Task"]["Token"]
            if not (task := env.callback_pool_manager.get(token))._notify_event.is_set():
                task.notify(CallbackOutcomeSuccess(token, json.dumps(answer)))
        env.stack.append({} if answer is None else answer)

    def _eval_integration_pattern(self, env: Any, **others: Any) -> None:
        if self.resource.condition == "waitForTaskToken":
            super()._eval_integration_pattern(env, **others)

    def _from_error(self, env: Any, ex: Exception) -> Any:
        if isinstance(ex, _StubFailed):
            return self._get_task_failure_event(env, "States.TaskFailed", str(ex))
        return super()._from_error(env, ex)
