"""Compares an endpoint's captured requests and predictions with a reference, and writes `drift.json`."""

from __future__ import annotations

import json
import os
import random
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from captured_requests import Traffic
from drift_statistics import compare_columns
from model_replies import read_replies
from request_rows import read_features
from table_files import BadData, Table, is_number

T = TypeVar("T")

# More rows would not change a verdict, which needs a large distance too.
_MOST_ROWS, _MOST_CELLS = 50_000, 2_000_000


def check_drift(
    captured: Path, reference: Path, predictions: Path, settings: dict[str, Any]
) -> dict[str, Any]:
    """With too few rows on either side, `columns` is empty."""
    names, width, known_rows = _reference(reference, settings)
    most = max(settings["min_rows"], min(_MOST_ROWS, _MOST_CELLS // width))
    before, reference_rows = _sample(known_rows, most)
    traffic = Traffic(captured, settings["start"], names, width)
    now, rows = _sample(traffic, most)
    if traffic.skipped * 2 > traffic.requests:
        raise BadData(
            f"{traffic.skipped:,} of {traffic.requests:,} captured requests cannot be compared with the reference. "
            f"{traffic.first_problem}"
        )
    found = {
        "rows": rows,
        "reference_rows": reference_rows,
        "skipped_requests": traffic.skipped,
        "columns": [],
    }
    if rows < settings["min_rows"] or reference_rows < settings["min_reference_rows"]:
        return found
    columns = {
        names[n] if names else f"column {n}": ([row[n] for row in before], [row[n] for row, _ in now])
        for n in range(width)
    }
    replies = [reply for _, reply in now if reply]
    if settings["has_predictions"] and len(replies) >= settings["min_rows"]:
        expected = _sample(read_replies(predictions, settings["evaluated_rows"]), most)[0]
        # The endpoint may be asked for another kind of reply than the evaluation was, such as labels.
        if {len(each) for each in replies} == {len(expected[0])}:
            name = "the prediction" if "prediction" in columns else "prediction"
            columns[name] = [_one_value(list(each)) for each in expected], list(map(_one_value, replies))
    return {**found, "columns": compare_columns(columns, settings["min_distance"])}


def _reference(folder: Path, settings: dict[str, Any]) -> tuple[list[str] | None, int, Iterator[list[Any]]]:
    """The names of the model's columns if they are known, their number, and the rows."""
    known = settings["columns"]
    if settings["is_evaluation"]:
        width = len(next(read_features(folder)))
        # In CSV, a list in one column is spread over several.
        return known if known and len(known) == width else None, width, read_features(folder)
    table = Table(folder, None, known or ())
    picked = table.indexes_of(known, "reference") if known and table.names else range(table.width)
    names = known if known and len(known) == len(picked) else table.names
    return names, len(picked), ([row.cells[n] for n in picked] for row in table)


def _sample(items: Iterable[T], size: int) -> tuple[list[T], int]:
    """A seeded reservoir sample, and the number of all items."""
    chance, kept, count = random.Random(0), [], 0
    for count, item in enumerate(items, start=1):
        if count <= size:
            kept.append(item)
        elif (place := int(chance.random() * count)) < size:
            kept[place] = item
    return kept, count


def _one_value(reply: list[Any]) -> Any:
    """A label or a number as it is, the second of two probabilities, or the likeliest of more classes."""
    if len(reply) <= 2 or not all(is_number(str(each)) for each in reply):
        return reply[-1]
    return f"class {max(range(len(reply)), key=lambda n: float(reply[n]))}"


def main() -> None:
    captured, reference, predictions, given = (
        Path(os.environ[f"SM_CHANNEL_{name}"])
        for name in ("CAPTURED", "REFERENCE", "PREDICTIONS", "SETTINGS")
    )
    try:
        found = check_drift(
            captured, reference, predictions, json.loads((given / "settings.json").read_text())
        )
    except BadData as error:
        sys.exit(str(error))
    Path(os.environ["SM_OUTPUT_DRIFT"], "drift.json").write_text(json.dumps(found))
    print(f"{found['rows']:,} rows")


if __name__ == "__main__":
    main()
