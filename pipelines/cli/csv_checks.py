"""Finds what the default `input_fn` of AWS's images would silently read as NaN in a CSV body."""

import re
from itertools import islice

_ROWS_CHECKED = 1000


def csv_problem(text: str) -> str | None:
    """The first problem with its cure. A body with no numbers is taken for text, which a model may expect."""
    lines = list(islice((line for line in text.split("\n") if line.strip()), _ROWS_CHECKED))
    if not any(_is_number(word) for line in lines for word in re.split(r"""[,;\t"']""", line)):
        return None
    for number, line in enumerate(lines, start=1):
        fields = line.split(",")
        if (bad := next((field for field in fields if not _is_number(field)), None)) is None:
            continue
        for separator, name in ((";", "semicolons"), ("\t", "tabs")):
            if separator in line:
                return f"Row {number} is separated by {name}. Use commas between values, and a point for decimals."
        if _is_number(bad.strip().strip("\"'")):
            return f"Row {number} has quotes around a number, as in {bad}. Remove them."
        if number == 1 and len(lines) > 1 and _is_header(fields, lines[1].split(",")):
            return "Row 1 looks like a header. Remove it."
        if not bad.strip():
            return f"Row {number} has an empty value. Fill it in."
        return f"Row {number} has {bad[:40]!r}, which is not a number."
    return None


def _is_header(fields: list[str], next_row: list[str]) -> bool:
    pairs = zip(fields, next_row, strict=False)
    return any(
        name.strip() and not _is_number(name) and _is_number(value.strip("\"'")) for name, value in pairs
    )


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
