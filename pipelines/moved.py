"""Keeps alive the import paths of earlier releases, whose modules have moved since."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "specs.trainer": {"MANAGED_OUTPUT": "specs.jobs.trainer.MANAGED_OUTPUT"},
}
"""For each old module, where its names are now. All paths are below `pipelines`."""


class _Finder:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        return ModuleSpec(name, self) if package == "pipelines" and module in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for old_name, path in MOVED[module.__name__.partition(".")[2]].items():
            home, _, name = path.rpartition(".")
            setattr(module, old_name, getattr(import_module(f"pipelines.{home}"), name))


def install() -> None:
    sys.meta_path.append(_Finder())
