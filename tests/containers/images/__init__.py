"""The Python and the libraries of AWS's images, which `make images` installs."""

import os
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
INSTALLED = HERE.parents[2] / ".venv" / "images"


def environment(name):
    if not (INSTALLED / name / "installed").exists():
        assert not os.environ.get("CI"), f"`make images` has not installed {name}"
        pytest.skip("needs `make images`")
    return INSTALLED / name


def python(name):
    """The command for an image's Python, without the shims that the local cloud puts on its path."""
    if not (environment(name) / "bin/python").exists():
        return ["env", f"PYTHONPATH={environment(name)}", environment("sklearn-1.9-0") / "bin/python"]
    return ["env", "-u", "PYTHONPATH", environment(name) / "bin/python"]


def add_sklearn(cloud, image, *, online=True):
    """Online, pip would download setuptools. Here it uses the installed one instead."""
    program = [*python("sklearn-1.9-0"), HERE / "sklearn_image.py"]
    pip = ["env", "PIP_NO_BUILD_ISOLATION=0"] if online else []
    cloud.add_image(image, train=[*program, "train"], serve=[*pip, *program, "serve"])


def add_pytorch(cloud, image):
    path = f"PYTHONPATH={environment('pytorch')}"
    cloud.add_image(image, serve=["env", path, sys.executable, HERE / "model_server_image.py", "pytorch"])


def add_huggingface(cloud, image):
    path = os.pathsep.join(
        str(environment(each)) for each in ("huggingface-5.5.3", "huggingface-5.3.0", "pytorch")
    )
    cloud.add_image(
        image,
        serve=["env", f"PYTHONPATH={path}", sys.executable, HERE / "model_server_image.py", "huggingface"],
    )
