"""Puts a file of ours in front of a script: one that a toolkit cannot run directly, or one with checkpoints."""

from pathlib import Path
from typing import NamedTuple

from pipelines.specs.aws.uploads import Code

_FILE = Path(__file__).with_name("pipelines_entry_point.py")
_FOR_CHECKPOINTS = _FILE.with_name("pipelines_checkpoints.py")


class EntryPoint(NamedTuple):
    code: Code
    program: str
    """The file that the toolkit is told to run."""
    environment: dict[str, str]


def wrap(code: Code, script: str) -> EntryPoint:
    return EntryPoint(code.with_file(_FILE), _FILE.name, {"PIPELINES_PROGRAM": script})


def for_training(code: Code, framework: str | None, *, checkpoints: bool = False) -> EntryPoint:
    """The XGBoost image trains with `python -m <program>`, which cannot name a script in a subfolder."""
    if checkpoints and framework != "xgboost" and code.program.endswith(".py") and not code.is_package:
        variables = {"PIPELINES_SCRIPT": code.program}
        return EntryPoint(code.with_file(_FOR_CHECKPOINTS), _FOR_CHECKPOINTS.name, variables)
    if framework != "xgboost" or "/" not in code.program:
        return EntryPoint(code, code.program, {})
    if code.is_package:
        return EntryPoint(code, code.program.replace("/", "."), {})
    return wrap(code, code.program)
