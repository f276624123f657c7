"""Parses a JSONata expression, to find the variables that it reads and what Step Functions refuses in it."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

# Evaluated against the enclosing expression's context, and against each item that the node yields.
_OPERANDS = (
    *("lhs", "rhs", "expression", "expressions", "lhs_object", "procedure", "arguments", "body"),
    *("condition", "then", "_else", "expr", "terms"),
)
_PER_ITEM = ("predicate", "stages", "group", "pattern", "update", "delete")
_STEP_FUNCTIONS_OWN = {"states", "hash", "parse", "partition", "random", "range", "uuid"}
_PARSING = threading.Lock()


@dataclass
class Parsed:
    problems: list[str] = field(default_factory=list)
    """What CreateStateMachine refuses, wherever the expression stands."""
    reads: set[str] = field(default_factory=set)
    """The machine's variables. A misspelt function is among them."""
    states_fields: set[str] = field(default_factory=set)
    """What it reads of `$states`."""
    patterns: list[str] = field(default_factory=list)
    """Its regular expressions."""


@lru_cache(maxsize=4096)
def parse(source: str) -> Parsed:
    parsed = Parsed()
    bound: set[str] = set()
    try:
        with _PARSING:
            tree = _parser().parse(source)
    except Exception as error:  # On some bad input the parser fails with errors that are not its own.
        return Parsed([f"it does not parse: {error}"])
    for node, has_context in _nodes(tree, has_context=False):
        bound.update(filter(None, (node.focus, node.index)))
        match node.type:
            case "variable":
                parsed.reads.add(node.value)
            case "bind":
                bound.add(node.lhs.value)
            case "index":
                bound.add(node.value)
            case "lambda":
                bound.update(argument.value for argument in node.arguments)
            case "regex":
                parsed.patterns.append(node.value.pattern)
            case "name" if not has_context:
                parsed.problems.append(
                    f"a path starts with the bare name {node.value!r}, not with a variable"
                )
            case "path" if node.steps[0].value == "states" and len(node.steps) > 1:
                parsed.states_fields.add(node.steps[1].value)
    parsed.reads -= bound
    if "$" in parsed.reads:
        parsed.problems.append("Step Functions has no $$")
    parsed.reads -= _built_in()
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


def sources_in(tree: Any) -> Iterator[str]:
    """Every expression in a JSON tree, without its `{% %}`."""
    if isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from sources_in(item)
    elif isinstance(tree, str) and tree.startswith("{%") and tree.endswith("%}"):
        yield tree[2:-2]


def _nodes(tree: Any, *, has_context: bool) -> Iterator[tuple[Any, bool]]:
    """Each node, and whether a name there has an object to be looked up in."""
    pending = [(tree, has_context)]
    while pending:
        node, has_context = pending.pop()
        if isinstance(node, list):
            pending += [(item, has_context) for item in node]
            continue
        yield node, has_context
        parts = vars(node)
        pending += [(parts[name], has_context) for name in _OPERANDS if parts[name]]
        pending += [(parts[name], True) for name in _PER_ITEM if parts[name]]
        if node.steps:
            pending += [(node.steps[0], has_context), (node.steps[1:], True)]


@cache
def _parser() -> Any:
    from jsonata.parser import Parser

    return Parser()


@cache
def _built_in() -> set[str]:
    from jsonata import Jsonata

    Jsonata("0")  # The first expression registers the functions.
    return {"", "$", *Jsonata.static_frame.bindings, *_STEP_FUNCTIONS_OWN} - {"eval"}
