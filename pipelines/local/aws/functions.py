"""Lambda: runs the real handlers, in this process."""

import importlib
import json
import re
import sys
import time
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, ClassVar

from werkzeug.wrappers import Request, Response

from pipelines.functions.lib.clock import SLEEP
from pipelines.local.api import ApiError, RoutedCall, body_of, signed_for
from pipelines.local.clock import Clock

_INVOKE = re.compile(r"/2015-03-31/functions/([^/]+)/invocations")


@dataclass(frozen=True)
class _Context:
    """The part of Lambda's context that our handlers use."""

    deadline: float

    def get_remaining_time_in_millis(self) -> int:
        return int((self.deadline - time.monotonic()) * 1000)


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
        self._by_name: dict[str, tuple[str, int]] = {}

    def register(self, name: str, handler: str, timeout_seconds: int, user_code: Mapping[str, str]) -> None:
        self._by_name[name] = handler, timeout_seconds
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
        (module, _, attribute), timeout_seconds = function[0].rpartition("."), function[1]
        SLEEP.set(self._clock.wait)
        try:
            handler = getattr(importlib.import_module(module), attribute)
            reply = handler(event, _Context(time.monotonic() + timeout_seconds))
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
