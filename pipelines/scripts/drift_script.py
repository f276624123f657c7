"""Compares an endpoint's captured requests and predictions with a reference, and writes `drift.json`."""

import json
import random
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from captured_requests import Traffic
from column_values import Values
from drift_statistics import compare_columns
from labels import is_float
from model_replies import reply_rows
from own_job import BadData, channel, output, run, run_settings
from predictions import LABEL_KEYS, SCORE_KEYS
from request_bodies import rows_in, text_columns
from table_files import Chunk, Table, data_files

T = TypeVar("T")

# More rows would not change a verdict, which needs a large distance too.
_MOST_ROWS, _MOST_CELLS = 50_000, 2_000_000
_READABLE = "the request is readable"


def check_drift(
    captured: Path, reference: Path, predictions: Path, settings: dict[str, Any]
) -> dict[str, Any]:
    """With too few rows on either side, `columns` is empty."""
    names, width, known_rows = _reference(reference, predictions, settings)
    most = max(settings["min_rows"], min(_MOST_ROWS, _MOST_CELLS // width))
    before, reference_rows = _sample(known_rows, most)
    traffic = Traffic(captured, settings["start"], names, width)
    now, rows = _sample(traffic, most)
    traffic.check_is_readable("cannot be compared with the reference")
    found = {
        "rows": rows,
        "reference_rows": reference_rows,
        "skipped_requests": traffic.skipped,
        "columns": [],
    }
    if rows + traffic.skipped < settings["min_rows"] or reference_rows < settings["min_reference_rows"]:
        return found
    pairs = zip(*(_values([row for row, _ in each]) for each in (before, now)), strict=True)
    columns = {names[n] if names else f"column {n}": pair for n, pair in enumerate(pairs)}
    expected, replies = ([reply for _, reply in each if reply is not None] for each in (before, now))
    # The endpoint may be asked for another kind of reply than the evaluation was, such as labels.
    if expected and len(replies) >= settings["min_rows"] and set(map(_form, replies)) == {_form(expected[0])}:
        name = "the prediction" if "prediction" in columns else "prediction"
        columns[name] = _column(map(_one_value, expected)), _column(map(_one_value, replies))
    if traffic.skipped >= max(1, settings["min_distance"] * traffic.requests):
        sent = min(traffic.requests, most)
        bad = round(sent * traffic.skipped / traffic.requests)
        columns[_READABLE] = _column(["yes"] * len(before)), _column(["no"] * bad + ["yes"] * (sent - bad))
    return {**found, "columns": compare_columns(columns, settings["min_distance"])}


def _reference(
    folder: Path, predictions: Path, settings: dict[str, Any]
) -> tuple[list[str] | None, int, Iterator[tuple[Any, Any]]]:
    """The names of the model's columns if they are known, their number, and each row with its prediction."""
    known = settings["columns"]
    if settings["is_evaluation"]:
        first = data_files(folder)[0]
        width = len(_sent_rows(first, known)[0])
        # In CSV, a list in one column is spread over several.
        names = known if known and len(known) == width else None
        return names, width, _evaluated_rows(folder, predictions, known)
    table = Table(folder, settings, known or ())
    if table.is_empty:
        raise BadData("The reference has no rows.")
    picked = table.indexes_of(known, "reference") if known and table.names else table.columns_but(())
    names = known if known and len(known) == len(picked) else table.names and [table.names[n] for n in picked]
    chunks = map(Chunk.without_empty_rows, table)
    rows = (row for chunk in chunks for row in zip(*(chunk.text(n).to_pylist() for n in picked), strict=True))
    return names, len(picked), ((row, None) for row in rows)


def _sent_rows(path: Path, names: list[str] | None) -> list[list[Any]]:
    """A file of an evaluation's features is the body of a request, and its ending tells the type."""
    is_one_column = path.suffix == ".json" and len(names or [0]) == 1
    return rows_in(
        path.suffix, path.read_bytes(), None if path.suffix == ".csv" else names, is_one_column or None
    )


def _evaluated_rows(folder: Path, predictions: Path, names: list[str] | None) -> Iterator[tuple[Any, Any]]:
    for path in data_files(folder):
        rows = _sent_rows(path, names)
        replies = [None] * len(rows)
        with suppress(BadData, FileNotFoundError):
            replies = reply_rows((predictions / f"{path.name}.out").read_bytes(), len(rows))
        yield from zip(rows, replies, strict=True)


def _sample(items: Iterable[T], size: int) -> tuple[list[T], int]:
    """A seeded reservoir sample, and the number of all items."""
    chance, kept, count = random.Random(0), [], 0
    for count, item in enumerate(items, start=1):
        if count <= size:
            kept.append(item)
        elif (place := int(chance.random() * count)) < size:
            kept[place] = item
    return kept, count


def _values(rows: list[Any]) -> list[Values]:
    return list(map(Values, text_columns(rows)))


def _column(cells: Iterable[Any]) -> Values:
    return _values([[cell] for cell in cells])[0]


def _form(reply: Any) -> Any:
    return frozenset(reply) if isinstance(reply, dict) else len(reply) if isinstance(reply, list) else 1


def _one_value(reply: Any) -> Any:
    """A label or a number as it is, the second of two probabilities, or the likeliest of more classes."""
    if isinstance(reply, dict):
        key = next((key for key in (*SCORE_KEYS, *LABEL_KEYS) if key in reply), None)
        return _one_value(reply[key] if key else list(reply.values()))
    if not (isinstance(reply, list) and reply):
        return reply
    if len(reply) <= 2 or not all(is_float(str(each)) for each in reply):
        return _one_value(reply[-1])
    return f"class {max(range(len(reply)), key=lambda n: float(reply[n]))}"


def main() -> None:
    settings = run_settings()
    found = check_drift(channel("captured"), channel("reference"), channel("predictions"), settings)
    (output("drift") / "drift.json").write_text(json.dumps(found))
    print(f"{found['rows']:,} rows")


if __name__ == "__main__":
    run(main)
