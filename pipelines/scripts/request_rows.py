"""The features of a table's rows, as a transform job sends them to a model: one row to a line."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from table_files import BadData, Row, data_files


def write_features(
    stem: Path, rows: Iterable[Row], columns: list[int], names: list[str] | None, content_type: str
) -> None:
    """Writes `columns` of each row, which `names` names, to `<stem>.csv` or `<stem>.jsonl`."""
    as_json = "json" in content_type
    with stem.with_suffix(".jsonl" if as_json else ".csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        for row in rows:
            cells = [row.cells[n] for n in columns]
            if as_json:
                file.write(
                    json.dumps({name: cells[n] for n, name in enumerate(names)} if names else cells) + "\n"
                )
            else:
                writer.writerow(_flat(cells, row))


def read_features(folder: Path) -> Iterator[list[Any]]:
    """The rows that `write_features` wrote."""
    for path in data_files(folder):
        with path.open(encoding="utf-8", newline="") as file:
            for row in map(json.loads, file) if path.suffix == ".jsonl" else csv.reader(file):
                yield list(row.values()) if isinstance(row, dict) else row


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
