"""Cuts a model's reply to one request into a prediction for each row, as the model wrote it."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from own_job import BadData

_BATCH_KEYS = ("predictions", "outputs")
_SPACE = re.compile(r"\s*")


def read_replies(folder: Path, requests: Iterable[Any]) -> Iterator[list[Any]]:
    """What a transform job wrote for each `request_files.Request`."""
    for file, rows, sent in requests:
        if not (path := folder / f"{file}.out").is_file():
            raise BadData(f"The model gave no reply to {file}.")
        yield reply_rows(path.read_bytes(), sent)[:rows]


def reply_rows(body: bytes, rows: int) -> list[Any]:
    """Each prediction is a value, a list or a dict. The values of CSV are text."""
    try:
        text = "" if body.startswith(b"\x93NUMPY") else body.decode("utf-8-sig").strip()
        if body.startswith(b"\x93NUMPY"):
            found = _batch(np.load(io.BytesIO(body), allow_pickle=False).tolist(), rows)
        elif text.startswith(("[", "{")):
            documents = list(_documents(text))
            share = rows if len(documents) == 1 else 1
            found = [row for document in documents for row in _batch(document, share)]
        elif "," in text or '"' in text:
            found = [_unbracketed(cells) for cells in csv.reader(text.splitlines()) if cells]
        else:
            found = list(filter(None, text.splitlines()))
    except (ValueError, EOFError, csv.Error):
        raise BadData(
            f"The model's reply is not CSV, JSON or a NumPy array. It starts: {body[:100]!r}"
        ) from None
    if len(found) == 1 < rows and isinstance(found[0], list):  # All predictions are on one line.
        found = found[0]
    if len(found) != rows:
        raise BadData(
            f"The model gave {len(found):,} predictions for {rows:,} rows. Its reply starts: {text[:100]!r}"
        )
    if isinstance(found[0], list):
        return [each[0] if isinstance(each, list) and len(each) == 1 else each for each in found]
    return found


def _documents(text: str) -> Iterator[Any]:
    """JSON, or JSON Lines."""
    decoder, position = json.JSONDecoder(), 0
    while position < len(text):
        document, end = decoder.raw_decode(text, position)
        position = _SPACE.match(text, end).end()  # type: ignore[union-attr]
        yield document


def _batch(document: Any, rows: int) -> list[Any]:
    """`rows` is how many the document stands for."""
    if isinstance(document, dict):
        if key := next((key for key in _BATCH_KEYS if isinstance(document.get(key), list)), None):
            document = document[key]
        elif rows > 1 and (
            columns := {k: v for k, v in document.items() if isinstance(v, list) and len(v) == rows}
        ):
            return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    is_one_row = not isinstance(document, list) or (rows == 1 and len(document) != 1)
    return [document] if is_one_row else document


def _unbracketed(cells: list[str]) -> list[str]:
    """XGBoost's image writes a row's probabilities as one quoted list."""
    return cells[0].strip("[]").split(",") if len(cells) == 1 and cells[0].startswith("[") else cells
