"""Takes a user's regular expression apart, far enough to find the group that holds its value."""

import re
from collections.abc import Callable
from itertools import pairwise

_TOKEN = re.compile(
    r"\\(?:x\w\w|u\w{4}|U\w{8}|N\{.*?\}|\d+|.)"  # an escape
    r"|\[\^?\]?(?:\\.|[^\]\\])*\]"  # a set
    r"|\(\?#[^)]*\)|\(\?P=\w+\)"  # a comment, a reference to a group
    r"|\((?:\?(?:P<\w+>|<?[=!]|[a-zA-Z-]*:?))?"  # the opening of a group
    r"|\{\d*,?\d*\}|.",
    re.DOTALL,
)
_VERBOSE_OR_CASELESS = re.IGNORECASE | re.VERBOSE


def widen(pattern: re.Pattern[str], alternative: Callable[[str], str]) -> re.Pattern[str]:
    """Let the value's group also match `alternative(the expression in front of the group)`.

    The value's group is the first that captures, in each branch of the expression.
    """
    widened, open_groups, is_first = "", list[bool](), True
    for token in _TOKEN.findall(pattern.pattern):
        captures = token == "(" or token.startswith("(?P<")
        if captures and is_first:
            # A greedy `\D*` would skip over `nan` to the line's next number.
            widened = re.sub(r"(\\D|\[\^(?:0-9|\\d)[^\]]*\])([*+])$", r"\1\2?", widened)
            token, is_first = f"{token}{alternative(widened)}|", False
        if captures or (token.startswith("(") and not token.endswith(")")):
            open_groups.append(captures)
        elif token == ")" and open_groups:
            open_groups.pop()
        elif token == "|" and not any(open_groups):
            is_first = True
        widened += token
    try:
        return re.compile(widened, pattern.flags)
    except re.error:  # A group inside a look-behind must have a fixed width.
        return pattern


def required_text(pattern: re.Pattern[str]) -> str:
    """Text that every match contains, or "". Testing for it rules out most lines at almost no cost."""
    runs, depth = [""], 0
    for token in _TOKEN.findall(pattern.pattern):
        depth += token.startswith("(") - (token == ")" or (token[0] == "(" and token[-1] == ")"))
        if (token == "|" and not depth) or pattern.flags & _VERBOSE_OR_CASELESS:
            return ""
        if not depth and re.fullmatch(r"[A-Za-z_:=-]", token):
            runs[-1] += token
        else:
            if token[0] in "?*{":
                runs[-1] = runs[-1][:-1]
            runs.append("")
    return max(runs, key=len)


def is_linear(expression: str) -> bool:
    """True for the likes of `loss: ([0-9.]+)`, which cannot backtrack far: a word, then one repeat."""
    tokens = _TOKEN.findall(expression.replace(r":\s*", ":").replace(r"=\s*", "="))
    repeated = [before for before, token in pairwise(tokens) if token[0] in "*+{"]
    choices = sum(token in "?|" for token in tokens)
    starts_with_a_word = bool(re.match(r"(?:\^|\\b)?\w\w", expression))
    return starts_with_a_word and len(repeated) <= 1 and ")" not in repeated and choices <= 8
