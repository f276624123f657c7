"""Reads the body of a request as rows. Wherever it names its columns, it is read by those names."""

import csv
import io
import json
from typing import Any

import numpy as np
import pyarrow as pa
from own_job import BadData, listed

# Where JSON requests keep their rows, and where such a row keeps its values. Two are MLflow's.
_BATCH_KEYS = ("instances", "inputs", "data", "rows", "dataframe_split", "dataframe_records")
_ROW_KEY = "features"


class NotATable(BadData):
    pass


def table_in(content_type: str, body: bytes, names: list[str] | None, width: int | None) -> list[Any]:
    """Each row is a list, or a dict where the request names its columns."""
    try:
        return _table_in(content_type, body, names, width)
    except (ValueError, TypeError, AttributeError, EOFError, csv.Error):
        raise NotATable("A request is not a table in CSV, JSON or NumPy.") from None


def rows_in(content_type: str, body: bytes, names: list[str] | None, width: int | None) -> list[list[Any]]:
    """`names` and `width` describe the model's columns. A key that a row lacks is a missing value."""
    rows = table_in(content_type, body, names, width)
    for n, row in enumerate(rows):
        if isinstance(row, dict):
            if names and row.keys().isdisjoint(names):
                raise BadData(
                    f"A request has the columns {listed(row)}, and the reference has {listed(names)}."
                )
            rows[n] = row = [row.get(name) for name in names] if names else list(row.values())
        if "csv" not in content_type and any(isinstance(cell, dict | list) for cell in row):
            raise BadData("A request is not a table: its values are nested.")
        if len(row) != (width := width or len(row)):
            raise BadData(f"A request has {len(row)} columns, and the reference has {width}.")
    return rows


def text_columns(rows: list[list[Any]]) -> list[Any]:
    return [
        pa.array([None if cell is None else str(cell) for cell in column], pa.string())
        for column in zip(*rows, strict=True)
    ]


def _table_in(content_type: str, body: bytes, names: list[str] | None, width: int | None) -> list[Any]:
    if "csv" in content_type:
        lines = io.StringIO(body.decode("utf-8-sig"), newline="")
        rows = [row for row in csv.reader(lines, skipinitialspace=True) if row]
        if names and rows and 2 * len(set(rows[0]) & set(names)) > len(names) and not names[0].isdecimal():
            return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
        return rows
    if "npy" in content_type:
        documents = [np.load(io.BytesIO(body), allow_pickle=False).tolist()]
    elif "jsonl" in content_type:
        documents = [json.loads(line) for line in body.splitlines() if line.strip()]
    elif "json" in content_type:
        documents = [json.loads(body)]
    else:
        raise NotATable(
            f"A request is {content_type[:100] or 'of no content type'}, and not a table in CSV, JSON or NumPy."
        )
    return [row for document in documents for row in _json_rows(document, set(names or ()), width)]


def _json_rows(document: Any, names: set[str], width: int | None) -> list[Any]:
    if isinstance(document, dict):
        return _rows_of_object(document, names, width)
    if not isinstance(document, list):
        raise NotATable("A request is a single value, and not a table.")
    if not all(isinstance(each, dict | list) for each in document):
        return [[each] for each in document] if width == 1 else [document]
    return [
        row[_ROW_KEY] if isinstance(row, dict) and isinstance(row.get(_ROW_KEY), list) else row
        for row in document
    ]


def _rows_of_object(document: dict[str, Any], names: set[str], width: int | None) -> list[Any]:
    """Each of pandas' forms, by its `orient`."""
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):  # split
        return [dict(zip(map(str, document["columns"]), row, strict=True)) for row in document["data"]]
    for key in (*_BATCH_KEYS, _ROW_KEY):  # table, among others
        if key not in names and isinstance(document.get(key), dict | list):
            return _json_rows(document[key], names, width)
    values = list(document.values())
    if values and all(isinstance(each, list) for each in values):  # list
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if values and all(isinstance(each, dict) for each in values):
        if names.isdisjoint(document) if names else all(map(str.isdecimal, document)):  # index
            return values
        return [{name: column.get(row) for name, column in document.items()} for row in values[0]]  # columns
    return [[document["inputs"]] if width == 1 and "inputs" in document else document]
