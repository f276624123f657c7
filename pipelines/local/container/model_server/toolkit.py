"""How AWS's two serving toolkits load a script, call its hooks and turn the result into a reply."""

import importlib
import inspect
import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import OLD_FLASK_VARIABLE

CSV, JSON, NPY = "text/csv", "application/json", "application/x-npy"

HttpReply = tuple[int, str, bytes]
"""The status, the content type and the body."""

_STEPS = ("input_fn", "predict_fn", "output_fn")


class Toolkit:
    """What both toolkits do. A subclass's methods that are named like hooks are its framework's defaults."""

    def __init__(self, program: str, model_dir: str) -> None:
        self._code = Path.cwd()  # The script may leave it.
        self._script = self.import_script(program.removesuffix(".py"))
        if self.hook("transform_fn") and any(hasattr(self._script, name) for name in _STEPS):
            sys.exit("Cannot use transform_fn together with input_fn, predict_fn or output_fn.")
        if not self.hook("model_fn"):
            name = os.environ.get("PIPELINES_PROGRAM", program)
            sys.exit(f"{name} has no model_fn(model_dir), so its model cannot be loaded.")
        self._model = self.load(model_dir)

    def import_script(self, module: str) -> object:
        return importlib.import_module(module)

    def load(self, model_dir: str) -> Any:
        return self.call("model_fn", model_dir)

    def hook(self, name: str) -> Any:
        return getattr(self._script, name, None) or getattr(self, name, None)

    def call(self, name: str, *arguments: Any) -> Any:
        return self.hook(name)(*arguments)

    def invoke(self, body: bytes, headers: dict[str, str]) -> HttpReply:
        content_type, accept = headers.get("Content-Type", JSON), headers.get("Accept", "*/*")
        if accept == "*/*":
            accept = os.environ.get("SAGEMAKER_DEFAULT_INVOCATIONS_ACCEPT", JSON)
        try:
            data = body.decode() if self.is_text(content_type) else body
            if self.hook("transform_fn"):
                return self.reply(self.call("transform_fn", self._model, data, content_type, accept), accept)
            prediction = self.call("predict_fn", self.call("input_fn", data, content_type), self._model)
            return self.reply(self.call("output_fn", prediction, accept), accept)
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            message = f"{type(error).__name__}: {error}{self._place_of(error)}"
            return self.status_of(error), "text/plain", message.encode()

    def _place_of(self, error: BaseException) -> str:
        """The innermost frame in the user's own code, if there is one."""
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            path = Path(frame.filename).resolve()
            if path.is_relative_to(self._code) and path.is_file() and not path.name.startswith("pipelines_"):
                return f" ({path.relative_to(self._code)}, line {frame.lineno}, in {frame.name})"
        return ""

    def status_of(self, error: BaseException) -> int:
        return 500

    def is_text(self, content_type: str) -> bool:
        """The whole header must match, so `text/csv; charset=utf-8` reaches `input_fn` as bytes."""
        return content_type in (CSV, JSON)

    def reply(self, result: Any, accept: str) -> HttpReply:
        raise NotImplementedError


class ContainersToolkit(Toolkit):
    """`sagemaker-containers`, where a hook's result is returned from a Flask view."""

    def output_fn(self, prediction: Any, accept: str) -> Any:
        from sagemaker_containers.beta.framework import encoders

        return encoders.encode(prediction, accept), accept

    def reply(self, result: Any, accept: str) -> HttpReply:
        from sagemaker_containers.beta.framework import worker

        if isinstance(result, tuple):
            result = worker.Response(result[0], mimetype=result[1])
        elif isinstance(result, str | bytes | bytearray):
            result = worker.Response(result, mimetype="text/html")
        elif isinstance(result, dict if os.environ.get(OLD_FLASK_VARIABLE) else dict | list):
            result = worker.Response(json.dumps(result, sort_keys=True, separators=(",", ":")) + "\n")
        elif not hasattr(result, "get_data"):
            raise TypeError(
                f"The script returned a {type(result).__name__}. This image takes a string, bytes, a dict, "
                "a worker.Response, or a tuple of the body and its content type."
            )
        return result.status_code, result.content_type, result.get_data()


class InferenceToolkit(Toolkit):
    """`sagemaker-inference`, where each hook may take a last argument `context`."""

    def load(self, model_dir: str) -> Any:
        self._context = ServingContext(model_dir)
        if self.hook("pre_model_fn"):
            self.call("pre_model_fn", model_dir)
        model = self.call("model_fn", model_dir)
        if self.hook("model_warmup_fn"):
            self.call("model_warmup_fn", model_dir, model)
        return model

    def call(self, name: str, *arguments: Any) -> Any:
        hook: Callable[..., Any] = self.hook(name)
        count = len(inspect.signature(hook).parameters)
        if count not in (len(arguments), len(arguments) + 1):
            raise TypeError(f"{name} takes {count} arguments but {len(arguments)} were given.")
        return hook(*(*arguments, self._context)[:count])

    def invoke(self, body: bytes, headers: dict[str, str]) -> HttpReply:
        self._context.headers = headers
        return super().invoke(body, headers)

    def status_of(self, error: BaseException) -> int:
        from sagemaker_inference.errors import BaseInferenceToolkitError

        return int(error.status_code) if isinstance(error, BaseInferenceToolkitError) else 500

    def reply(self, result: Any, accept: str) -> HttpReply:
        body, content_type = result[:2] if isinstance(result, tuple) else (result, accept)
        if not isinstance(body, str | bytes | bytearray):
            body = json.dumps(body, indent=2)
        return 200, content_type, body.encode() if isinstance(body, str) else bytes(body)


class ServingContext:
    """The parts of TorchServe's `Context` that scripts read."""

    model_name = "model"

    def __init__(self, model_dir: str) -> None:
        self.system_properties = {"model_dir": model_dir, "gpu_id": None, "batch_size": 1}
        self.headers: dict[str, str] = {}

    def get_request_header(self, index: int, name: str) -> str | None:
        return self.headers.get(name)

    def get_all_request_header(self, index: int) -> dict[str, str]:
        return self.headers
