"""The one reader of users' tables: a folder of CSV, JSON Lines or Parquet files, a chunk at a time."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from cells import UnclearNumber, as_text, column_of, is_number, with_plain_numbers
from csv_files import ABOVE_THE_HEADER, CsvFile, open_text
from own_job import BadData, listed

CSV, JSON_LINES, PARQUET = "CSV", "JSON Lines", "Parquet"

_CELLS_IN_A_CHUNK, _FEWEST_ROWS_IN_A_CHUNK = 400_000, 2000
_JSON_BYTES_IN_A_CHUNK = 4 << 20
_JSON_ARRAY = re.compile(r"\[\s*([-\d\"{\[]|$)")


@dataclass
class Chunk:
    file: str
    kind: str
    cells: Any
    """A pyarrow table with the columns of the whole table, in its order. Those of CSV are text."""
    row_numbers: Any
    """As a spreadsheet shows them: a header is row 1."""
    original: Any = None
    """Parquet's rows with all their columns, or the lines of JSON Lines."""
    marks: Mapping[str, Any] = field(default_factory=dict)
    numeric: set[int] = field(default_factory=set)
    """The columns in which `text` has found only plain numbers and empty cells."""

    def __len__(self) -> int:
        return len(self.cells)

    def place(self, row: int, column: int | None = None) -> str:
        where = f"Row {self.row_numbers[row]} of {self.file}"
        return where if column is None else f"{where}, in the column {self.cells.field(column).name!r},"

    def column(self, n: int) -> Any:
        return self.cells[n].combine_chunks()

    def text(self, n: int) -> Any:
        """A column as a model reads it: with no spaces around a cell, and no spreadsheet's marks in a number."""
        column = self.column(n)
        if self.kind != CSV:
            self.numeric |= (
                {n} if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) else set()
            )
            return as_text(column)
        try:
            text = with_plain_numbers(column, **self.marks)
        except UnclearNumber as error:
            raise BadData(
                f"{self.place(error.row, n)} has {self.cells[n][error.row]}. Write it as a plain number, or say "
                'how numbers are written, as in decimal=",", thousands="." or decimal=".", thousands=",". With '
                'thousands="", such a cell is text.'
            ) from None
        self.numeric |= {n} if text is column else set()
        return text

    def names(self, n: int) -> Any:
        """A column of keys, groups or slices, in which no number is rewritten."""
        column = self.column(n)
        if self.kind == CSV or pa.types.is_boolean(column.type):
            return pc.utf8_trim_whitespace(column.cast(pa.string()))
        if pa.types.is_floating(column.type):  # As text, a large whole number would get an exponent.
            with suppress(pa.ArrowInvalid):
                column = pc.if_else(pc.is_nan(column), None, column).cast(pa.int64())
        return as_text(column)

    def without_empty_rows(self) -> "Chunk":
        if not all(column.null_count for column in self.cells.columns):
            return self
        kept = np.flatnonzero(np.any([column.is_valid() for column in self.cells.columns], axis=0))
        original = [self.original[n] for n in kept] if self.kind == JSON_LINES else None
        return Chunk(
            self.file, self.kind, self.cells.take(kept), self.row_numbers[kept], original, self.marks
        )


