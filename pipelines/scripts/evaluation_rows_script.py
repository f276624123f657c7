"""Splits an evaluation's rows into the features that a model is sent, and the labels that it never sees."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from request_rows import write_features
from table_files import BadData, Row, Table

_MISSING = ("", "nan", "null", "n/a", "#n/a")


def split_rows(data: Path, features: Path, labels: Path, settings: dict[str, Any]) -> int:
    """Writes the requests to `features`, and `labels.json` and `columns.json` to `labels`."""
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

    def noting_labels() -> Iterator[Row]:
        for row in table:
            for role, index in indexes.items():
                found[role].append(_required(row, index, role))
            yield row

    write_features(features / "rows", noting_labels(), kept, names, settings["content_type"])
    (labels / "labels.json").write_text(json.dumps(found))
    (labels / "columns.json").write_text(json.dumps(names))
    return len(found["label"])


def _required(row: Row, index: int, role: str) -> str:
    cell = row.cells[index]
    if cell is None or isinstance(cell, (dict, list)) or str(cell).strip().casefold() in _MISSING:
        raise BadData(f"{row.place} has no {role}, but {cell!r:.100}.")
    return sys.intern(str(cell))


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
