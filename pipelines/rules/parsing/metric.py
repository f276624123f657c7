"""Reads the last value of a metric from a log, by the metric's regular expression.

An expression says where the value stands, but often matches only the values that its author expected:
`accuracy=([0-9.]+)` skips `accuracy=nan`, and takes `1` from `accuracy=1e-3`. So the group is widened to
whatever stands in its place, and the number is then read from the line itself.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from pipelines.rules.parsing.expressions import required_text, widen
from pipelines.rules.parsing.text import plain_lines

_MINUS = "\N{MINUS SIGN}"
_SIGN = rf"[-+{_MINUS}]"
_DIGITS = r"(?:[1-9]\d{0,2}(?:,\d{3})+(?![\d,])(?:\.\d+)?|\d+(?:_\d+)*(?:\.\d*)?|\.\d+)"
_EXPONENT = rf"(?:[eE]{_SIGN}?\d+)?"
# After a letter or a digit, a dash is a hyphen and not a sign.
_NUMBER = re.compile(rf"(?:(?<![\w-]){_SIGN})?{_DIGITS}{_EXPONENT}")
_WRAPPER = r"""(?:[\w.]{0,20}(?:[tT]ensor|[aA]rray|float\d{0,3}|Decimal)\()?["']?"""
_OPENING = re.compile(rf"\s*{_WRAPPER}")
_NO_NUMBER = (
    rf"(?<![A-Za-z]){_SIGN}?(?:(?i:nan[qs]?|inf(?:inity)?|none|null|nil|n/a|undefined)|<?NA>?|\u221e)"
    r"(?![A-Za-z])"
)
_ANY_NUMBER = rf"{_WRAPPER}{_SIGN}?(?<![\d.])(?:\d+(?:[,_]\d+)*(?:\.\d*)?|\.\d+){_EXPONENT}\)?"
# Not `{accuracy}` or `%.3f`: a warning or a traceback quotes the source line that prints the metric.
_ANY_WORD = rf"""(?!\s*(?:{_SIGN}?\.?\d|\{{[\w:}}]|%[.\dsf]|["'],))\s*\S*"""
_ENDS_WITH_SEPARATOR = re.compile(
    r"""[A-Za-z].*(?:(?<!\?)[=:]|\[(?!\^)[^\]]*[=:][^\]]*\][*+?]?)(?:(?:\\?[ "']|\\[st])[*+?]?)*$"""
)
# What makes the digits before it part of something else: 0,95 and 1/10, 1.2.3, 0x1F, 1.#INF, 1D-3, 1.5k.
_GOES_ON = re.compile(r"\.\d|(?<=\.)#[A-Z]|[xX][\dA-Fa-f]|[dDeE][-+]|[kKM]\b|\s?[x*\u00d7]\s?10")
_INTEGER_GOES_ON = re.compile(r"[,/:]\d")
# What stands before a score on the training data: `train_accuracy=`, `Training accuracy: `, `train/acc `.
_TRAINING_NAME = re.compile(
    r"(?<![a-z])(?<!after )train(?:ing)?(?:[_ /.:-][a-z]|(?-i:[A-Z]))[\w@-]{0,40}\W{0,8}\Z", re.IGNORECASE
)
_QUOTED_BEFORE, _QUOTED_AFTER = 70, 50


class Printed(NamedTuple):
    """A value as a script printed it. `value` is None unless it is a finite number."""

    value: float | None
    text: str
    line: str
    before: str


class Metric:
    """Raises `re.error` for an expression that Python cannot compile."""

    def __init__(self, expression: str) -> None:
        self.exact = re.compile(expression)
        self.widened = widen(self.exact, _any_value)
        self._required = required_text(self.exact)

    def candidates(self, messages: Sequence[str]) -> list[tuple[int, str]]:
        """The lines that may hold the metric, each with the index of its log event."""
        required = self._required
        return [
            (index, line)
            for index, message in enumerate(messages)
            if required in message or "#033" in message
            for line in self._lines(message)
            if required in line
        ]

    def _lines(self, message: str) -> list[str]:
        # AWS's own expressions spell a tab as CloudWatch does, `#011`.
        if "#0" in self.exact.pattern:
            return [message] if "#015" in self.exact.pattern else message.split("#015")
        return plain_lines(message)

    def last_in(self, line: str) -> Printed | None:
        return self._last_in(line) or self._last_in(line.strip())

    def last_not_of_training(self, line: str) -> Printed | None:
        """`accuracy=` also matches `train_accuracy=`. Passes over such a value, unless the expression names it."""
        while printed := self.last_in(line):
            name = _TRAINING_NAME.search(printed.before, max(len(printed.before) - 60, 0))
            if not name or "train" in self.exact.pattern.lower():
                return printed
            line = printed.before[: name.start()]
        return None

    def _last_in(self, line: str) -> Printed | None:
        exact, widened = _last_match(self.exact, line), _last_match(self.widened, line)
        if widened and (not exact or widened.start() >= exact.end() or _is_no_number(widened)):
            return _printed(widened, _number_if_certain(widened))
        return _printed(exact, number_in(exact)) if exact else None


def number_in(match: re.Match[str]) -> float | None:
    """The whole number in which the value's group starts, or None if it starts in something else."""
    number = _number_at(match)
    if number is None:
        return None
    line, end = match.string, number.end()
    # An expression that goes on past the number, as `(\d+)/100` does, has said where it ends.
    is_delimited = _value_span(match)[1] <= end < match.end()
    is_integer = number[0].isdigit()
    if not is_delimited and (_GOES_ON.match(line, end) or (is_integer and _INTEGER_GOES_ON.match(line, end))):
        return None
    return float(number[0].replace(",", "").replace(_MINUS, "-"))


def _any_value(before: str) -> str:
    """After `accuracy=`, any word is the value. After `accuracy `, most words are only a sentence."""
    value = rf"[\x20\t]*(?:{_NO_NUMBER}|{_ANY_NUMBER})"
    return f"{value}|{_ANY_WORD}" if _ENDS_WITH_SEPARATOR.search(before) else value


def _last_match(pattern: re.Pattern[str], line: str) -> re.Match[str] | None:
    matches = [match for match in pattern.finditer(line) if match.lastindex]
    return matches[-1] if matches else None


def _value_span(match: re.Match[str]) -> tuple[int, int]:
    """The first group that took part."""
    return next(match.span(index) for index, text in enumerate(match.groups(), 1) if text is not None)


def _number_at(match: re.Match[str]) -> re.Match[str] | None:
    line, (start, end) = match.string, _value_span(match)
    if opening := _OPENING.match(line, start, end):
        start = opening.end()
    for number in _NUMBER.finditer(line, max(start - 400, 0)):
        if number.end() > start:
            return number if number.start() <= start + (line[start] in "-+") else None
    return None


def _is_no_number(match: re.Match[str]) -> bool:
    return bool(re.fullmatch(_NO_NUMBER, match.string[slice(*_value_span(match))].strip()))


def _number_if_certain(widened: re.Match[str]) -> float | None:
    """A number that the user's expression rejects may be something else: `50%`, or `top 5 accuracy`."""
    line, number = widened.string, _number_at(widened)
    if number is None or (line.startswith("%", number.end()) and widened.end() == number.end()):
        return None
    is_labelled = line[: number.start()].rstrip().endswith(("=", ":"))
    return number_in(widened) if is_labelled or not number[0].isdigit() else None


def _printed(match: re.Match[str], value: float | None) -> Printed:
    line, (start, _) = match.string, _value_span(match)
    word = re.split(r"[\s;]", line[start : start + 40].strip())[0]
    quote = " ".join(line[max(start - _QUOTED_BEFORE, 0) : start + _QUOTED_AFTER].split())
    return Printed(value if value is not None and math.isfinite(value) else None, word, quote, line[:start])
