"""Cuts a user's handler, rule or repair out of its file, so that a Lambda function can import it.
A metric and a step's function travel to a processing job in the same way.

The file itself cannot be imported there: it builds a template, from a library and from local data that the
function does not have. Pickling would tie the function to the Python version of whoever deploys it.
"""

import ast
import builtins
import hashlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from pipelines.errors import InvalidTemplate
from pipelines.rules.serialization import Serializable
from pipelines.specs.aws import live_code
from pipelines.specs.aws.top_level import HEADER, Excerpt, defines, differences, needed, uses

UserCode = Mapping[str, str]
"""The source of each module, by its name. A name is a hash of the source."""

IN_THE_ARCHIVE = ("constants", "errors", "functions", "migrations", "resource_kinds", "rules")
"""The parts of this package that every function has."""


class Runtime(NamedTuple):
    name: str
    modules: set[str] | None
    """Beside the standard library. None if they are unknown."""
    advice: str
    python: tuple[int, int] | None = None
    """Its version, if that may be older than the user's."""


class Bundle(NamedTuple):
    module: str
    code: UserCode
    lines: Mapping[str, Any]
    """For each module: the user's file, and from which line on that has each statement how many lines later."""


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


def bundle(module: str, name: str, runtime: Runtime = IN_A_FUNCTION) -> tuple[str, UserCode]:
    """The name of a new module that has `name`, and the code of that module and of all that it imports."""
    if not name.isidentifier():
        raise InvalidTemplate(
            f"{name} cannot travel to {runtime.name}. Define it with def or class at the top level of a file."
        )
    cutter = _Cutter(name, runtime)
    return cutter.cut(module, {name}, ()), cutter.code


