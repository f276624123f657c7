"""Splits an evaluation's rows into the features that a model is sent, and the labels that it never sees."""

from __future__ import annotations

import csv
import json
import os
import sys
from pathlib import Path
from typing import Any

from table_files import BadData, Row, Table

_MISSING = ("", "nan", "null", "n/a", "#n/a")


def split_rows(data: Path, features: Path, labels: Path, settings: dict[str, Any]) -> int:
    """Writes `rows.csv` or `rows.jsonl` to `features`, and `labels.json` and `columns.json` to `labels`."""
    roles = {role: settings[role] for role in ("label", "group") if settings.get(role) is not None}
    table = Table(data, True if any(isinstance(each, str) for each in roles.values()) else None)
    indexes = {role: table.index_of(column, role) for role, column in roles.items()}
    kept = [n for n in range(table.width) if n not in indexes.values()]
    if not kept:
        raise BadData(
            "The rows have no column beside the label and the group, so a model has nothing to read."
        )
    names = table.names and [table.names[n] for n in kept]
    found: dict[str, list[str]] = {role: [] for role in roles}
    as_json = "json" in settings["content_type"]
    with (features / ("rows.jsonl" if as_json else "rows.csv")).open(
        "w", encoding="utf-8", newline=""
    ) as file:
        writer = csv.writer(file, lineterminator="\n")
        for row in table:
            for role, index in indexes.items():
                found[role].append(_required(row, index, role))
            cells = [row.cells[n] for n in kept]
            if as_json:
                file.write(
                    json.dumps({name: cells[n] for n, name in enumerate(names)} if names else cells) + "\n"
                )
            else:
                writer.writerow(_flat(cells, row))
    (labels / "labels.json").write_text(json.dumps(found))
    (labels / "columns.json").write_text(json.dumps(names))
    return len(found["label"])


def _required(row: Row, index: int, role: str) -> str:
    cell = row.cells[index]
    if cell is None or isinstance(cell, (dict, list)) or str(cell).strip().casefold() in _MISSING:
        raise BadData(f"{row.place} has no {role}, but {cell!r:.100}.")
    return sys.intern(str(cell))


def _flat(cells: list[Any], row: Row) -> list[Any]:
    values = [value for cell in cells for value in (cell if isinstance(cell, list) else [cell])]
    for value in values:
        # A transform job cuts its input at any line's end.
        if isinstance(value, (dict, list)) or (isinstance(value, str) and ("\n" in value or "\r" in value)):
            raise BadData(
                f"{row.place} has a value that one line of CSV cannot hold: {value!r:.100}. Give the "
                'Evaluation content_type="application/jsonlines", if the model takes that.'
            )
    return values


def main() -> None:
    channel, *settings = sys.argv[1:]
    data, features, labels = (
        Path(os.environ[n]) for n in (channel, "SM_OUTPUT_FEATURES", "SM_OUTPUT_LABELS")
    )
    try:
        print(f"{split_rows(data, features, labels, json.loads(''.join(settings))):,} rows")
    except BadData as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
