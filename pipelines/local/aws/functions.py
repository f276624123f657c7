"""Lambda: runs the real handlers, in this process."""

import importlib
import json
import re
import time
import traceback
from dataclasses import dataclass
from typing import Any

from werkzeug.wrappers import Request, Response

from pipelines.functions.lib.clock import SLEEP
from pipelines.local.api import ApiError, Route, body_of, signed_for
from pipelines.local.clock import Clock
from pipelines.specs.aws.function import Function

_INVOKE = re.compile(r"/2015-03-31/functions/([^/]+)/invocations")


@dataclass(frozen=True)
class _Context:
    """The part of Lambda's context that our handlers use."""

    deadline: float

    def get_remaining_time_in_millis(self) -> int:
        return int((self.deadline - time.monotonic()) * 1000)


class Functions:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._by_name: dict[str, Function] = {}

    def register(self, name: str, function: Function) -> None:
        self._by_name[name] = function

    def route(self, request: Request) -> Route | None:
        if signed_for(request, "lambda") and (function := _INVOKE.fullmatch(request.path)):
            return "Invoke", lambda: self.invoke(function[1], body_of(request))
        return None

    def invoke(self, name_or_arn: str, event: Any) -> Response:
        function = self._by_name.get(name_or_arn.rpartition(":")[2])
        if function is None:
            raise ApiError("ResourceNotFoundException", f"Function not found: {name_or_arn}", 404)
        module, _, attribute = function.handler.rpartition(".")
        handler = getattr(importlib.import_module(module), attribute)
        SLEEP.set(self._clock.wait)
        try:
            reply = handler(event, _Context(time.monotonic() + function.timeout_seconds))
            return Response(json.dumps(reply, allow_nan=False), content_type="application/json")
        except Exception as error:
            failure = {
                "errorMessage": str(error),
                "errorType": type(error).__name__,
                "stackTrace": traceback.format_tb(
                    error.__traceback__.tb_next if error.__traceback__ else None
                ),
            }
            return Response(json.dumps(failure), headers={"X-Amz-Function-Error": "Unhandled"})
