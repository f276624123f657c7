"""JSONata expressions, and the rule that all other text stays text."""

import inspect
import json
import re
from collections.abc import Mapping
from functools import cache, reduce
from operator import methodcaller
from typing import Any, Self

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.placeholders import Placeholder

# Text that something on the way might act on: Step Functions on `{% %}` or a leading `$`, CloudFormation on
# `{{resolve:...}}`. Validators also refuse a literal that is empty or has several lines.
_NOT_PLAIN = re.compile(r"\{%|%\}|\{\{|^\$(?!\{)|^$|[\n\r\u2028\u2029]")
_SLOT, _PATH, _VARIABLE = re.compile(r"<<([\w.]+)>>"), re.compile(r"\$[\w.]+"), re.compile(r"(?<=\$)(\w+)")


class Expr(str):
    """A JSONata expression. Only strings of this type are evaluated.

    `<<name>>` in the template is filled from the keywords: another `Expr` as code, anything else as a
    literal value. That is the only way for a user's text to enter an expression. `<<name.field>>` takes a
    field of a `Variable`. `&`, `|` and `~` combine conditions.
    """

    source: str

    def __new__(cls, template: str, **parts: Any) -> Self:
        def fill(match: re.Match[str]) -> str:
            name, *fields = match[1].split(".")
            return _as_code(reduce(getattr, fields, parts[name]))

        return cls.of(_SLOT.sub(fill, " ".join(map(str.strip, template.strip().splitlines()))))

    @classmethod
    def of(cls, source: str) -> Self:
        """From code that has nothing left to fill."""
        self = str.__new__(cls, f"{{% {source} %}}")
        self.source = source
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __and__(self, other: "Expr") -> "Expr":
        return Expr("<<a>> and <<b>>", a=self, b=other)

    def __or__(self, other: "Expr") -> "Expr":
        return Expr("<<a>> or <<b>>", a=self, b=other)

    def __invert__(self) -> "Expr":
        return Expr("$not(<<a>>)", a=self)

    def equals(self, value: Any) -> "Expr":
        return Expr("<<a>> = <<b>>", a=self, b=value)

    def differs_from(self, value: Any) -> "Expr":
        return Expr("<<a>> != <<b>>", a=self, b=value)

    def is_in(self, values: Any) -> "Expr":
        return Expr("<<a>> in <<b>>", a=self, b=values)

    def at_least(self, value: Any) -> "Expr":
        return Expr("<<a>> >= <<b>>", a=self, b=value)

    def plus(self, value: Any) -> "Expr":
        return Expr("<<a>> + <<b>>", a=self, b=value)

    def exists(self) -> "Expr":
        return Expr("$exists(<<a>>)", a=self)

    def or_else(self, default: Any) -> "Expr":
        """`default` where it is nothing."""
        return if_else(self.exists(), self, default)

    def has_items(self) -> "Expr":
        return Expr("$count(<<a>>) > 0", a=self)

    def cut_to(self, length: int) -> "Expr":
        """The text's first characters."""
        return Expr("$substring(<<a>>, 0, <<n>>)", a=self, n=length)

    def matches(self, pattern: str) -> "Expr":
        """Whether the text holds a match. `pattern` is code: never give it a user's text."""
        return Expr(f"$contains(<<a>>, /{pattern}/)", a=self)

    def matches_whole(self, pattern: str) -> "Expr":
        """`$` also matches before a last newline in some engines, and AWS's may not look ahead. Hence the #."""
        return Expr(f'$contains(<<a>> & "#", /^({pattern})#$/)', a=self)

    def get(self, key: str) -> "Expr":
        """A field of an object, or nothing if it has none."""
        is_word = not isinstance(key, Expr) and re.fullmatch(r"[A-Za-z]\w*", key, re.ASCII)
        if is_word and key not in ("and", "false", "function", "in", "null", "or", "true"):
            return Expr(f"<<a>>.{key}", a=self)
        return Expr("$lookup(<<a>>, <<key>>)", a=self, key=key)

    def updated(self, **values: Any) -> "Expr":
        """The object with some values replaced: a variable can only be assigned whole."""
        return Expr("$merge([<<a>>, <<values>>])", a=self, values=values)


class VariableName(str):
    """The key under which a `Variable` is assigned, as opposed to a name that somebody typed."""


class Variable(Expr):
    """A variable of the machine: an expression that reads it, and a key of `assign` that writes it.

    A subclass describes an object. Each of its annotations is a field, which reads as an `Expr`.
    """

    identifier: VariableName

    def __new__(cls, identifier: str) -> Self:
        self = super().__new__(cls, f"${identifier}")
        self.identifier = VariableName(identifier)
        return self

    def __init_subclass__(cls) -> None:
        for name in inspect.get_annotations(cls):
            setattr(cls, name, property(methodcaller("get", name)))


def value_of(tree: Any) -> Expr:
    """A JSON tree that may hold expressions, as one expression."""
    return Expr("<<tree>>", tree=tree)


def concat(*parts: str) -> Expr:
    """Text and expressions, joined into one string."""
    template = " & ".join(f"<<p{index}>>" for index in range(len(parts)))
    return Expr(template, **{f"p{index}": part for index, part in enumerate(parts)})


def if_else(condition: Expr, then: Any, otherwise: Any) -> Expr:
    return Expr(
        "<<condition>> ? <<then>> : <<otherwise>>", condition=condition, then=then, otherwise=otherwise
    )


def _as_code(part: Any) -> str:
    if isinstance(part, Expr):
        return part.source if _PATH.fullmatch(part.source) else f"({part.source})"
    if isinstance(part, dict):
        return "{" + ", ".join(f"{_as_code(key)}: {_as_code(item)}" for key, item in part.items()) + "}"
    if isinstance(part, list | tuple):
        return "[" + ", ".join(map(_as_code, part)) + "]"
    if isinstance(part, Placeholder):
        raise TypeError(f"{part} is a placeholder, which an expression cannot hold. Put it in a variable.")
    # With its dollars escaped, no text reads like a variable to `renamed`.
    return json.dumps(part).replace("%", r"\u0025").replace("{{", r"{\u007b").replace("$", r"\u0024")


def renamed(tree: Any, names: Mapping[str, str]) -> Any:
    """A copy of a JSON tree in which these variables are read and assigned under other names."""

    @cache
    def expression(source: str) -> Expr:
        pieces = _VARIABLE.split(source)
        pieces[1::2] = map(names.get, pieces[1::2], pieces[1::2])
        return Expr.of("".join(pieces))

    def copy(part: Any) -> Any:
        if isinstance(part, Expr):
            return expression(part.source)
        if isinstance(part, dict):
            return {
                VariableName(names.get(key, key)) if type(key) is VariableName else key: copy(value)
                for key, value in part.items()
            }
        return list(map(copy, part)) if isinstance(part, list) else part

    return copy(tree)


def protect(tree: Any) -> Any:
    """A copy of a JSON tree in which no plain string can be taken for an expression."""
    if isinstance(tree, dict):
        for key in tree:
            if key.endswith(".$") or key.startswith("{%"):
                raise InvalidTemplate(f"Step Functions would take the key {key!r} for a query. Rename it.")
        return {key: protect(value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [protect(item) for item in tree]
    if isinstance(tree, str) and not isinstance(tree, Expr | Placeholder) and _NOT_PLAIN.search(tree):
        return value_of(tree)
    return tree
