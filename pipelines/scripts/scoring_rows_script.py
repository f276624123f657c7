"""Cuts the rows to be scored into parts, and writes of each part the features that the model is sent."""

from __future__ import annotations

import json
import os
import sys
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from request_rows import write_features
from table_files import BadData, Table

# One part is held in memory, here and when its predictions are joined to it.
_CELLS_IN_A_PART = 500_000


def cut_rows(data: Path, features: Path, kept: Path, settings: dict[str, Any]) -> int:
    """Each part has a file of the same stem in `features` and in `kept`."""
    known, exclude = settings["columns"], settings["exclude"]
    table = Table(
        data, settings["header"], [*(known or ()), *(each for each in exclude if isinstance(each, str))]
    )
    sent, size, count, parts = (
        _columns_to_send(table, known, exclude),
        _CELLS_IN_A_PART // table.width + 1,
        0,
        0,
    )
    names = table.names and [table.names[n] for n in sent]
    for file, rows in groupby(table, key=lambda row: row.file):
        for part in iter(lambda rows=rows: list(islice(rows, size)), []):  # type: ignore[misc]
            stem = f"part-{parts:06}"
            write_features(features / stem, part, sent, names, settings["content_type"])
            record = {
                "file": file,
                "is_json": part[0].is_json,
                "names": table.names,
                "rows": [row.cells for row in part],
                "lines": [row.line for row in part],
            }
            (kept / f"{stem}.json").write_text(json.dumps(record))
            count, parts = count + len(part), parts + 1
    return count


def _columns_to_send(table: Table, known: list[str] | None, exclude: list[str | int]) -> list[int]:
    if known and table.names:
        return table.indexes_of(known, "data")
    excluded = {table.index_of(column, "excluded") for column in exclude}
    sent = [n for n in range(table.width) if n not in excluded]
    if not sent or (known and len(sent) != len(known)):
        needs = f"{len(known)}: {', '.join(known)[:300]}" if known else "at least one"
        first = next(iter(table))
        raise BadData(
            f"The model would be sent {len(sent)} columns, and it takes {needs}. {first.place} is read as the first "
            f"row: {', '.join(map(str, first.cells))[:200]}. Start each file with a header and nothing above it, or "
            "correct the ScoringPipeline's exclude."
        )
    return sent


def main() -> None:
    data, given = (
        Path(os.environ["SM_CHANNEL_DATA"]),
        Path(os.environ["SM_CHANNEL_SETTINGS"], "settings.json"),
    )
    features, kept = Path(os.environ["SM_OUTPUT_FEATURES"]), Path(os.environ["SM_OUTPUT_ROWS"])
    try:
        print(f"{cut_rows(data, features, kept, json.loads(given.read_text())):,} rows")
    except BadData as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
