"""Rewrites numbers as spreadsheets save them, with decimal commas and thousands marks, as a model reads them."""

from __future__ import annotations

import re

_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|\d{1,3}([.\s]\d{3})+),\d+([eE][-+]?\d+)?")
_DECIMAL_POINT = re.compile(r"[-+]?(\d+|\d{1,3}(,\d{3})+)\.\d+([eE][-+]?\d+)?")
# 50.015 is fifty thousand in one country, and about fifty in the next.
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_MILLIONS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})+")
_CELL = re.compile(r'[^;"\r\n]+')


class Numbers:
    """For one file, of which `start` is the first part. Only with semicolons may the comma be its decimal mark."""

    def __init__(self, delimiter: str, start: str) -> None:
        self._has_semicolons = delimiter == ";"
        cells = {cell.strip() for cell in _CELL.findall(start)} if self._has_semicolons else set()
        unsure = {cell for cell in cells if _EITHER.fullmatch(cell)}
        forms = ((",", _DECIMAL_COMMA), (".", _DECIMAL_POINT))
        marks = [mark for mark, form in forms if any(map(form.fullmatch, cells - unsure))]
        self._marks = marks or sorted({cell[-4] for cell in unsure})

    def plain(self, cell: str) -> str:
        """Raises ValueError for a number that could be either of two."""
        if not self._has_semicolons:
            return cell.replace(",", "") if "," in cell and _DECIMAL_POINT.fullmatch(cell) else cell
        if _EITHER.fullmatch(cell) and len(self._marks) > 1:
            raise ValueError(f"has {cell}, in a file that has both commas and points as decimal marks")
        if (
            (_EITHER.fullmatch(cell) or _MILLIONS.fullmatch(cell))
            and self._marks
            and cell[-4] not in self._marks
        ):
            return cell.replace(cell[-4], "")
        if _DECIMAL_COMMA.fullmatch(cell):
            return re.sub(r"[.\s]", "", cell).replace(",", ".")
        return cell.replace(",", "") if _DECIMAL_POINT.fullmatch(cell) else cell
