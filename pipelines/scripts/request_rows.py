"""The features of a table's rows, as a transform job sends them to a model: one row to a line."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from table_files import BadData, Row, as_json, data_files

# A transform job's requests hold up to 6 MB.
_BYTES_IN_A_FILE = 5_000_000


def write_features(
    stem: Path, rows: Iterable[Row], columns: list[int], names: list[str] | None, content_type: str
) -> None:
    """Writes `columns` of each row, which `names` names, to files `<stem>.<number>.csv` or `.jsonl`.

    Each file is one request and has no final newline, which the XGBoost image would read as an empty row.
    """
    is_json = "json" in content_type
    # `writerow` gives what `write` does.
    as_csv = csv.writer(SimpleNamespace(write=str), lineterminator="").writerow

    def line_of(row: Row) -> str:
        cells = [row.cells[n] for n in columns]
        if is_json:
            cells = cells if row.is_json else list(map(as_json, cells))
            return json.dumps({name: cells[n] for n, name in enumerate(names)} if names else cells)
        return str(as_csv(_flat(cells, row)))

    for number, body in enumerate(_bodies(line_of(row).encode() for row in rows)):
        stem.with_suffix(f".{number:05}.{'jsonl' if is_json else 'csv'}").write_bytes(body)


def read_features(folder: Path) -> Iterator[list[Any]]:
    """The rows that `write_features` wrote."""
    for path in data_files(folder):
        with path.open(encoding="utf-8", newline="") as file:
            for row in map(json.loads, file) if path.suffix == ".jsonl" else csv.reader(file):
                yield list(row.values()) if isinstance(row, dict) else row


def _bodies(lines: Iterable[bytes]) -> Iterator[bytearray]:
    body = bytearray()
    for line in lines:
        if body and len(body) + len(line) >= _BYTES_IN_A_FILE:
            yield body
            body = bytearray()
        body += b"\n" + line if body else line
    if body:
        yield body


def _flat(cells: list[Any], row: Row) -> list[Any]:
    values = [value for cell in cells for value in (cell if isinstance(cell, list) else [cell])]
    for value in values:
        # A transform job cuts its input at any line's end.
        if isinstance(value, (dict, list)) or (isinstance(value, str) and ("\n" in value or "\r" in value)):
            raise BadData(
                f"{row.place} has a value that one line of CSV cannot hold: {value!r:.100}. Give "
                'content_type="application/jsonlines", if the model takes that.'
            )
    return values
