"""Writes a table's features as files, each of which a transform job sends to a model as one request."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cells import as_json, as_numbers, as_text, is_missing
from own_job import BadData, listed
from table_files import CSV, JSON_LINES, Chunk

# A model server gives a request a minute, and a reply 6 MB. Text goes to models that are slow.
_MOST_BYTES, _MOST_ROWS, _MOST_TEXTS = 1_000_000, 5000, 100
_TEXTS = "application/json"


class Request(NamedTuple):
    file: str
    rows: int
    sent: int
    """A lone row is sent twice: the images' default `input_fn` would take it for a column."""


class Requests:
    """`columns` are those of each chunk that the model is sent, and `names` their names if they have any."""

    def __init__(self, folder: Path, content_type: str, columns: list[int], names: list[str] | None) -> None:
        self._folder, self._content_type, self._columns, self._names = folder, content_type, columns, names
        self._is_csv = "json" not in content_type
        self.written: list[Request] = []
        self.hint: str | None = None
        """About the first cell on which a model that takes only numbers would fail."""
        if content_type == _TEXTS and len(columns) > 1 and set(names or ()) != {"text", "text_pair"}:
            raise BadData(
                f"In {_TEXTS} a model is sent one column of text, or two that are called text and text_pair. The "
                f"rows have {listed(names or [len(columns)])}. Give the others as exclude."
            )

    def write(self, chunk: Chunk, stem: str) -> dict[str, Any]:
        """Gives the features as text, by name. No file has a final newline, which XGBoost's image would refuse."""
        features = {}
        for n in self._columns:
            for name, text in self._spread(chunk, n):
                features[name] = text
                self.hint = self.hint or (_hint(chunk, n, text) if self._is_csv else None)
        lines = (
            _csv_lines(chunk, list(features.values())) if self._is_csv else self._json_lines(chunk, features)
        )
        is_texts = self._content_type == _TEXTS
        ends, start = np.cumsum(pc.binary_length(lines).to_numpy() + 1), 0
        while start < len(lines):
            fitting = np.searchsorted(ends, _MOST_BYTES + (ends[start - 1] if start else 0))
            rows = min(max(int(fitting) - start, 1), _MOST_TEXTS if is_texts else _MOST_ROWS)
            sent = lines[start : start + rows] if rows > 1 else lines.take([start, start])
            body = pc.binary_join(pa.ListArray.from_arrays([0, len(sent)], sent), "," if is_texts else "\n")
            data = body[0].as_buffer().to_pybytes()
            suffix = "csv" if self._is_csv else "json" if is_texts else "jsonl"
            self.written.append(Request(f"{stem}.{len(self.written):05}.{suffix}", rows, len(sent)))
            (self._folder / self.written[-1].file).write_bytes(
                b'{"inputs": [%b]}' % data if is_texts else data
            )
            start += rows
        return features

    def _spread(self, chunk: Chunk, n: int) -> Iterator[tuple[str, Any]]:
        """In CSV, a column of lists becomes several."""
        name = chunk.cells.field(n).name if self._names else f"column {n}"
        if not (self._is_csv and pa.types.is_nested(chunk.cells[n].type)):
            yield name, chunk.text(n)
            return
        column = chunk.column(n)
        is_flat = hasattr(column, "value_lengths") and not pa.types.is_nested(column.type.value_type)
        if not is_flat or column.null_count or len(lengths := column.value_lengths().unique()) > 1:
            raise _not_for_csv(chunk.place(0, n), column[0].as_py())
        for k in range(lengths[0].as_py()):
            yield f"{name}[{k}]", as_text(pc.list_element(column, k))

    def _json_lines(self, chunk: Chunk, features: dict[str, Any]) -> Any:
        if chunk.kind == JSON_LINES:
            records = list(map(json.loads, chunk.original))
            columns = [[record.get(name) for record in records] for name in features]
        elif chunk.kind == CSV:
            is_text = self._content_type == _TEXTS
            columns = [
                chunk.column(n).fill_null("").to_pylist() if is_text else _json_values(features[name])
                for n, name in zip(self._columns, features, strict=True)
            ]
        else:
            columns = [
                [None if each != each else each for each in chunk.cells[n].to_pylist()] for n in self._columns
            ]
        rows: Any = zip(*columns, strict=True)
        if self._content_type == _TEXTS and len(columns) == 1:
            rows = columns[0]
        elif self._names:
            rows = (dict(zip(self._names, row, strict=True)) for row in rows)
        return pa.array([json.dumps(row, default=str) for row in rows], pa.string())


def _json_values(text: Any) -> list[Any]:
    cells: list[Any] = text.to_pylist()
    return list(map(as_json, cells)) if _holds_numbers(text) else cells


def _holds_numbers(text: Any) -> bool:
    return bool(2 * np.isfinite(as_numbers(text)).sum() >= (~is_missing(text)).sum())


def _csv_lines(chunk: Chunk, columns: list[Any]) -> Any:
    """One row to a line, since many an `input_fn` splits at each newline."""
    if len(columns) == 1:  # An empty line would be no row.
        columns = [columns[0].fill_null("")]
    for n, text in enumerate(columns):
        data = text.buffers()[2].to_pybytes() if text.buffers()[2] else b""
        if len(columns) > 1 and not any(mark in data for mark in (b",", b'"', b"\n", b"\r")):
            continue
        if (row := pc.index(pc.match_substring_regex(text, "[\n\r]"), True).as_py()) >= 0:
            raise _not_for_csv(chunk.place(row), text[row].as_py())
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        needs_quotes = pc.match_substring_regex(text, '[,"]' + "|^$" * (len(columns) == 1))
        columns[n] = pc.if_else(needs_quotes, quoted, text)
    return pc.binary_join_element_wise(*columns, ",", null_handling="replace")


def _not_for_csv(place: str, value: Any) -> BadData:
    return BadData(
        f"{place} has a value that one line of CSV cannot hold: {value!r:.100}. Give "
        'content_type="application/jsonlines", if the model takes that.'
    )


def _hint(chunk: Chunk, n: int, text: Any) -> str | None:
    if (n in chunk.numeric and not text.null_count) or not (is_odd := np.isnan(as_numbers(text))).any():
        return None
    row = int(np.argmax(is_odd))
    cell = text[row].as_py()
    return (
        f"{chunk.place(row, n)} {f'has {cell!r:.60}' if cell else 'is empty'}, and the images' default input_fn "
        "takes only numbers. If that is the cause, correct the cell, exclude the column, or give the script an "
        "input_fn that reads it."
    )
