"""Source for what no file defines at its top level: a nested function, a notebook's cell, and their values."""

import ast
import inspect
import sys
from collections.abc import Callable
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any

from pipelines.specs.jobs.references import holds_reference


class CannotTravel(Exception):
    """The message is the reason, with the remedy."""


def plain_function(value: Any) -> Any:
    """A step's own function, or else the value."""
    function = getattr(value, "__dict__", {}).get("function")
    return function if function and function is getattr(value, "__wrapped__", None) else value


def definition_of(function: Callable[..., Any], name: str) -> list[ast.stmt]:
    """With the lines that it has in its file, and without `@step`."""
    try:
        lines, first = inspect.getsourcelines(function)
    except (OSError, TypeError):
        raise CannotTravel(
            f"Python has not kept the source of {name}. Move it to a .py file, and import it"
        ) from None
    # Dedenting would change its multi-line strings.
    is_nested = lines[0][0].isspace()
    tree = ast.parse("if 1:\n" * is_nested + "".join(lines))
    node = (tree.body[0].body if is_nested else tree.body)[0]  # type: ignore[attr-defined]
    if not isinstance(node, ast.FunctionDef):
        raise CannotTravel(f"{name} is a lambda. Define it with def")
    ast.increment_lineno(node, first - 1 - is_nested)
    aliases = f"{name} = {node.name}\n" * (name != node.name)
    return [*without_step(node, function), *ast.parse(aliases).body]


def without_step(node: ast.FunctionDef, function: Any) -> list[ast.stmt]:
    """Keeps the decorators that `function` has been through. It still has `.function`, as its callers expect."""
    wrappers = 0
    while function := getattr(function, "__wrapped__", None):
        wrappers += 1
    node.decorator_list = node.decorator_list[len(node.decorator_list) - wrappers :]
    (own,) = ast.parse(f"{node.name}.function = {node.name}").body
    return [node, ast.increment_lineno(own, node.lineno - 1)]


def closure_of(function: Callable[..., Any]) -> dict[str, Any]:
    inner = inspect.unwrap(function)
    try:
        cells = [each.cell_contents for each in inner.__closure__ or ()]
    except ValueError:
        raise CannotTravel(f"{inner.__name__} uses a name that has no value yet. Call it later") from None
    return dict(zip(inner.__code__.co_freevars, cells, strict=True))


def statements_for(name: str, value: Any, module: str) -> list[ast.stmt]:
    """Those that give `name` this value, in the code of `module`."""
    if isinstance(value, ModuleType):
        return ast.parse(f"import {value.__name__} as {name}").body
    home, own_name = getattr(value, "__module__", module), getattr(value, "__qualname__", "")
    if home != module and getattr(sys.modules.get(home), own_name, None) is value:
        return ast.parse(f"from {home} import {own_name} as {name}").body
    if isinstance(function := plain_function(value), FunctionType):
        return definition_of(function, name)
    if isinstance(value, PurePath):
        return ast.parse(f'{name} = __import__("pathlib").Path({str(value)!r})').body
    # A set's order differs from one process to the next.
    text = f"{{{', '.join(sorted(map(repr, value)))}}}" if isinstance(value, set) and value else repr(value)
    try:
        if (
            type(literal := ast.literal_eval(text)) is type(value)
            and literal == value
            and not holds_reference(text)
        ):
            return ast.parse(f"{name} = {text}").body
    except (ValueError, SyntaxError):
        pass
    raise CannotTravel(
        f"it uses {name}, a {type(value).__name__} that no file defines at its top level. Pass it as an argument, make "
        "it in the function, or move it to a .py file and import it"
    )
