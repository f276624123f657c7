"""Finds moto's internals, and replaces them for a while."""

import importlib
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest import mock

STATE = "asl.component.state"
COMMON = "asl.component.common"


def moto(path: str) -> Any:
    """A module or class below `moto.stepfunctions.parser`, as in `asl.eval.environment:Environment`."""
    module, _, name = path.partition(":")
    loaded = importlib.import_module(f"moto.stepfunctions.parser.{module}")
    return getattr(loaded, name) if name else loaded


class Patcher(ExitStack):
    def set(self, owner: Any, name: str, value: Any) -> None:
        self.enter_context(mock.patch.object(owner, name, value))

    def set_everywhere(self, name: str, value: Any) -> None:
        """For a name that moto's modules import from one another."""
        for module_name, module in list(sys.modules.items()):
            if module_name.startswith("moto.stepfunctions.parser") and hasattr(module, name):
                self.set(module, name, value)

    def wrap(self, owner: Any, name: str | None = None) -> Callable[[Callable[..., Any]], None]:
        """Replace a method, by default the decorated function's namesake. It gets the original first."""

        def decorate(replacement: Callable[..., Any]) -> None:
            method = name or replacement.__name__
            original = getattr(owner, method)
            self.set(owner, method, lambda *args, **kwargs: replacement(original, *args, **kwargs))

        return decorate
