"""Reads an endpoint's captured requests as rows, each with its prediction."""

from __future__ import annotations

import base64
import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from model_replies import reply_rows
from table_files import BadData

# Where JSON requests keep their rows, and where such a row keeps its values.
_BATCH_KEYS = ("instances", "inputs", "data", "rows")
_ROW_KEY = "features"


class Traffic:
    """The rows of the requests from `start` on. `names` and `width` describe the reference's columns."""

    def __init__(self, folder: Path, start: str, names: list[str] | None, width: int) -> None:
        self._folder, self._start, self._names, self._width = folder, start, names, width
        self.requests = self.skipped = 0
        self.first_problem: str | None = None

    def __iter__(self) -> Iterator[tuple[list[Any], list[Any] | None]]:
        for path in sorted(self._folder.rglob("*.jsonl")):
            with path.open("rb") as file:
                for line in filter(bytes.strip, file):
                    yield from self._rows_of(line)

    def _rows_of(self, line: bytes) -> list[tuple[list[Any], list[Any] | None]]:
        try:
            event = json.loads(line)
            if event["eventMetadata"]["inferenceTime"] < self._start:
                return []
            halves = event["captureData"]
            rows = self._in_order(_table_in(*_decoded(halves["endpointInput"])))
        except (BadData, ValueError, KeyError, TypeError, EOFError, csv.Error) as error:
            self.requests, self.skipped = self.requests + 1, self.skipped + 1
            reason = (
                str(error)
                if isinstance(error, BadData)
                else "A request is not a table in CSV, JSON or NumPy."
            )
            self.first_problem = self.first_problem or reason
            return []
        self.requests += 1
        predictions = _predictions_in(halves.get("endpointOutput"), len(rows))
        return [(row, predictions and predictions[n]) for n, row in enumerate(rows)]

    def _in_order(self, rows: list[Any]) -> list[list[Any]]:
        names = self._names
        if rows and rows[0] == names:
            rows = rows[1:]
        for n, row in enumerate(rows):
            if isinstance(row, dict):
                if names and not row.keys() >= set(names):
                    raise BadData(
                        f"A request has the columns {', '.join(row)[:200]}, and the reference has "
                        f"{', '.join(names)[:200]}."
                    )
                rows[n] = row = [row[name] for name in names] if names else list(row.values())
            if any(isinstance(cell, (dict, list)) for cell in row):
                raise BadData("A request is not a table: its values are nested.")
            if len(row) != self._width:
                raise BadData(f"A request has {len(row)} columns, and the reference has {self._width}.")
        return rows


def _decoded(half: dict[str, str]) -> tuple[str, bytes]:
    """The two halves of one line can differ in their encoding."""
    data = base64.b64decode(half["data"]) if half["encoding"] == "BASE64" else half["data"].encode()
    return half.get("observedContentType") or "", data


def _table_in(content_type: str, body: bytes) -> list[Any]:
    if "csv" in content_type:
        return [
            row for row in csv.reader(body.decode("utf-8-sig").splitlines(), skipinitialspace=True) if row
        ]
    if "npy" in content_type:
        return _json_rows(np.load(io.BytesIO(body), allow_pickle=False).tolist())
    if "jsonl" in content_type:
        return [row for line in body.splitlines() if line.strip() for row in _json_rows(json.loads(line))]
    if "json" in content_type:
        return _json_rows(json.loads(body))
    raise BadData(
        f"A request is {content_type[:100] or 'of no content type'}, and not a table in CSV, JSON or NumPy."
    )


def _json_rows(document: Any) -> list[Any]:
    if isinstance(document, dict):
        document = next(
            (document[key] for key in _BATCH_KEYS if isinstance(document.get(key), list)), [document]
        )
    if not isinstance(document, list):
        raise BadData("A request is a single value, and not a table.")
    rows = document if all(isinstance(each, (dict, list)) for each in document) else [document]
    return [
        row[_ROW_KEY] if isinstance(row, dict) and isinstance(row.get(_ROW_KEY), list) else row
        for row in rows
    ]


def _predictions_in(half: dict[str, str] | None, rows: int) -> list[list[Any]] | None:
    """A reply that cannot be read leaves its request's columns to be compared."""
    if half is None:
        return None
    try:
        content_type, body = _decoded(half)
        if "npy" in content_type:
            body = json.dumps(np.load(io.BytesIO(body), allow_pickle=False).tolist()).encode()
        return reply_rows(body.decode(), rows)
    except (BadData, ValueError, KeyError, EOFError, csv.Error):
        return None