def bundle_function(function: Callable[..., Any], runtime: Runtime) -> Bundle:
    """As `bundle`, for a function that may also be nested, or in a notebook."""
    cutter = _Cutter(function.__name__, runtime)
    try:
        module = cutter.cut_function(function)
    except live_code.CannotTravel as error:
        raise cutter.refusal(str(error)) from None
    if difference := next(differences(cutter.excerpts), None):
        raise cutter.refusal(difference)
    return Bundle(module, cutter.code, cutter.lines)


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
        self.lines: dict[str, Any] = {}
        self.excerpts: list[Excerpt] = []

    def cut(self, module_name: str, names: set[str] | None, importers: tuple[str, ...]) -> str:
        """Keep the statements that define `names`, or all, and those that they use. Gives the new module's name."""
        if module_name in importers:
            raise self.refusal(f"{module_name} and {importers[-1]} import each other")
        module, source = self._source_of(module_name)
        statements = list(_statements(ast.parse(source), vars(module)))
        kept = needed(statements, names) if names else statements
        if missing := (names or set()).difference(*map(defines, kept)):
            raise self.refusal(f"the file of {module_name} does not define {min(missing)} at its top level")
        self.excerpts.append(Excerpt(kept, vars(module)))
        return self._write(vars(module), kept, importers, vars(module).get("__file__"))

    def cut_function(self, function: Callable[..., Any]) -> str:
        """What the top level of its file does not define is taken from the live objects."""
        inner, name = inspect.unwrap(function), function.__name__
        known, file = inner.__globals__, Path(inner.__code__.co_filename)
        is_file = file.suffix == ".py" and str(file) == known.get("__file__") and file.is_file()
        statements = list(_statements(ast.parse(file.read_bytes()), known)) if is_file else []
        # A later statement may give its name to something else, such as the step that it makes.
        own, values = live_code.definition_of(function, name), live_code.closure_of(function)
        statements = [each for each in statements if name not in defines(each)] + own
        if inner.__qualname__ == name:
            statements.sort(key=lambda each: each.lineno)
        live = {name}
        while True:
            kept = needed(statements, {name})
            defined, used = (set().union(*map(names, kept)) for names in (defines, uses))
            wanted = (used & values.keys()) | ((used - defined) & known.keys() - vars(builtins).keys())
            if not (wanted := wanted - live - {"__file__"}):
                self.excerpts.append(Excerpt(kept, known | values))
                return self._write(known, kept, (), str(file))
            for each in sorted(wanted):
                value = values[each] if each in values else known[each]
                if each in defined and known.get(each) is not value:
                    raise self.refusal(
                        f"{each} is one thing in its function and another in its file. Rename one"
                    )
                if each not in defined:
                    statements[:0] = live_code.statements_for(each, value, known["__name__"])
                    if inspect.isfunction(helper := live_code.plain_function(value)):
                        values = live_code.closure_of(helper) | values
            live |= wanted

    def _write(
        self, known: Mapping[str, Any], kept: list[ast.stmt], importers: tuple[str, ...], file: str | None
    ) -> str:
        """`known` has the names of the module that the statements come from."""
        module = known["__name__"]
        if any("__file__" in uses(each) for each in kept):
            raise self.refusal(f"it uses __file__ of {module}, and no other file travels with it")
        tree = _Imports(self, known.get("__package__"), (*importers, module)).visit(ast.Module(kept, []))
        text = HEADER + ast.unparse(tree) + "\n"
        try:
            written = ast.parse(text, feature_version=self.runtime.python)
        except SyntaxError as error:
            raise self.refusal(f"its Python is older than yours. {error.msg}") from None
        name = f"user_code_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
        del written.body[0]
        shown = Path(*Path(file).parts[-1 - module.count(".") :]).as_posix() if file else module
        self.code[name], self.lines[name] = text, [shown, _offsets(written, tree)]
        return name

    def is_available(self, name: str) -> bool:
        """False for a module of the user's own, which must be cut out too."""
        package, part, *_ = (*name.split("."), "")
        known = self.runtime.modules
        if package in sys.stdlib_module_names or {package, package.lower(), f"{package}.{part}"} & (
            known or set()
        ):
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
            if known is None and package != "pipelines":
                return True
            raise self.refusal(f"it needs the module {name}. {self.runtime.advice}")
        return False

    def _source_of(self, name: str) -> tuple[ModuleType, str]:
        if name.partition(".")[0] != "__main__" and name not in sys.modules:
            importlib.import_module(name)
        try:
            return sys.modules[name], inspect.getsource(sys.modules[name])
        except (OSError, TypeError):
            raise self.refusal(
                f"the module {name} has no file. Move it to a .py file, and import it"
            ) from None

    def refusal(self, reason: str) -> InvalidTemplate:
        return InvalidTemplate(f"{self._wanted} cannot run in {self.runtime.name}: {reason}.")


class _Imports(ast.NodeTransformer):
    """Points the imports of the user's own modules at their cut-out copies."""

    def __init__(self, cutter: _Cutter, package: str | None, importers: tuple[str, ...]) -> None:
        self._cutter, self._package, self._importers = cutter, package, importers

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


def _offsets(written: ast.Module, original: ast.Module) -> list[tuple[int, int]]:
    pairs = zip(
        *([each for each in ast.walk(tree) if isinstance(each, ast.stmt)] for tree in (written, original)),
        strict=True,
    )
    found = sorted((new.lineno, old.lineno - new.lineno) for new, old in pairs if hasattr(old, "lineno"))
    return [each for n, each in enumerate(found) if not n or each[1] != found[n - 1][1]]


def _statements(tree: ast.Module, known: Mapping[str, Any]) -> Iterator[ast.stmt]:
    """Those that run on import, with one name to each import. `known` has the module's names."""
    for node in tree.body:
        if isinstance(node, ast.Import):
            yield from (ast.copy_location(ast.Import([alias]), node) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = node.names if node.module != "__future__" else []
            yield from (
                ast.copy_location(ast.ImportFrom(node.module, [alias], node.level), node) for alias in names
            )
        elif isinstance(node, ast.FunctionDef) and (
            function := live_code.plain_function(known.get(node.name))
        ) is not known.get(node.name):
            yield from live_code.without_step(node, function)
        elif not (
            isinstance(node, ast.If)
            and any(w in ast.unparse(node.test) for w in ("__main__", "TYPE_CHECKING"))
        ):
            yield node
