"""What the statements at the top level of a user's file define and use, and what of that cannot travel."""

import ast
import os
import symtable
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

HEADER = "from __future__ import annotations\n"
"""Annotations are then never evaluated, so what only they name can stay behind."""

_PASS_IT = "Pass the value to the step as an argument"


class Excerpt(NamedTuple):
    statements: list[ast.stmt]
    values: Mapping[str, Any]
    """What the names of their module hold now."""


def needed(statements: list[ast.stmt], names: set[str]) -> list[ast.stmt]:
    defined = {each: defines(each) for each in statements}
    kept: set[ast.stmt] = set()
    while more := [each for each in statements if each not in kept and defined[each] & names]:
        kept.update(more)
        names = names.union(*map(uses, more))
    return [each for each in statements if each in kept]


def defines(statement: ast.stmt) -> set[str]:
    """Also the names of what it changes, as in `LIMITS["a"] = 1` and `logger.setLevel(...)`."""
    match statement:
        case ast.ImportFrom(module=str(source), names=[ast.alias(name="*")], level=0):
            module = sys.modules.get(source)
            return set(getattr(module, "__all__", None) or dir(module))
        case ast.Assign(targets=[changed, *_]) | ast.Expr(value=ast.Call(func=ast.Attribute() as changed)):
            while isinstance(changed, ast.Attribute | ast.Subscript):
                changed = changed.value
            # `sys.path.insert(...)` and the like set up the user's own process.
            is_own = isinstance(changed, ast.Name) and changed.id not in sys.modules
            also = {changed.id} if isinstance(changed, ast.Name) and is_own else set()
        case _:
            also = set()
    symbols = _table(statement).get_symbols()
    return also | {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}


def uses(statement: ast.stmt) -> set[str]:
    """The module's names that it reads."""
    found, tables = set(), [top := _table(statement)]
    while tables:
        table = tables.pop()
        found |= {
            s.get_name() for s in table.get_symbols() if s.is_referenced() and (table is top or s.is_global())
        }
        tables += table.get_children()
    return found


def _table(statement: ast.stmt) -> symtable.SymbolTable:
    return symtable.symtable(HEADER + ast.unparse(statement), "<user code>", "exec")


def differences(excerpts: Sequence[Excerpt]) -> Iterator[str]:
    """Why the statements would give other values when they run elsewhere, without the rest of the program."""
    statements = [each for excerpt in excerpts for each in excerpt.statements]
    # What runs on import travels too, and so do the changes that it makes.
    runs = [list(_run_on_import(each)) for each in statements if not _is_literal(each)]
    called = _words(node for nodes in runs if any(map(_is_call, nodes)) for node in nodes)
    changed = _words(chain(*runs, *map(ast.walk, needed(statements, called))))
    for kept, values in excerpts:
        for statement in kept:
            if not (names := sorted(defines(statement) & values.keys())):
                continue
            if source := _local_source(statement):
                yield f"{names[0]} is read from {source}. {_PASS_IT}"
            is_alone = sum(names[0] in defines(each) for each in kept) == 1
            if _is_literal(statement) and is_alone and names[0] not in changed:
                written = ast.literal_eval(statement.value)  # type: ignore[attr-defined]
                if not _is_same(values[names[0]], written):
                    yield (
                        f"its file sets {names[0]} to {written!r:.60}, and code that does not travel has made it "
                        f"{values[names[0]]!r:.60}. {_PASS_IT}, or set it where it is defined"
                    )


def _is_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) or bool(getattr(node, "decorator_list", ()))


def _is_literal(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(targets=[ast.Name()], value=value) | ast.AnnAssign(
            ast.Name(), value=ast.expr() as value
        ):
            try:
                ast.literal_eval(value)
            except (ValueError, TypeError):
                return False
            return True
    return False


def _is_same(value: Any, literal: Any) -> bool:
    try:
        return type(value) is type(literal) and bool(value == literal)
    except ValueError:  # It holds an array.
        return False


def _local_source(statement: ast.stmt) -> str | None:
    if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.With):
        return None
    nodes = list(_run_on_import(statement))
    words = _words(nodes)
    texts = {each.value for each in nodes if isinstance(each, ast.Constant) and isinstance(each.value, str)}
    if words & {"environ", "getenv"} and (variables := texts & os.environ.keys()):
        return f"the variable {min(variables)} of this shell"
    if words & {"argv", "parse_args", "parse_known_args"}:
        return "this program's command line"
    reads = any(each == "open" or each.startswith("read_") for each in words)
    return "a file that stays here" if reads and not any("://" in each for each in texts) else None


def _run_on_import(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    for child in getattr(node, "decorator_list", ()) if is_function else ast.iter_child_nodes(node):
        yield from _run_on_import(child)


def _words(nodes: Iterable[ast.AST]) -> set[str]:
    return {
        each.id if isinstance(each, ast.Name) else each.attr
        for each in nodes
        if isinstance(each, ast.Name | ast.Attribute)
    }
