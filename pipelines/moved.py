"""Keeps alive the import paths of earlier releases, whose modules have moved since."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "specs.trainer": ["specs.jobs.trainer"],
    "stages.calls": ["stages.core.calls"],
    "stages.deploy": ["stages.release.deploy"],
    "stages.model": ["stages.release.model"],
    "stages.preprocessing": ["stages.training.preprocessing"],
    "stages.registry": ["stages.release.registry"],
    "stages.repack": ["stages.release.repack"],
    "stages.retraining": ["stages.training.retraining"],
    "stages.stage": ["stages.core.stage", "stages.core.compatibility"],
    "stages.trial": ["stages.release.staging"],
}
"""For each old module, those that have its names now. All paths are below `pipelines`."""
RENAMED = {"StagingTest": "Trial", "DEFAULT_RETRIES": "PATIENT", "FEW_RETRIES": "BRIEF"}
"""The old name of what has a new one."""


class _Finder:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        return ModuleSpec(name, self) if package == "pipelines" and module in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for home in MOVED[module.__name__.partition(".")[2]]:
            names = vars(import_module(f"pipelines.{home}")).items()
            vars(module).update({RENAMED.get(name, name): each for name, each in names if name[0] != "_"})


def install() -> None:
    sys.meta_path.append(_Finder())
