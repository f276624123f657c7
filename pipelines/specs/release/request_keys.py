"""Finds the keys under which a serving script looks for its data, so that the staging test can send it some."""

import ast
from collections.abc import Iterator
from contextlib import suppress

from pipelines.specs.aws.uploads import uploads_in

_HOOKS = ("input_fn", "transform_fn", "predict_fn")
_MOST_KEYS = 4


def request_keys(code: object) -> list[str]:
    """Those that the hooks read, as in `json.loads(body)["texts"]`. A key too many costs only a few requests."""
    hooks = []
    for name, path in (file for upload in uploads_in(code) for file in upload.files()):
        if name.endswith(".py") and b"_fn(" in (source := path.read_bytes()):
            with suppress(SyntaxError, ValueError, RecursionError):
                functions = (each for each in ast.parse(source).body if isinstance(each, ast.FunctionDef))
                hooks += [each for each in functions if each.name in _HOOKS]
    keys = (key for hook in sorted(hooks, key=lambda each: _HOOKS.index(each.name)) for key in _read_in(hook))
    return [key for key in dict.fromkeys(keys) if key.isidentifier()][:_MOST_KEYS]


def _read_in(hook: ast.FunctionDef) -> Iterator[str]:
    for node in ast.walk(hook):
        match node:
            case ast.Subscript(owner, ast.Constant(str(key)), ast.Load()) | ast.Call(
                ast.Attribute(owner, "get" | "pop"), [ast.Constant(str(key)), *_]
            ) if not ast.unparse(owner).endswith("environ"):
                yield key
