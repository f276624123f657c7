"""Finds the template in a user's Python file."""

import importlib.machinery
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from pipelines.cli.failures import Refused, explanation
from pipelines.errors import did_you_mean
from pipelines.templates.base import WorkflowTemplate

_MODULE = "__pipeline__"


@dataclass(frozen=True)
class TemplateFile:
    """`FILE` or `FILE:NAME`, where NAME is a variable or a pipeline's name."""

    path: Path
    name: str | None

    def __str__(self) -> str:
        return f"{self.path}:{self.name}" if self.name else str(self.path)

    def load(self) -> WorkflowTemplate:
        """The one that is named; or else the file's only own one, not counting those that follow another."""
        return self._chosen(self._templates())

    def load_all(self) -> list[WorkflowTemplate]:
        """The one that is named, or else all of the file's own."""
        found = self._templates()
        return [self._chosen(found)] if self.name else list(_own(found).values())

    def load_deployed_as(self, name: str) -> WorkflowTemplate | None:
        """It may be one that the file imports."""
        return next((each for each in self._templates().values() if each.name == name), None)

    def _templates(self) -> dict[str, WorkflowTemplate]:
        """Run the file as `python FILE` would, less its `if __name__ == "__main__"` block."""
        found = {key: value for key, value in self._run().items() if isinstance(value, WorkflowTemplate)}
        if not found:
            raise Refused(
                f"{self.path} defines no pipeline. Assign one at its top level, "
                "as in `pipeline = RetrainingPipeline(...)`."
            )
        return found

    def _chosen(self, found: dict[str, WorkflowTemplate]) -> WorkflowTemplate:
        if self.name is None:
            own = _own(found)
            first, *others = [key for key, each in own.items() if not each.follows] or own
            if others:
                raise Refused(
                    f"{self.path} defines several pipelines: {', '.join(own)}. "
                    f"Pick one, as in {self.path}:{first}."
                )
            return own[first]
        named = {template.pipeline_name: template for template in found.values()} | found
        if self.name not in named:
            raise Refused(
                f"{self.path} has no pipeline {self.name!r}. It has: {', '.join(found)}."
                f"{did_you_mean(self.name, named)}"
            )
        return named[self.name]

    def _run(self) -> dict[str, Any]:
        location = str(self.path.resolve())
        loader = importlib.machinery.SourceFileLoader(_MODULE, location)
        spec = importlib.util.spec_from_file_location(_MODULE, location, loader=loader)
        assert spec
        module = sys.modules[_MODULE] = importlib.util.module_from_spec(spec)
        sys.path[:0] = [str(Path(location).parent), str(Path.cwd())]
        arguments, sys.argv = sys.argv, [str(self.path)]
        try:
            with _printing_to_stderr():
                # Cached bytecode would miss an edit of the same length within the same second.
                exec(loader.source_to_code(self.path.read_bytes(), location), vars(module))
        except (Exception, SystemExit) as error:
            raise Refused(self._complaint(error, location)) from None
        finally:
            sys.argv = arguments
        return vars(module)

    def _complaint(self, error: Exception | SystemExit, location: str) -> str:
        frames = traceback.extract_tb(error.__traceback__)
        own = [index for index, frame in enumerate(frames) if frame.filename == location]
        where = f"{self.path}, line {frames[own[-1]].lineno}" if own else str(self.path)
        if isinstance(error, SystemExit) or "LocalCloud is already open" in str(error):
            what = "exits" if isinstance(error, SystemExit) else "opens a LocalCloud"
            return f'{where}: the file {what} as it is loaded. Put that under `if __name__ == "__main__":`.'
        if message := explanation(error):
            return f"{where}: {message}"
        lines = traceback.format_list(frames[own[0] :] if own else []) + traceback.format_exception_only(
            error
        )
        return f"{self.path} could not be loaded:\n{''.join(lines).rstrip()}"


def _own(found: dict[str, WorkflowTemplate]) -> dict[str, WorkflowTemplate]:
    """Each once, less those that another module has too, unless the file has only imported ones."""
    keys = {id(each): key for key, each in reversed(found.items())}
    distinct = {key: each for key, each in found.items() if keys[id(each)] == key}
    if len(distinct) == 1:
        return distinct
    imported = {
        id(value)
        for name, module in list(sys.modules.items())
        if name != _MODULE and issubclass(type(module), ModuleType)
        # `vars()` would make a lazy module load, and `isinstance` would take cffi's objects for modules.
        for value in list(object.__getattribute__(module, "__dict__").values())
    }
    return {key: each for key, each in distinct.items() if id(each) not in imported} or distinct


class _FileType(click.ParamType[TemplateFile]):
    name = "file"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> TemplateFile:
        text, colon, name = str(value).rpartition(":")
        is_whole = not colon or os.path.exists(value)  # noqa: PTH110 (Path.exists raises on a long name)
        path = Path(value if is_whole else text)
        if path.is_dir():
            raise Refused(f"{path} is a folder. Give the Python file in it, as in {path / 'pipeline.py'}.")
        if not path.exists():
            near = did_you_mean(str(path), map(str, path.parent.glob("*.py")))
            raise Refused(f"There is no file {path}.{near or ' `pipelines init DIR` makes a project.'}")
        if path.suffix == ".ipynb":
            raise Refused(f"{path} is a notebook. Put the pipeline in a .py file, and import it there.")
        return TemplateFile(path, None if is_whole else name)


FILE = _FileType()


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Standard output may be a JSON document, which neither the file nor a program that it starts may spoil."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