class Table:
    """`options` may have `sep`, `decimal`, `thousands` and `header`. A first row with one of `known_names` is a header.

    Each file gives at least one chunk, which may have no rows.
    """

    def __init__(self, folder: Path, options: Mapping[str, Any], known_names: Iterable[str] = ()) -> None:
        self._options, self._known_names = options, set(known_names)
        self.files = {path.relative_to(folder).as_posix(): path for path in data_files(folder)}
        self.files |= {folder.name: folder} if folder.is_file() else {}
        self.names: list[str] | None = None
        """The columns' names, if the files give them."""
        self.width = 0
        self.index_columns: set[int] = set()
        """Those that pandas saved as a frame's index, and does not read back as columns."""
        self.header: bool | None = options.get("header")
        self._first_file = ""
        # The largest file says most about the header, and the first one with rows gives the columns' order.
        for name in sorted(self.files, key=lambda name: -self.files[name].stat().st_size)[:1]:
            next(self._chunks_of(name), None)
        self.names, self.width, self.index_columns = None, 0, set()
        self.is_empty = not any(map(len, self))

    def __iter__(self) -> Iterator[Chunk]:
        return chain.from_iterable(map(self._chunks_of, self.files))

    def index_of(self, column: str | int, role: str) -> int:
        if isinstance(column, int):
            if not -self.width <= column < self.width:
                raise BadData(f"The {role} is column {column}, counted from 0, but a row has {self.width}.")
            return column % self.width
        names = self.names or []
        alike = [name for name in names if name.casefold() == column.casefold()]
        if column not in names and len(alike) != 1:
            raise BadData(
                f"The {role} column {column!r} is missing from {self._first_file}, whose header is: "
                f"{listed(names) or 'none'}. {ABOVE_THE_HEADER} For a file with no header, give the column's index."
            )
        return names.index(column if column in names else alike[0])

    def indexes_of(self, names: Sequence[str], what: str) -> list[int]:
        """Where the columns that a model takes lie in a table that has names. `what` is what errors call it."""
        own = {name: n for n, name in enumerate(self.names or ())}
        if missing := [name for name in names if name not in own]:
            raise BadData(
                f"The {what} lacks columns that the live model takes: {listed(missing)}. Its header is: {listed(own)}."
            )
        return [own[name] for name in names]

    def columns_but(self, left_out: Iterable[int]) -> list[int]:
        return sorted(set(range(self.width)) - set(left_out) - self.index_columns)

    def _chunks_of(self, name: str) -> Iterator[Chunk]:
        path = self.files[name]
        with _errors_named(name):
            with path.open("rb") as file:
                is_parquet = file.read(4) == b"PAR1"
            if is_parquet:
                yield from self._parquet_chunks(name, path)
                return
            with open_text(path) as text:
                first = next((line.strip("\r\n") for line in text if line.strip()), "")
            if _JSON_ARRAY.match(first.strip()):
                raise BadData(
                    f"{name} starts with a JSON array. Give CSV, Parquet, or one JSON object on each line."
                )
            if first.lstrip().startswith("{") or ".json" in path.name:
                yield from self._json_chunks(name, path)
            elif "\0" in first:
                raise UnicodeError
            elif first:
                yield from self._csv_chunks(name, CsvFile(path, name, first, self._options.get("sep")))

    def _csv_chunks(self, name: str, file: CsvFile) -> Iterator[Chunk]:
        header, names = self._has_header(name, file), file.first_row
        if header and not any(names[1:]) and len(names) > 1:
            raise BadData(f"Row 1 of {name} is read as the header, and lacks names. {ABOVE_THE_HEADER}")
        # Some programs end each line with a separator.
        width = len(names) - (header and not names[-1])
        order = self._order_of(names[:width] if header else None, width, name)
        marks = {"sep": file.sep} | {key: self._options.get(key) for key in ("decimal", "thousands")}
        start = 1 + header
        for block in file.blocks(header):
            numbers, start = np.arange(start, start + len(block)), start + len(block)
            if width < len(names) and block[width].null_count < len(block):
                raise BadData(f"The last column of {name} has values, and no name in the header.")
            for row in np.flatnonzero(pc.equal(block[0], names[0]).fill_null(False)) if header else ():
                if width > 1 and [(each[row].as_py() or "").strip() for each in block.columns] == names:
                    raise BadData(
                        f"Row {numbers[row]} of {name} repeats the header. Remove it, or keep the parts in "
                        "separate files."
                    )
            yield Chunk(name, CSV, self._named(block.select(order)), numbers, marks=marks)

    def _has_header(self, name: str, file: CsvFile) -> bool:
        if self._options.get("header") is not None:
            return bool(self.header)
        known = self._known_names | set(self.names or ())
        is_named = any(cell in known and cell and not is_number(cell) for cell in file.first_row)
        found = is_named or file.has_header()
        if found is None and self.header is None:
            raise BadData(
                f"The first row of {name} could be names or values: {listed(file.first_row)}. Give header=True or "
                f"header=False. {ABOVE_THE_HEADER}"
            )
        if None not in (found, self.header) and found != self.header:
            raise BadData(
                f"{name} has {'a' if found else 'no'} header, unlike other files. Give one to all of them or to none."
            )
        self.header = bool(self.header or found)
        return self.header

    def _parquet_chunks(self, name: str, path: Path) -> Iterator[Chunk]:
        file = pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
        schema = file.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", ())
        names = [each for each in schema.names if not (each in index and each.startswith("__index_level_"))]
        self._order_of(names, len(names), name)
        self.index_columns |= {n for n, each in enumerate(self.names or ()) if each in index}
        start, size = 1, max(_FEWEST_ROWS_IN_A_CHUNK, _CELLS_IN_A_CHUNK // len(names))
        for batch in file.iter_batches(size, use_threads=False) if file.metadata.num_rows else [None]:
            rows = pa.Table.from_batches([batch] if batch else [], schema)
            yield Chunk(name, PARQUET, rows.select(self.names), np.arange(start, start + len(rows)), rows)
            start += len(rows)

    def _json_chunks(self, name: str, path: Path) -> Iterator[Chunk]:
        """A key that a row lacks is a missing value, as Spark writes one."""
        start = 1
        with open_text(path) as file:
            while lines := file.readlines(_JSON_BYTES_IN_A_CHUNK):
                kept = {start + n: line.strip() for n, line in enumerate(lines) if line.strip()}
                start += len(lines)
                if not (records := [_record(line, number, name) for number, line in kept.items()]):
                    continue
                fullest = max(records, key=len)
                names = list(dict.fromkeys(chain(self.names or (), fullest, *records)))
                self._order_of(names, len(names), name)
                columns = {key: column_of([record.get(key) for record in records]) for key in names}
                yield Chunk(name, JSON_LINES, pa.table(columns), np.array(list(kept)), list(kept.values()))

    def _order_of(self, names: list[str] | None, width: int, file: str) -> list[int]:
        """Where the table's columns lie in a file. The first file sets them."""
        place = {name: n for n, name in enumerate(names or ())}
        if names and len(place) < width:
            twice = next(each for n, each in enumerate(names) if place[each] != n)
            raise BadData(f"The header of {file} names two columns {twice!r}. {ABOVE_THE_HEADER}")
        if not self.width:
            self.names, self.width, self._first_file = names, width, file
        if width != self.width or place.keys() != set(self.names or ()):
            raise BadData(
                f"{file} has the columns {listed(names or [width])}, and {self._first_file} starts with "
                f"{listed(self.names or [self.width])}. Give all rows the same ones."
            )
        return [place[each] for each in self.names] if self.names else list(range(width))

    def _named(self, cells: Any) -> Any:
        return cells.rename_columns(self.names or [str(n) for n in range(self.width)])


class Sample:
    """A seeded random sample of the tables that are added, in their order."""

    def __init__(self, size: int) -> None:
        self._size, self._random = size, np.random.default_rng(0)
        self._tables: list[Any] = []
        self._keys, self._highest_key = np.empty(0), 1.0
        self.count = 0

    def add(self, rows: Any) -> None:
        keys, self.count = self._random.random(len(rows)), self.count + len(rows)
        self._tables.append(rows.filter(keys <= self._highest_key))
        self._keys = np.append(self._keys, keys[keys <= self._highest_key])
        if len(self._keys) > 2 * self._size:
            self.rows()

    def rows(self) -> Any:
        if len(self._keys) > self._size:
            self._highest_key = np.partition(self._keys, self._size - 1)[self._size - 1]
        is_kept = self._keys <= self._highest_key
        self._tables = [pa.concat_tables(self._tables).filter(is_kept).combine_chunks()]
        self._keys = self._keys[is_kept]
        return self._tables[0]


def data_files(folder: Path) -> list[Path]:
    """In the order of their names, without hidden files and markers such as `_SUCCESS`."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part[0] in "._" for part in path.relative_to(folder).parts)
    )


def _record(line: str, number: int, file: str) -> dict[str, Any]:
    try:
        if isinstance(record := json.loads(line), dict):
            return record
    except ValueError:
        pass
    raise BadData(f"Line {number} of {file} is not one JSON object.")


@contextmanager
def _errors_named(file: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise BadData(
            f"{file} is not UTF-8 text. Save it as CSV or JSON Lines in UTF-8, or as Parquet."
        ) from None
    except csv.Error as error:
        raise BadData(
            f"{file} has a quotation mark that is not closed where its cell ends: {error}."
        ) from None
    except (pa.ArrowException, OSError) as error:
        raise BadData(f"{file} cannot be read: {error!s:.300}.") from None
