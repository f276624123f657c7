"""Parses a JSONata expression, to find the variables that it reads and what Step Functions refuses in it."""

import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import repeat
from operator import itemgetter
from typing import Any

# Evaluated against the enclosing expression's context, and against each item that the node yields.
_OPERANDS = itemgetter(
    *("lhs", "rhs", "expression", "expressions", "lhs_object", "procedure", "arguments", "body"),
    *("condition", "then", "_else", "expr", "terms"),
)
_PER_ITEM = itemgetter("predicate", "stages", "group", "pattern", "update", "delete")
_STEP_FUNCTIONS_OWN = {"states", "hash", "parse", "partition", "random", "range", "uuid"}
# A regular expression may hold quotes, so one that is an argument is passed over.
_VARIABLE_OR_TEXT = re.compile(
    r'(\$(?!states\b)\w+|"(?:[^"\\]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"|, /(?:[^/\\]++|\\.)++/)'
)
_PARSING = threading.Lock()


@dataclass
class Parsed:
    problems: list[str] = field(default_factory=list)
    """What CreateStateMachine refuses, wherever the expression stands."""
    variables: set[str] = field(default_factory=set)
    bound: set[str] = field(default_factory=set)
    """The variables that it makes itself."""
    texts: set[str] = field(default_factory=set)
    """Only `parse` itself needs these."""
    states_fields: set[str] = field(default_factory=set)
    """What it reads of `$states`."""

    @property
    def reads(self) -> set[str]:
        """The machine's variables. A misspelt function is among them."""
        return self.variables - self.bound - _built_in()


@lru_cache(maxsize=8192)
def parse(source: str) -> Parsed:
    """Steps of one kind differ only in their variables and texts. With numbers in place of those, they share a parse.

    The source itself decides where that finds a problem, or where what looked like either was none.
    """
    pieces = _VARIABLE_OR_TEXT.split(source)
    given = {}
    for n in range(1, len(pieces), 2):
        if (first := pieces[n][0]) != ",":
            given[str(n)], pieces[n] = pieces[n], f"${n}" if first == "$" else f'"{n}"'
    shared = _parse("".join(pieces))
    if shared.problems or given.keys() - shared.variables - shared.bound - shared.texts:
        return _parse(source)
    variables, bound = (
        {given[n][1:] if n in given else n for n in each} for each in (shared.variables, shared.bound)
    )
    return Parsed(variables=variables, bound=bound, states_fields=shared.states_fields)


@lru_cache(maxsize=4096)
def _parse(source: str) -> Parsed:
    parsed = Parsed()
    try:
        with _PARSING:
            tree = _parser().parse(source)
    except Exception as error:  # On some bad input the parser fails with errors that are not its own.
        return Parsed([f"it does not parse: {error}"])
    for node, has_context in _nodes(tree):
        parsed.bound.update(filter(None, (node.focus, node.index)))
        match node.type:
            case "variable":
                parsed.variables.add(node.value)
            case "string":
                parsed.texts.add(node.value)
            case "bind":
                parsed.bound.add(node.lhs.value)
            case "index":
                parsed.bound.add(node.value)
            case "lambda":
                parsed.bound.update(argument.value for argument in node.arguments)
            case "name" if not has_context:
                parsed.problems.append(
                    f"a path starts with the bare name {node.value!r}, not with a variable"
                )
            case "path" if node.steps[0].value == "states" and len(node.steps) > 1:
                parsed.states_fields.add(node.steps[1].value)
    if "$" in parsed.variables:
        parsed.problems.append("Step Functions has no $$")
    return parsed


def expression_problems(source: str, *, in_catcher: bool = False, has_result: bool = True) -> list[str]:
    parsed = parse(source)
    problems = list(parsed.problems)
    if "errorOutput" in parsed.states_fields and not in_catcher:
        problems.append(
            "$states.errorOutput exists only in a Catch. Assign it to a variable in the error's route"
        )
    if "result" in parsed.states_fields and not has_result:
        problems.append("$states.result exists only in the Assign and Output of a Task, Parallel or Map")
    return problems


def sources_in(tree: Any) -> list[str]:
    """Every expression in a JSON tree, without its `{% %}`."""
    found, pending = [], [tree]
    for each in pending:
        if isinstance(each, str):
            if each.startswith("{%") and each.endswith("%}"):
                found.append(each[2:-2])
        elif isinstance(each, dict | list):
            pending += each.values() if isinstance(each, dict) else each
    return found


def _nodes(tree: Any) -> Iterator[tuple[Any, bool]]:
    """Each node, and whether a name there has an object to be looked up in."""
    pending = [(tree, False)]
    while pending:
        node, has_context = pending.pop()
        if isinstance(node, list):
            pending += [(item, has_context) for item in node]
            continue
        yield node, has_context
        parts = vars(node)
        pending += zip(filter(None, _OPERANDS(parts)), repeat(has_context))
        pending += zip(filter(None, _PER_ITEM(parts)), repeat(True))
        if node.steps:
            pending += [(node.steps[0], has_context), (node.steps[1:], True)]


@cache
def _parser() -> Any:
    from jsonata.parser import Parser

    Parser.Symbol.clone = _copy_symbol
    return Parser()


def _copy_symbol(symbol: Any) -> Any:
    """The parser copies one for each token, and spends a third of its time in `copy.copy`."""
    copied = object.__new__(type(symbol))
    copied.__dict__ = symbol.__dict__.copy()
    return copied


@cache
def _built_in() -> set[str]:
    from jsonata import Jsonata

    Jsonata("0")  # The first expression registers the functions.
    return {"", "$", *Jsonata.static_frame.bindings, *_STEP_FUNCTIONS_OWN} - {"eval"}
