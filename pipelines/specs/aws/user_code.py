"""Cuts a user's handler, rule or repair out of its file, so that a Lambda function can import it.
A metric travels to a processing job in the same way.

The file itself cannot be imported there: it builds a template, from a library and from local data that the
function does not have. Pickling would tie the function to the Python version of whoever deploys it.
"""

import ast
import hashlib
import importlib.util
import inspect
import symtable
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from pipelines.errors import InvalidTemplate
from pipelines.rules.serialization import Serializable

UserCode = Mapping[str, str]
"""The source of each module, by its name. A name is a hash of the source."""

IN_THE_ARCHIVE = ("constants", "errors", "functions", "migrations", "resource_kinds", "rules")
"""The parts of this package that every function has."""


class Runtime(NamedTuple):
    name: str
    modules: set[str]
    """Beside the standard library."""
    advice: str


IN_A_FUNCTION = Runtime(
    "a Lambda function",
    {"boto3", "botocore", "dateutil", "jmespath", "s3transfer", "urllib3"}
    | {f"pipelines.{part}" for part in IN_THE_ARCHIVE},
    "A function has only the standard library, boto3 and pipelines.rules. Do such work in a ProcessingJob",
)
IN_A_JOB = Runtime(
    "an evaluation's job",
    {"numpy", "pandas", "pyarrow", "scipy", "sklearn"},
    "That has NumPy, pandas, pyarrow, SciPy and scikit-learn. For more, use Evaluation.from_script",
)

# Annotations are then never evaluated, so what only they name can stay behind.
_HEADER = "from __future__ import annotations\n"


def bundle(module: str, name: str, runtime: Runtime = IN_A_FUNCTION) -> tuple[str, UserCode]:
    """The name of a new module that has `name`, and the code of that module and of all that it imports."""
    if not name.isidentifier():
        raise InvalidTemplate(
            f"{name} cannot travel to {runtime.name}. Define it with def or class at the top level of a file."
        )
    cutter = _Cutter(name, runtime)
    return cutter.cut(module, {name}, ()), cutter.code


def with_user_code(items: Sequence[Serializable]) -> tuple[list[Any], UserCode]:
    """Rules or repairs as JSON, and the code of those whose classes are the user's own."""
    code: dict[str, str] = {}

    def relocated(tree: Any) -> Any:
        if isinstance(tree, list):
            return list(map(relocated, tree))
        if not isinstance(tree, dict):
            return tree
        moved = {key: relocated(value) for key, value in tree.items()}
        if tree.keys() >= {"kind", "module", "given"}:
            moved["module"], more = bundle(tree["module"], tree["kind"])
            code.update(more)
        return moved

    return relocated([item.to_dict() for item in items]), code


