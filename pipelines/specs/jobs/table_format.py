"""What a user can say about CSV files, where they could be read in two ways."""

from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.specs.values import check_type, listed

Column = str | int


def table_format(
    sep: str | None, decimal: str | None, thousands: str | None, header: bool | None
) -> dict[str, Any]:
    """The options of `scripts/table_files.Table`."""
    if sep is not None and not (
        isinstance(sep, str) and len(sep) == 1 and sep.isascii() and sep not in '"\r\n'
    ):
        raise InvalidTemplate(f'sep is {sep!r}. Give one character, such as ";" or "\\t".')
    for argument, mark, allowed in (
        ("decimal", decimal, (".", ",")),
        ("thousands", thousands, (",", ".", " ", "'", "")),
    ):
        if mark is not None and mark not in allowed:
            raise InvalidTemplate(f"{argument} is {mark!r}. Give one of {', '.join(map(repr, allowed))}.")
    if decimal and decimal == thousands:
        raise InvalidTemplate(f"decimal and thousands are both {decimal!r}. Give two marks.")
    check_type("header", header, bool, "True, False or None")
    return {"sep": sep, "decimal": decimal, "thousands": thousands, "header": header}


def checked_column(argument: str, column: Column) -> Column:
    if isinstance(column, bool) or not isinstance(column, str | int) or column == "":
        raise InvalidTemplate(f"{argument} is {column!r}. Give a column's name or index.")
    return column


def excluded_columns(exclude: Any) -> list[Column]:
    return listed("exclude", exclude, (str, int), "a column's name or index")  # type: ignore[arg-type]
