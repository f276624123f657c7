"""Runs in an image, whose Python may be old: runs the user's script, or imports it and re-exports its hooks.

A job or a model names this file as its program where the toolkit could not use the script directly.
`PIPELINES_PROGRAM` is the script's path, and `PIPELINES_SERIAL_POSITION` its place among several containers.
"""

import importlib
import os
import runpy
import sys
from pathlib import Path
from typing import Any

# The toolkit imports its program by module name, which cannot hold a "/". With the script's own folder on the
# path, the script finds the same modules as under `python folder/script.py`.
_path = Path(__file__).parent / os.environ["PIPELINES_PROGRAM"]
sys.path.insert(0, str(_path.parent))
if __name__ == "__main__":
    runpy.run_path(str(_path), run_name="__main__")
    sys.exit()
_script = importlib.import_module(_path.stem)


def __getattr__(name: str) -> Any:
    return getattr(_script, name)


def _for_next_container(reply: Any, accept: str) -> Any:
    """Flask adds `; charset=utf-8` to a text type, and the next container's default `input_fn` refuses that."""
    from sagemaker_containers.beta.framework import worker

    if isinstance(reply, tuple):
        reply, accept = reply
    if isinstance(reply, (str, bytes)):
        reply = worker.Response(reply, mimetype=accept)
    if getattr(reply, "mimetype", "").startswith("text/"):
        reply.content_type = reply.mimetype
        reply.set_data(reply.get_data().rstrip(b"\r\n"))  # XGBoost reads a final newline as one more row.
    return reply


def _transform_fn(model: Any, body: Any, content_type: str, accept: str) -> Any:
    return _for_next_container(_script.transform_fn(model, body, content_type, accept), accept)


def _output_fn(prediction: Any, accept: str) -> Any:
    from sagemaker_containers.beta.framework import encoders

    return _for_next_container(getattr(_script, "output_fn", encoders.encode)(prediction, accept), accept)


def _input_fn(body: Any, content_type: str) -> Any:
    """The scikit-learn image's default, except that one CSV row stays a matrix, which `predict` needs."""
    from sagemaker_containers.beta.framework import content_types, encoders

    array = encoders.decode(body, content_type)
    if content_type == content_types.CSV:
        array = array.reshape(len(body.splitlines()), -1)
    return array.astype("float32") if content_type in content_types.UTF8_TYPES else array


_position = os.environ.get("PIPELINES_SERIAL_POSITION")
if _position == "first" and hasattr(_script, "transform_fn"):
    transform_fn = _transform_fn
elif _position == "first":
    output_fn = _output_fn
elif _position == "last" and not vars(_script).keys() & {"input_fn", "predict_fn", "transform_fn"}:
    input_fn = _input_fn
