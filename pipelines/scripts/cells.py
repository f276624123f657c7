"""A column's cells as text, and as numbers. Columns are pyarrow arrays, in which an empty cell is null."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "na", "nan", "none", "null", "n/a", "#n/a")
"""How programs write a missing number, in lower case."""
NO_LABEL = ("", "nan", "null", "n/a", "#n/a")
"""A class may be called NA or none."""

_SPACES = " \xa0\u202f"
_EXPONENT = r"([eE][-+]?\d+)?"
_NUMBER = rf"[-+]?(\d+\.?\d*|\.\d+){_EXPONENT}"
_MARKED_NUMBER = rf"[-+]?((\d+|\d{{1,3}}([.,'{_SPACES}]\d{{3}})+)([.,]\d*)?|[.,]\d+){_EXPONENT}"
# 50.015 is fifty thousand in one country, and about fifty in the next.
_EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
# As a spreadsheet shows a number: with a currency, a percent sign, or another way to write a minus.
_FORMATTED = r"[-(\x{2212}\x{2013}\p{Sc} ]*\p{Nd}[\p{Nd}.,\x{ff0e}]*[-)%\p{Sc} ]*"
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")


class UnclearNumber(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


def column_of(values: Sequence[Any]) -> Any:
    """From JSON values. Those of several types become text."""
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        return pa.array(
            [each if each is None or isinstance(each, str) else json.dumps(each) for each in values]
        )


def as_text(column: Any) -> Any:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return as_text(column.dictionary_decode())
    if pa.types.is_nested(kind) or kind in (pa.binary(), pa.large_binary()):
        cells = [None if each is None else json.dumps(each, default=str) for each in column.to_pylist()]
        return pa.array(cells, pa.string())
    if pa.types.is_boolean(kind):
        column = column.cast(pa.int8())
    elif pa.types.is_floating(kind):
        column = column.cast(pa.float32()) if kind == pa.float16() else column
        column = pc.if_else(pc.is_nan(column), None, column)
    return column.cast(pa.string())


def as_numbers(text: Any) -> Any:
    """A NumPy array, with NaN for each cell that is not a finite number."""
    numbers = _cast(text)
    if numbers is None:
        text = pc.utf8_trim_whitespace(text)
        numbers = pc.if_else(_matches(text, _NUMBER), text, None).cast(pa.float64())
    values = numbers.to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)


def is_missing(text: Any, words: Sequence[str] = MISSING) -> Any:
    plain = pc.utf8_lower(pc.utf8_trim_whitespace(text.fill_null("")))
    return pc.is_in(plain, pa.array(words)).to_numpy(zero_copy_only=False)


def is_number(cell: Any) -> bool:
    """Also with a spreadsheet's marks."""
    return bool(re.fullmatch(_MARKED_NUMBER, str(cell).strip()))


def as_name(cell: Any) -> str | None:
    """One spelling for a key such as 7, which pandas and NumPy may write as 7.0. An id such as 007 stays as it is."""
    text = "" if cell is None or cell != cell else str(cell).strip()
    return (text[:-2] if text.endswith(".0") and text[:-2].removeprefix("-").isdecimal() else text) or None


def as_json(cell: Any) -> Any:
    """A number that is written as in JSON. Anything else stays as it is, also an id such as 007."""
    return json.loads(cell) if isinstance(cell, str) and _JSON_NUMBER.fullmatch(cell.strip()) else cell


def with_plain_numbers(text: Any, sep: str, decimal: str | None, thousands: str | None) -> Any:
    """Trims a CSV column. If it holds numbers, they get a decimal point and no other mark.

    Raises `UnclearNumber` for one that the marks which are given do not settle.
    """
    if sep != ";" and decimal != "," and thousands != "." and _cast(text) is not None:
        return text
    text = pc.utf8_trim_whitespace(text)
    is_marked = _matches(text, _MARKED_NUMBER)
    if 2 * is_marked.sum() <= (~is_missing(text)).sum():
        return text
    point = decimal or {".": ",", ",": "."}.get(thousands or "") or (".," if sep == ";" else ".")
    is_clear = _matches(text, _NUMBER.replace(r"\.", f"[{point}]"))
    if len(point) > 1 and thousands is None:
        is_clear &= ~_matches(text, _EITHER)
    plain = text
    if thousands:
        marks = _SPACES if thousands == " " else thousands
        is_clear |= _matches(text, rf"[-+]?\d{{1,3}}([{marks}]\d{{3}})+([{point}]\d*)?")
        plain = pc.replace_substring_regex(plain, f"[{marks}]", "")
    if thousands != "" and (unclear := (is_marked | _matches(text, _FORMATTED)) & ~is_clear).any():
        raise UnclearNumber(int(unclear.argmax()))
    return pc.if_else(is_clear, pc.replace_substring(plain, ",", "."), text)


def _cast(text: Any) -> Any:
    """None unless each cell is a number or null. A few are tried first, since a cast that fails is slow."""
    try:
        text[:20].cast(pa.float64())
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _matches(text: Any, pattern: str) -> Any:
    return pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False).to_numpy(zero_copy_only=False)
