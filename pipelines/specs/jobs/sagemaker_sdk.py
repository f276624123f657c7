"""Imports the SageMaker SDK, version 2 or 3, only when it is needed."""

import contextlib
import importlib
import os
import sys
from typing import Any


def import_sagemaker(in_version_2: str, in_version_3: str) -> Any:
    """A module, by its name in each version of the SDK."""
    os.environ.setdefault("SAGEMAKER_SUPPRESS_V2_WARNING", "1")
    # The import logs to standard output, where a command may be writing JSON.
    with contextlib.redirect_stdout(sys.stderr):
        try:
            return importlib.import_module(in_version_2)
        except ModuleNotFoundError:
            return importlib.import_module(in_version_3)


def is_instance(value: object, class_name: str) -> bool:
    """Whether a value is of one of the SDK's classes. Decided by name, so that the SDK is not imported."""
    return any(
        each.__name__ == class_name and each.__module__.startswith("sagemaker")
        for each in type(value).__mro__
    )
