"""Reads one CSV file as text, and refuses what could be read in two ways."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from cells import MISSING, as_numbers, is_missing, is_number
from own_job import BadData, listed

ABOVE_THE_HEADER = "Remove any title or note above the header."

_SEPARATORS = ",;\t|"
_FIRST_ROWS, _FIRST_COLUMNS = 50, 100
_BLOCK = 2 << 20
# A wide table needs large chunks, or the work for each column of each would outgrow that for its cells.
_FEWEST_ROWS, _MOST_BLOCKS = 10_000, 32
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)

csv.field_size_limit(_BLOCK)


def open_text(path: Path) -> io.TextIOWrapper:
    """pyarrow decompresses by the file's ending."""
    return io.TextIOWrapper(pa.input_stream(path), "utf-8-sig", newline="")


class CsvFile:
    def __init__(self, path: Path, name: str, first_line: str, sep: str | None) -> None:
        self._path, self._name = path, name
        used = [mark for mark in _SEPARATORS if mark in re.sub(r'"[^"]*"', "", first_line)]
        if sep is None and len(used) > 1:
            raise BadData(
                f"The first line of {name} has both {used[0]!r} and {used[1]!r}. Say which one separates its "
                f"values, as in sep={used[1]!r}."
            )
        self.sep = sep or (used[0] if used else ",")
        with open_text(path) as file:
            rows = (
                row for row in csv.reader(file, delimiter=self.sep) if len(row) > 1 or "".join(row).strip()
            )
            self._start = list(islice(rows, _FIRST_ROWS)) or [[""]]
        self.first_row = [cell.strip() for cell in self._start[0]]
        for number, row in enumerate(self._start, start=1):
            if len(row) != len(self.first_row):
                raise self._uneven(number, len(row))

    def has_header(self) -> bool | None:
        """True if each column of numbers has a word on top, and False if none has. None if that does not tell."""
        first, *below = self._start
        if _counts_columns(self._start):
            return None
        if not below:
            return False if any(map(is_number, first)) else None
        are_words = {not is_number(cell) for cell in _above_numbers(self._start)}
        return are_words.pop() if len(are_words) == 1 else None

    def blocks(self, header: bool) -> Iterator[Any]:
        """Tables of text, without the header. The last row is checked before the block that holds it is given."""
        second = _above_numbers(self._start[1:]) if header and len(self._start) > 2 else []
        if len(second) > 1 and not any(map(is_number, second)):
            raise BadData(
                f"Row 2 of {self._name} is a second header: {listed(self._start[1])}. {ABOVE_THE_HEADER}"
            )
        blocks = self._blocks()
        block, is_first = next(blocks).slice(int(header)), True
        for following in blocks:
            yield block
            block, is_first = following, False
        if block.num_columns == 1:  # Its blank lines are rows with a missing value, but for those at the end.
            filled = np.flatnonzero(block[0].is_valid())
            block = block.slice(0, filled[-1] + 1 if len(filled) else 0)
        if len(block):
            self._check_end(block, is_first)
        yield block

    def _blocks(self) -> Iterator[Any]:
        names, uneven = [str(n) for n in range(len(self.first_row))], []

        def note(row: Any) -> str:
            if not row.text.strip():
                return "skip"
            uneven.append(row)
            return "error"

        try:
            reader = pyarrow.csv.open_csv(
                self._path,
                pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK, use_threads=False),
                pyarrow.csv.ParseOptions(
                    delimiter=self.sep,
                    newlines_in_values=True,
                    ignore_empty_lines=len(names) > 1,
                    invalid_row_handler=note,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=len(names) > 1,
                ),
            )
            count = 1  # A table is opened by reading its first chunk, so that one is small.
            while batches := list(islice(reader, count)):
                yield pa.Table.from_batches(batches)
                count = min(_FEWEST_ROWS // max(len(batches[0]), 1) + 1, _MOST_BLOCKS)
        except pa.ArrowInvalid:
            if uneven:
                raise self._uneven(uneven[0].number, uneven[0].actual_columns) from None
            self._parse_strictly()
            raise

    def _check_end(self, block: Any, is_whole_file: bool) -> None:
        columns = [column.combine_chunks() for column in block.columns]
        # pyarrow lets a quote that is never closed take all the rest.
        if "\n" in (columns[-1][-1].as_py() or ""):
            self._parse_strictly()
        filled = np.flatnonzero(np.any([column.is_valid() for column in columns], axis=0))
        if not len(filled) or filled[-1] < 1:
            return
        last = {n: cell for n, column in enumerate(columns) if (cell := column[filled[-1]].as_py())}
        n, word = next(iter(last.items()), (0, ""))
        is_named = _TOTAL.fullmatch(word.strip()) and word not in columns[n][: filled[-1]].to_pylist()
        if (is_named and any(map(is_number, last.values()))) or (
            is_whole_file and _sums_up([column[: filled[-1] + 1] for column in columns])
        ):
            raise BadData(f"The last row of {self._name} holds totals: {listed(last.values())}. Remove it.")

    def _parse_strictly(self) -> None:
        with open_text(self._path) as file:
            for _ in csv.reader(file, delimiter=self.sep, strict=True):
                pass

    def _uneven(self, row: int, values: int) -> BadData:
        advice = f" {ABOVE_THE_HEADER}" if row <= 5 and values > len(self.first_row) else ""
        return BadData(
            f"Row {row} of {self._name} has {values} values, and the first row has {len(self.first_row)}, "
            f"read with sep={self.sep!r}.{advice}"
        )


def _counts_columns(rows: list[list[str]]) -> bool:
    """pandas numbers the columns of a frame that has no names, and a report may have one for each year."""
    columns = [column for column in zip(*rows, strict=True) if is_number(column[0])]
    if len(columns) < 2 or not all(column[0].strip().isdecimal() for column in columns):
        return False
    first, *_ = numbers = [int(column[0]) for column in columns]
    # Among whole numbers, 0,1 is an ordinary row.
    is_ordinary = numbers == [0, 1] and all(cell.isdecimal() for column in columns for cell in column)
    return set(np.diff(numbers)) == {1} and (first == 0 or 1900 < first < 2100) and not is_ordinary


def _above_numbers(rows: list[list[str]]) -> list[str]:
    """The filled cells of the first row that have mostly numbers below them."""
    found = []
    for cell, *cells in islice(zip(*rows, strict=True), _FIRST_COLUMNS):
        filled = [each for each in cells if each.strip().lower() not in MISSING]
        if cell.strip().lower() not in MISSING and 2 * sum(map(is_number, filled)) > len(filled):
            found.append(cell)
    return found


def _sums_up(columns: list[Any]) -> bool:
    """Whether each number in the last row is the sum of its column, beside a label or an empty cell."""
    terms, has_label = 0, False
    for column in columns:
        if np.isnan(as_numbers(column[-1:])[0]):
            has_label = True
        else:
            *above, total = np.nan_to_num(as_numbers(column))
            if not np.isclose(np.sum(above), total, rtol=1e-6):
                return False
            terms = max(terms, int(np.count_nonzero(above)))
    is_unlike_the_rest = has_label and any(
        list(is_missing(column[-2:])) == [False, True] for column in columns
    )
    return terms >= (2 if is_unlike_the_rest else 5)
