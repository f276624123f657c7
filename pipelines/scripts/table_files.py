"""Reads a folder of CSV or JSON Lines files as one table, a row at a time.

Like every file in this folder, it runs in the scikit-learn 1.2-1 image, on Python 3.9.
"""

from __future__ import annotations

import csv
import gzip
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from spreadsheet_numbers import Numbers

_SAMPLE = 1 << 20
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_JSON_ARRAY = re.compile(r"\[\s*([-\d\"{\[]|$)")
_ABOVE_THE_HEADER = "Remove any title or note above the header."
_QUOTED = re.compile(r'"[^"]*"')


class BadData(Exception):
    """The files cannot be used. The message tells their owner why."""


class Row(NamedTuple):
    cells: list[Any]
    """Text from CSV, and any value from JSON."""
    file: str
    line: int
    is_json: bool = False

    @property
    def place(self) -> str:
        return f"Line {self.line} of {self.file}"


class Table:
    """`has_header` None takes a CSV file's first row for names if it has no number and the second has one,
    or if it has one of `likely_names`.
    """

    def __init__(
        self, folder: Path, has_header: bool | None = None, likely_names: Iterable[str] = ()
    ) -> None:
        self._files = [(str(path.relative_to(folder)), path) for path in data_files(folder)]
        self._has_header, self._likely_names = has_header, set(likely_names)
        self.names: list[str] | None = None
        """The columns' names, if the files give them."""
        self.width = 0
        if next(iter(self), None) is None:
            raise BadData("The data has no rows.")

    def index_of(self, column: str | int, role: str) -> int:
        if isinstance(column, int):
            if not -self.width <= column < self.width:
                raise BadData(f"The {role} is column {column}, counted from 0, but a row has {self.width}.")
            return column % self.width
        names = self.names or []
        alike = [name for name in names if name.casefold() == column.casefold()]
        if column not in names and len(alike) != 1:
            raise BadData(
                f"The {role} column {column!r} is missing from {self._files[0][0]}, whose first row has: "
                f"{', '.join(names)[:300]}. For a file with no header, give the column's index."
            )
        return names.index(column if column in names else alike[0])

    def indexes_of(self, names: list[str], what: str) -> list[int]:
        """Where the columns that a model takes lie in a table that has names. `what` is what errors call it."""
        own = self.names or []
        if missing := [name for name in names if name not in own]:
            raise BadData(
                f"The {what} lacks columns that the live model takes: {', '.join(missing)[:300]}. "
                f"It has: {', '.join(own)[:300]}."
            )
        return [own.index(name) for name in names]

    def __iter__(self) -> Iterator[Row]:
        for name, path in self._files:
            opener: Any = gzip.open if path.suffix == ".gz" else open
            try:
                with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
                    yield from self._rows_of(name, file)
            except UnicodeDecodeError:
                raise BadData(f"{name} is not UTF-8 text. Save it as CSV or JSON Lines, in UTF-8.") from None
            except (csv.Error, OSError, EOFError) as error:
                raise BadData(f"{name} cannot be read: {error}.") from None

    def _rows_of(self, name: str, file: Any) -> Iterator[Row]:
        first = next((line for line in file if line.strip()), "")
        file.seek(0)
        if _JSON_ARRAY.match(first.strip()):
            raise BadData(f"{name} starts with a JSON array. Give CSV, or one JSON object on each line.")
        if first.lstrip().startswith("{") or ".json" in Path(name).name:
            yield from self._json_rows(name, file)
            return
        rows = _csv_rows(name, file, _delimiter_of(first))
        start, order, header = list(islice(rows, 2)), None, None
        if start and self._starts_with_header(start):
            header = start.pop(0)
            if ends_in_delimiter := not header.cells[-1]:
                header.cells.pop()
            order = self._order_of(header.cells, header)
        elif start and self.names:
            raise BadData(f"{name} has no header, and the files before it have one. Give all of them one.")
        for row in chain(start, rows):
            if header and ends_in_delimiter and len(row.cells) > self.width and not row.cells[-1]:
                row.cells.pop()
            if header and row.cells == header.cells:
                raise BadData(
                    f"{row.place} repeats the header. Remove it, or keep the parts in separate files."
                )
            self.width = self.width or len(row.cells)
            if len(row.cells) != self.width:
                hint = f" {_ABOVE_THE_HEADER}" * (row.line <= 5 and len(row.cells) > self.width)
                raise BadData(
                    f"{row.place} has {len(row.cells)} values, and the first row has {self.width}.{hint}"
                )
            yield row._replace(cells=[row.cells[n] for n in order]) if order else row

    def _starts_with_header(self, start: list[Row]) -> bool:
        if self._has_header is not None:
            return self._has_header
        return _is_header(start) or any(
            cell in self._likely_names and not is_number(cell) for cell in start[0].cells
        )

    def _json_rows(self, name: str, lines: Iterable[str]) -> Iterator[Row]:
        for number, line in enumerate(lines, start=1):
            if not line.strip():
                continue
            try:
                row = Row(list((record := json.loads(line)).values()), name, number, is_json=True)
            except (ValueError, AttributeError):
                raise BadData(f"Line {number} of {name} is not one JSON object.") from None
            order = self._order_of(list(record), row)
            yield row._replace(cells=[row.cells[n] for n in order]) if order else row

    def _order_of(self, names: list[str], row: Row) -> list[int] | None:
        """Where the table's columns lie among `names`, or None if they are in order."""
        if self.names is None and not self.width:
            self.names, self.width = names, len(names)
        if len(set(names)) < len(names):
            twice = next(each for each in names if names.count(each) > 1)
            raise BadData(
                f"{row.place} is read as the header, and names two columns {twice!r}. {_ABOVE_THE_HEADER}"
            )
        if names == self.names:
            return None
        if self.names is None or set(names) != set(self.names):
            raise BadData(
                f"{row.place} has the columns {', '.join(names)[:300]}, and the rows before it have "
                f"{', '.join(self.names or [str(self.width)])[:300]}."
            )
        return [names.index(each) for each in self.names]


def data_files(folder: Path) -> list[Path]:
    """In the order of their names, without hidden files and markers such as `_SUCCESS`."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part[0] in "._" for part in path.relative_to(folder).parts)
    )


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def as_json(text: Any) -> Any:
    """CSV has its numbers as text. Anything else stays as it is, also an id such as 007."""
    return json.loads(text) if isinstance(text, str) and _JSON_NUMBER.fullmatch(text.strip()) else text


def _is_header(start: list[Row]) -> bool:
    first, last = start[0].cells, start[-1].cells
    # pandas numbers the columns of a frame that has no names.
    is_numbered = len(first) > 2 and first == [str(n) for n in range(len(first))]
    return is_numbered or (not any(map(is_number, first)) and any(map(is_number, last)))


def _delimiter_of(line: str) -> str:
    """Beside a semicolon, a comma between two digits is part of a number."""
    line = _QUOTED.sub("", line)
    return max(",;\t|", key=(re.sub(r"(?<=\d),(?=\d)", "", line) if ";" in line else line).count)


def _csv_rows(name: str, file: Any, delimiter: str) -> Iterator[Row]:
    numbers = Numbers(delimiter, "".join(file.readlines(_SAMPLE)))
    file.seek(0)
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    for raw in reader:
        try:
            cells = [numbers.plain(cell.strip()) for cell in raw]
        except ValueError as error:
            raise BadData(
                f"Line {reader.line_num} of {name} {error}. Save it with no thousands marks."
            ) from None
        if any(cells):
            yield Row(cells, name, reader.line_num)
