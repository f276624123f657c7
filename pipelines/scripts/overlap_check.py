"""Finds an evaluation's rows among the training data."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from column_checks import FEWEST_VALUES, Change
from column_values import Values
from evaluation_rows import Split, file_hash
from labels import MOST_CLASSES, distinct
from own_job import BadData
from table_files import Table, data_files

_MOST_COLUMNS, _MOST_ROWS = 6, 2_000_000
_LEAST_SHARE, _LEAST_SHARE_OF_A_CLASS, _FEWEST_OF_A_CLASS = 0.1, 0.3, 10


def overlap(split: Split, training: Path, settings: Mapping[str, Any]) -> Change | None:
    """None also where the training data is not a table with these columns.

    Rows with few values match by chance, and do so as often as the training rows match each other.
    """
    found: dict[Any, tuple[Any, list[Any]]] = {}
    with suppress(BadData):
        for reading, own, theirs in (_file_keys if settings["is_folder"] else _row_keys)(
            split, training, settings
        ):
            found.setdefault(reading, (own, []))[1].append(theirs)
    classes, class_of_row = distinct(split.profile.columns[-1].combine_chunks())
    for own, theirs in found.values():
        _, rows, counts = np.unique(own, return_index=True, return_counts=True)
        known, known_counts = np.unique(np.concatenate(theirs), return_counts=True)
        rows, expected = rows[counts == 1], 1 - (known_counts == 1).sum() / known_counts.sum()
        matches = known[np.searchsorted(known, own[rows]) % len(known)] == own[rows]
        parts = [("rows", matches, FEWEST_VALUES, _LEAST_SHARE)]
        # A rare class decides the metrics. Where rows often match by chance, one class may do so more than others.
        if len(classes) <= MOST_CLASSES and expected < 0.2:
            parts += [
                (
                    f"rows of the class {name[:40]}",
                    matches[class_of_row[rows] == n],
                    _FEWEST_OF_A_CLASS,
                    _LEAST_SHARE_OF_A_CLASS,
                )
                for n, name in enumerate(classes)
            ]
        for what, part, fewest, least in parts:
            doubt = 4 * np.sqrt(expected * (1 - expected) / max(len(part), 1))
            if len(part) >= fewest and part.mean() - expected > least * (1 - expected) + doubt:
                return Change(
                    "overlap",
                    f"{expected:.0%} by chance",
                    f"{part.mean():.0%} of the {what} are training rows",
                )
    return None


def _file_keys(split: Split, training: Path, settings: Mapping[str, Any]) -> Iterator[tuple[Any, Any, Any]]:
    if files := data_files(training):
        yield 0, np.array(split.profile["file"].to_pylist()), np.array(list(map(file_hash, files)))


def _row_keys(split: Split, training: Path, settings: Mapping[str, Any]) -> Iterator[tuple[Any, Any, Any]]:
    """For each chunk and each way to match the columns: that way, and the keys of both sides' rows."""
    features = {name: split.profile[name].combine_chunks() for name in split.profile.column_names[:-1]}
    marks = {key: settings.get(key) for key in ("decimal", "thousands")}
    try:
        table = Table(training, marks, features)
    except BadData:  # To take a header for a row does no harm here.
        table = Table(training, marks | {"sep": settings.get("sep"), "header": False})
    telling = sorted(features, key=lambda name: -len(features[name][:2000].unique()))
    readings = [
        {name: each[name] for name in telling if name in each}
        for each in _readings(table, split, list(features))
    ]
    readings = [
        dict(list(each.items())[:_MOST_COLUMNS]) for each in readings if 2 * len(each) >= len(features)
    ]
    own, rows = [_keys([features[name] for name in each]) for each in readings], 0
    for chunk in filter(len, table if readings else ()):
        for n, each in enumerate(readings):
            yield n, own[n], _keys([chunk.text(column) for column in each.values()])
        if (rows := rows + len(chunk)) > _MOST_ROWS:
            return


def _readings(table: Table, split: Split, features: list[str]) -> list[dict[str, int]]:
    """Where each feature may lie in the training data."""
    if table.names and split.names:
        return [{name: n for n, name in enumerate(table.names)}]
    count = len(features)
    places: Any = {count: [range(count)], count + 1: [range(1, count + 1), range(count)]}.get(table.width, [])
    if table.width == split.width and len(split.sent) == count:
        places = [split.sent, *places]
    return [dict(zip(features, each, strict=True)) for each in dict.fromkeys(map(tuple, places))]


def _keys(columns: list[Any]) -> Any:
    """A hash of each row, which is the same in CSV and in Parquet, and after float32."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for values in map(Values, columns):
        with np.errstate(over="ignore"):
            cells = pd.util.hash_array(np.nan_to_num(values.numbers).astype(np.float32) + np.float32(0))
        if values.is_word.any():
            cells[values.is_word] = pd.util.hash_array(values.names()[values.is_word])
        keys = keys * np.uint64(1_000_003) + cells
    return keys
