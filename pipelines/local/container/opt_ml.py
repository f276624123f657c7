"""Finds out whether code uses the path /opt/ml, and whether this computer can mount a private one."""

import ast
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from pipelines.specs.aws.uploads import files_under

SUPERVISOR = [sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py"))]

_MENTION = re.compile(rb"""opt(/|["']\)?\s*[,/]\s*["'])ml\b""")
_TEXT = ("", ".cfg", ".ini", ".json", ".py", ".sh", ".toml", ".yaml", ".yml")


def is_mentioned(code: Path) -> bool:
    return any(_mentions(path) for _, path in files_under(code) if path.suffix in _TEXT)


def is_required_by(script: Path | None) -> bool:
    """Whether a script names /opt/ml other than in a comment, or as the fallback for a variable."""
    if script is None or not script.is_file() or not _mentions(script):
        return False
    try:
        return any(text.startswith("/opt/ml") for text in _strings(ast.parse(script.read_bytes())))
    except (SyntaxError, ValueError):  # It is not Python.
        return any(b"/opt/ml" in line.partition(b"#")[0] for line in script.read_bytes().splitlines())


@cache
def mount_problem() -> str | None:
    """Why a process cannot have its own /opt/ml here, or None if it can."""
    cause = "that needs Linux"
    if sys.platform == "linux":
        with tempfile.TemporaryDirectory() as folder:
            trial = subprocess.run([*SUPERVISOR, folder], capture_output=True, text=True, check=False)
        if trial.returncode == 0:
            return None
        cause = f"that needs a mount namespace, which this system refuses ({trial.stderr.strip()})"
    return (
        f"The code names /opt/ml, and it cannot have a folder of its own there: {cause}. "
        "Take the paths from SM_MODEL_DIR, SM_CHANNEL_<NAME> or SAGEMAKER_BASE_DIR instead."
    )


def _mentions(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_MENTION.search(file.read(1 << 20)))


def _strings(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    is_fallback = isinstance(node, ast.Call | ast.BoolOp | ast.IfExp) and re.match(
        r"[\w.]*[(\[]?'(SM|SAGEMAKER)_", ast.unparse(node)
    )
    for child in () if is_fallback else ast.iter_child_nodes(node):
        yield from _strings(child)
