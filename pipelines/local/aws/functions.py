"""Lambda: runs the real handlers, in this process, each call on a thread of its own."""

import ctypes
import importlib
import json
import re
import sys
import threading
import time
import traceback
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, ClassVar

from werkzeug.wrappers import Request, Response

from pipelines.functions.lib.clock import SLEEP
from pipelines.local.api import ApiError, RoutedCall, body_of, signed_for
from pipelines.local.aws.iam import ROLE, Role
from pipelines.local.clock import Clock
from pipelines.specs.aws.function import MEMORY_MB

_INVOKE = re.compile(r"/2015-03-31/functions/([^/]+)/invocations")


@dataclass
class _Context:
    """Lambda's context object. `deadline` is ours."""

    deadline: float
    function_name: str
    invoked_function_arn: str
    aws_request_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    function_version: str = "$LATEST"
    memory_limit_in_mb: str = str(MEMORY_MB)
    identity: None = None
    client_context: None = None

    @property
    def log_group_name(self) -> str:
        return f"/aws/lambda/{self.function_name}"

    @property
    def log_stream_name(self) -> str:
        return f"[{self.function_version}]{self.aws_request_id}"

    def get_remaining_time_in_millis(self) -> int:
        return int((self.deadline - time.monotonic()) * 1000)


@dataclass(frozen=True)
class _Function:
    name: str
    handler: str
    timeout_seconds: int
    role: Role | None


class _TimedOut(BaseException):
    """Ends a handler's thread, whatever it catches."""


class _UserModules:
    """Imports the modules that hold users' own code. Each is named after its contents, so none is ever stale."""

    sources: ClassVar[dict[str, str]] = {}

    @classmethod
    def find_spec(cls, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, cls) if name in cls.sources else None  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @classmethod
    def exec_module(cls, module: ModuleType) -> None:
        exec(compile(cls.sources[module.__name__], f"{module.__name__}.py", "exec"), vars(module))


class Functions:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._by_name: dict[str, _Function] = {}

    def register(
        self,
        name: str,
        handler: str,
        timeout_seconds: int,
        user_code: Mapping[str, str],
        statements: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """With `statements`, the function may make only the calls that they allow."""
        role = None if statements is None else Role(name, statements)
        self._by_name[name] = _Function(name, handler, timeout_seconds, role)
        if role:  # A cold start: the module may hold a client with an earlier role, or of an earlier cloud.
            for module in user_code:
                sys.modules.pop(module, None)
        _UserModules.sources.update(user_code)
        if user_code and _UserModules not in sys.meta_path:
            sys.meta_path.append(_UserModules)

    def route(self, request: Request) -> RoutedCall | None:
        if signed_for(request, "lambda") and (function := _INVOKE.fullmatch(request.path)):
            return "Invoke", lambda: self.invoke(function[1], body_of(request))
        return None

    def invoke(self, name_or_arn: str, event: Any) -> Response:
        function = self._by_name.get(name_or_arn.rpartition(":")[2])
        if function is None:
            raise ApiError("ResourceNotFoundException", f"Function not found: {name_or_arn}", 404)
        context = _Context(time.monotonic() + function.timeout_seconds, function.name, name_or_arn)
        reply = Future[Response]()
        thread = threading.Thread(target=self._run, args=(function, event, context, reply), daemon=True)
        thread.start()
        while thread.is_alive() and (left := context.get_remaining_time_in_millis()) > 0:
            thread.join(left / 1000)
        if reply.done():
            return reply.result()
        if (
            thread.is_alive()
        ):  # Python has no other way to end a thread. One that is blocked ends when it wakes.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_TimedOut)
            )
        return _failure(
            "Sandbox.Timedout", f"Task timed out after {function.timeout_seconds:.2f} seconds", []
        )

    def _run(self, function: _Function, event: Any, context: _Context, reply: Future[Response]) -> None:
        def sleep(seconds: float) -> None:
            """The time that the clock skips counts too."""
            real, simulated = time.monotonic(), self._clock.now()
            self._clock.wait(seconds)
            context.deadline -= max(
                min(seconds, self._clock.now() - simulated) - (time.monotonic() - real), 0
            )
            if context.get_remaining_time_in_millis() <= 0:
                raise _TimedOut

        SLEEP.set(sleep)
        ROLE.set(function.role)
        module, _, attribute = function.handler.rpartition(".")
        with suppress(_TimedOut):
            try:
                result = getattr(importlib.import_module(module), attribute)(event, context)
                reply.set_result(
                    Response(json.dumps(result, allow_nan=False), content_type="application/json")
                )
            except (Exception, SystemExit) as error:
                frames = traceback.format_tb(error.__traceback__)[1:]
                reply.set_result(_failure(type(error).__name__, str(error), frames))


def _failure(kind: str, message: str, frames: list[str]) -> Response:
    body = {"errorMessage": message, "errorType": kind, "stackTrace": frames}
    return Response(json.dumps(body), headers={"X-Amz-Function-Error": "Unhandled"})
