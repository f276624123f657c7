"""Loads the parts of `stepfunctions` 2.3.0 that we build on.

Its own `__init__` needs `pkg_resources` and sagemaker 2, takes seconds, and sets the root logger to ERROR.
So the package objects are made here without running it. What it would have imported loads on first use,
which keeps `from stepfunctions.steps import TrainingStep` working.
"""

import importlib
import importlib.util
import logging
import sys
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

VERSION = "2.3.0"


def _empty_package(name: str, on_missing: Callable[[ModuleType, str], Any]) -> ModuleType:
    spec = importlib.util.find_spec(name)
    if spec is None:
        raise ModuleNotFoundError(f"No module named {name!r}. Install stepfunctions=={VERSION}.", name=name)
    package = sys.modules[name] = importlib.util.module_from_spec(spec)

    def missing(attribute: str) -> Any:
        if attribute.startswith("__") and attribute != "__all__":
            raise AttributeError(attribute)
        if importlib.util.find_spec(f"{name}.{attribute}"):
            return importlib.import_module(f"{name}.{attribute}")
        return on_missing(package, attribute)

    vars(package)["__getattr__"] = missing
    return package


def _run_real_init(package: ModuleType, attribute: str) -> Any:
    loader: Any = package.__loader__
    loader.exec_module(package)
    del vars(package)["__getattr__"]
    return getattr(package, attribute)


def _top_level_name(package: ModuleType, attribute: str) -> Any:
    if attribute == "set_stream_logger":
        return _set_stream_logger
    raise AttributeError(f"module 'stepfunctions' has no attribute {attribute!r}")


def _set_stream_logger(level: int = logging.INFO) -> None:
    """The one function of the real `__init__`, with which most of its users' notebooks begin."""
    logger = logging.getLogger("stepfunctions")
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stdout)], False
    logger.setLevel(level)


def _load_states() -> Any:
    if "stepfunctions" in sys.modules:
        return importlib.import_module("stepfunctions.steps.states")
    top = _empty_package("stepfunctions", _top_level_name)
    vars(top).update(__version__=VERSION, __useragent__="aws-step-functions-data-science-sdk-python")
    logging.getLogger("stepfunctions").addHandler(logging.NullHandler())
    steps = vars(top)["steps"] = _empty_package("stepfunctions.steps", _run_real_init)
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        module = importlib.import_module("stepfunctions.steps.states")
    for name in "Catch Chain Choice Fail FrozenGraph Graph Map Parallel Pass Retry Succeed Task Wait".split():  # noqa: SIM905
        setattr(steps, name, getattr(module, name))
    return module


states = _load_states()


def load_workflow() -> Any:
    """`stepfunctions.workflow`, without its complaints that IPython is missing. It imports boto3."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        return importlib.import_module("stepfunctions.workflow")
    finally:
        logging.disable(before)