class _Cutter:
    def __init__(self, wanted: str, runtime: Runtime) -> None:
        self._wanted, self.runtime = wanted, runtime
        self.code: dict[str, str] = {}

    def cut(self, module_name: str, names: set[str] | None, importers: tuple[str, ...]) -> str:
        """Keep the statements that define `names`, or all, and those that they use. Gives the new module's name."""
        if module_name in importers:
            raise self._refusal(f"{module_name} and {importers[-1]} import each other")
        module, source = self._source_of(module_name)
        statements = list(_statements(ast.parse(source)))
        kept = _needed(statements, names) if names else statements
        if missing := (names or set()).difference(*map(_defines, kept)):
            raise self._refusal(f"the file of {module_name} does not define {min(missing)} at its top level")
        if any("__file__" in _uses(each) for each in kept):
            raise self._refusal(f"it uses __file__ of {module_name}, and no other file travels with it")
        imports = _Imports(self, module, (*importers, module_name))
        text = _HEADER + ast.unparse(imports.visit(ast.Module(kept, []))) + "\n"
        name = f"user_code_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
        self.code[name] = text
        return name

    def is_available(self, name: str) -> bool:
        """False for a module of the user's own, which must be cut out too."""
        package, part, *_ = (*name.split("."), "")
        if package in sys.stdlib_module_names or {package, f"{package}.{part}"} & self.runtime.modules:
            return True
        spec = None if package == "pipelines" else importlib.util.find_spec(package)
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
        installed = [Path(sysconfig.get_path(kind)) for kind in ("purelib", "platlib")]
        paths = [Path(each) for each in places if each]
        if not paths or any(
            path.is_relative_to(folder) or "site-packages" in path.parts
            for path in paths
            for folder in installed
        ):
            raise self._refusal(f"it needs the module {name}. {self.runtime.advice}")
        return False

    def _source_of(self, name: str) -> tuple[ModuleType, str]:
        if name.partition(".")[0] != "__main__" and name not in sys.modules:
            importlib.import_module(name)
        try:
            return sys.modules[name], inspect.getsource(sys.modules[name])
        except (OSError, TypeError):
            raise self._refusal(
                f"the module {name} has no file. Move it to a .py file, and import it"
            ) from None

    def _refusal(self, reason: str) -> InvalidTemplate:
        return InvalidTemplate(f"{self._wanted} cannot run in {self.runtime.name}: {reason}.")


class _Imports(ast.NodeTransformer):
    """Points the imports of the user's own modules at their cut-out copies."""

    def __init__(self, cutter: _Cutter, module: ModuleType, importers: tuple[str, ...]) -> None:
        self._cutter, self._package, self._importers = cutter, module.__package__, importers

    def visit_Import(self, node: ast.Import) -> ast.AST:
        for alias in node.names:
            if not self._cutter.is_available(alias.name):
                if "." in alias.name and not alias.asname:
                    raise InvalidTemplate(
                        f"For {self._cutter.runtime.name}, write `from {alias.name} import ...`."
                    )
                alias.name, alias.asname = (
                    self._cutter.cut(alias.name, None, self._importers),
                    alias.asname or alias.name,
                )
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        source = importlib.util.resolve_name("." * node.level + (node.module or ""), self._package)
        is_ours = source == "pipelines"
        if all(self._cutter.is_available(f"{source}.{a.name}" if is_ours else source) for a in node.names):
            return node
        return [self._import_from(source, alias) for alias in node.names]

    def _import_from(self, source: str, alias: ast.alias) -> ast.stmt:
        if isinstance(getattr(importlib.import_module(source), alias.name, None), ModuleType):
            whole = self._cutter.cut(f"{source}.{alias.name}", None, self._importers)
            return ast.Import([ast.alias(whole, alias.asname or alias.name)])
        names = None if alias.name == "*" else {alias.name}
        return ast.ImportFrom(self._cutter.cut(source, names, self._importers), [alias], 0)


def _statements(tree: ast.Module) -> Iterator[ast.stmt]:
    """Those that run on import, with one name to each import."""
    for node in tree.body:
        if isinstance(node, ast.Import):
            yield from (ast.Import([alias]) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = node.names if node.module != "__future__" else []
            yield from (ast.ImportFrom(node.module, [alias], node.level) for alias in names)
        elif not (
            isinstance(node, ast.If)
            and any(w in ast.unparse(node.test) for w in ("__main__", "TYPE_CHECKING"))
        ):
            yield node


def _needed(statements: list[ast.stmt], names: set[str]) -> list[ast.stmt]:
    defined = {each: _defines(each) for each in statements}
    kept: set[ast.stmt] = set()
    while more := [each for each in statements if each not in kept and defined[each] & names]:
        kept.update(more)
        names = names.union(*map(_uses, more))
    return [each for each in statements if each in kept]


def _defines(statement: ast.stmt) -> set[str]:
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


def _uses(statement: ast.stmt) -> set[str]:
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
    return symtable.symtable(_HEADER + ast.unparse(statement), "<user code>", "exec")
