"""JSONata expressions, and the rule that all other text stays text."""

import json
import re
from typing import Any, Self

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.placeholders import Placeholder, placeholders_in

# Text that something on the way might act on: Step Functions on `{% %}` or a leading `$`, CloudFormation on
# `{{resolve:...}}`. Validators also refuse a literal that is empty or has several lines.
_NOT_PLAIN = re.compile(r"\{%|%\}|\{\{|^\$(?!\{)|^$|[\n\r\u2028\u2029]")


class Expr(str):
    """A JSONata expression. Only strings of this type are evaluated.

    `<<name>>` in the template is filled from the keywords: another `Expr` as code, anything else as a
    literal value. That is the only way for a user's text to enter an expression.
    """

    source: str

    def __new__(cls, template: str, **parts: Any) -> Self:
        one_line = " ".join(line.strip() for line in template.strip().splitlines())
        source = re.sub(r"<<(\w+)>>", lambda match: _as_code(parts[match[1]]), one_line)
        self = super().__new__(cls, f"{{% {source} %}}")
        self.source = source
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


def concat(*parts: str) -> Expr:
    """Text and expressions, joined into one string."""
    template = " & ".join(f"<<p{index}>>" for index in range(len(parts)))
    return Expr(template, **{f"p{index}": part for index, part in enumerate(parts)})


def updated(variable: str, **values: Any) -> Expr:
    """The object in a variable, with some values replaced: a variable can only be assigned whole."""
    pairs = ", ".join(f'"{key}": <<{key}>>' for key in values)
    return Expr(f"$merge([${variable}, {{{pairs}}}])", **values)


def _as_code(part: Any) -> str:
    if isinstance(part, Expr):
        return part.source if re.fullmatch(r"\$[\w.]+", part.source) else f"({part.source})"
    if any(placeholders_in(part)):
        raise TypeError(f"{part} holds a placeholder, which cannot be resolved inside an expression")
    return json.dumps(part).replace("%", r"\u0025").replace("{{", r"{\u007b")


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
        return Expr("<<text>>", text=tree)
    return tree
