"""Serves `/ping` and `/invocations` from a script's hooks, as the toolkit in a framework's image does.

Usage: model_server.py SCRIPT MODEL_DIR PORT_FILE. The port file appears once the model has loaded.
"""

import hmac
import importlib.util
import io
import json
import os
import sys
import threading
import traceback
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any

CSV, JSON, NPY = "text/csv", "application/json", "application/x-npy"
KEY_VARIABLE, KEY_HEADER = "PIPELINES_SERVER_KEY", "X-Server-Key"

Transform = Callable[[Any, str, str], Any]


class UnsupportedFormat(Exception):
    """A default hook was asked for a content type that it does not know."""


def _media_type(header: str) -> str:
    return header.partition(";")[0].strip().lower()


def default_input_fn(body: Any, content_type: str) -> Any:
    """As in AWS's scikit-learn image, where a single CSV row gives a one-dimensional array."""
    import numpy as np

    kind = _media_type(content_type)
    if kind == CSV:
        return np.genfromtxt(io.StringIO(body), delimiter=",", dtype=np.float32)
    if kind == JSON:
        return np.array(json.loads(body), dtype=np.float32)
    if kind == NPY:
        return np.load(io.BytesIO(body), allow_pickle=False)
    raise UnsupportedFormat(
        f"Content type {content_type!r} needs an input_fn. The default takes {CSV}, {JSON} and {NPY}."
    )


def default_predict_fn(data: Any, model: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch and isinstance(model, torch.nn.Module):  # PyTorch's image works in tensors.
        with torch.no_grad():
            return model.eval()(torch.as_tensor(data)).cpu()
    return model.predict(data) if hasattr(model, "predict") else model(data)


def default_output_fn(prediction: Any, accept: str) -> tuple[bytes | str, str]:
    kind = next((each for each in map(_media_type, accept.split(",")) if each in (CSV, JSON, NPY)), None)
    if kind is None:
        raise UnsupportedFormat(
            f"Accept {accept!r} needs an output_fn. The default gives {CSV}, {JSON} and {NPY}."
        )
    if kind == JSON:
        return _to_json(prediction), kind
    import numpy as np

    buffer = io.BytesIO()
    if kind == CSV:
        np.savetxt(buffer, np.atleast_1d(prediction), delimiter=",", fmt="%s", encoding="utf-8")
    else:
        np.save(buffer, np.asarray(prediction))
    return buffer.getvalue(), kind


def _to_json(value: Any) -> str:
    return json.dumps(value, default=lambda item: item.tolist())


def load(script: Path, model_dir: str) -> Transform:
    sys.path[0] = str(Path.cwd())
    sys.path.insert(0, str(script.parent))
    sys.argv = [str(script)]
    spec = importlib.util.spec_from_file_location(script.stem, script)
    if spec is None or spec.loader is None:
        sys.exit(f"{script.name} is not a Python module, so it cannot serve.")
    module = sys.modules[script.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    hooks = vars(module)
    if "model_fn" not in hooks:
        sys.exit(f"{script.name} has no model_fn(model_dir), so its model cannot be loaded.")
    if "transform_fn" in hooks and hooks.keys() & {"input_fn", "predict_fn", "output_fn"}:
        sys.exit("Cannot use transform_fn together with input_fn, predict_fn or output_fn.")
    model = hooks["model_fn"](model_dir)

    def transform(body: Any, content_type: str, accept: str) -> Any:
        if "transform_fn" in hooks:
            return hooks["transform_fn"](model, body, content_type, accept)
        data = hooks.get("input_fn", default_input_fn)(body, content_type)
        prediction = hooks.get("predict_fn", default_predict_fn)(data, model)
        return hooks.get("output_fn", default_output_fn)(prediction, accept)

    return transform


def respond(transform: Transform, body: bytes, content_type: str, accept: str) -> tuple[int, str, bytes]:
    """The status, content type and body of the reply to one invocation."""
    if accept in ("", "*/*"):
        accept = os.environ.get("SAGEMAKER_DEFAULT_INVOCATIONS_ACCEPT", JSON)
    try:
        reply = transform(
            body.decode() if _media_type(content_type) in (CSV, JSON) else body, content_type, accept
        )
        if isinstance(reply, tuple):
            reply, accept = reply
        if hasattr(reply, "get_data"):  # The toolkit's worker.Response, or Flask's.
            return reply.status_code, reply.content_type, reply.get_data()
        if not isinstance(reply, str | bytes | bytearray):
            reply = _to_json(reply)
        return 200, accept, reply.encode() if isinstance(reply, str) else bytes(reply)
    except UnsupportedFormat as error:
        return 415, "text/plain", str(error).encode()
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return 500, "text/plain", f"{type(error).__name__}: {error}".encode()


def serve(transform: Transform, key: str, port_file: Path) -> None:
    one_at_a_time = threading.Lock()  # An image's workers are processes, so scripts need not be thread-safe.

    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            self._send(200 if self._is_for("/ping") else 404, "text/plain", b"")

        def do_POST(self) -> None:
            if not self._is_for("/invocations"):
                self._send(404, "text/plain", b"")
                return
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with one_at_a_time:
                reply = respond(
                    transform, body, self.headers.get("Content-Type", ""), self.headers.get("Accept", "")
                )
            self._send(*reply)

        def _is_for(self, path: str) -> bool:
            return self.path == path and hmac.compare_digest(
                self.headers.get(KEY_HEADER, "").encode(), key.encode()
            )

        def _send(self, status: int, content_type: str, body: bytes) -> None:
            self.send_response_only(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    class Server(ThreadingTCPServer):  # HTTPServer looks up its own name, which can take seconds.
        request_queue_size = 128
        daemon_threads = True

    with Server(("127.0.0.1", 0), Handler) as server:
        partial = port_file.with_suffix(".partial")
        partial.write_text(str(server.server_address[1]))
        partial.replace(port_file)
        print("The model is loaded.")
        server.serve_forever()


def main() -> None:
    script, model_dir, port_file = sys.argv[1:]
    key = os.environ.pop(KEY_VARIABLE)
    serve(load(Path(script), model_dir), key, Path(port_file))


if __name__ == "__main__":
    main()
