"""Reads what a batch transform wrote: for each row a label, a number, or a number for each class."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from table_files import BadData, data_files

# Where JSON replies keep their predictions. Probabilities come first, since every metric can use them.
_BATCH_KEYS = ("predictions", "outputs")
_ROW_KEYS = ("probabilities", "scores", "probability", "score", "prediction", "predicted_label", "label")
_LABEL_KEYS = ("predicted_label", "label", "prediction")
# A line with more values than this holds a whole request's predictions, and not one row's.
_MOST_CLASSES = 1000
_SPACE = re.compile(r"\s*")


def read_replies(folder: Path, rows: int | None = None, *, prefer_labels: bool = False) -> Any:
    """An array of numbers or of text, with one row for each prediction. `rows` is how many there must be."""
    try:
        text = "\n".join(path.read_text(encoding="utf-8-sig") for path in data_files(folder))
    except UnicodeDecodeError:
        raise BadData("The model's replies are not text. It must answer in CSV or JSON.") from None
    return parse_replies(text, rows, prefer_labels=prefer_labels)


def parse_replies(text: str, rows: int | None = None, *, prefer_labels: bool = False) -> Any:
    lines = reply_rows(text, rows, prefer_labels=prefer_labels)
    try:
        return np.array(lines, dtype=float)
    except (TypeError, ValueError):
        return np.array([[str(value).strip() for value in line] for line in lines], dtype=object)


def reply_rows(text: str, rows: int | None = None, *, prefer_labels: bool = False) -> list[list[Any]]:
    """Each prediction's values, as the model wrote them."""
    keys = (*_LABEL_KEYS, *_ROW_KEYS) if prefer_labels else _ROW_KEYS
    if text.lstrip().startswith(("[", "{")):
        lines = [line for document in _documents(text) for line in _lines_of(document, keys)]
    else:
        lines = [_unbracketed(cells) for cells in csv.reader(text.splitlines()) if cells]
    widths = set(map(len, lines))
    # Only the count shows whether a line is one row's probabilities or a whole request's predictions.
    if len(lines) != rows and widths and (len(lines) == 1 or len(widths) > 1 or max(widths) > _MOST_CLASSES):
        lines, widths = [[value] for line in lines for value in line], {1}
    if rows is not None and len(lines) != rows:
        raise BadData(
            f"The model gave {len(lines):,} predictions for {rows:,} rows. Its replies start: {text[:100]!r}"
        )
    if len(widths) != 1:
        raise BadData(f"The model's predictions differ in length. Its replies start: {text[:100]!r}")
    return lines


def _documents(text: str) -> Iterator[Any]:
    """A transform job joins the replies to its requests, so the text may hold many."""
    decoder, position = json.JSONDecoder(), len(text) - len(text.lstrip())
    while position < len(text):
        try:
            document, end = decoder.raw_decode(text, position)
        except ValueError:
            raise BadData(f"The model's reply is not JSON at: {text[position : position + 100]!r}") from None
        position = _SPACE.match(text, end).end()  # type: ignore[union-attr]
        yield document


def _lines_of(document: Any, keys: tuple[str, ...]) -> list[list[Any]]:
    """A flat list stays one line: only the count of all lines shows whether it is a row or a batch."""
    if isinstance(document, dict):
        batch = next((document[key] for key in _BATCH_KEYS if isinstance(document.get(key), list)), None)
        if batch is None:
            return _lines_of(_value_of(document, keys), keys)
        return [_row_of(each, keys) for each in batch]
    if isinstance(document, list) and any(isinstance(each, (dict, list)) for each in document[:1]):
        return [_row_of(each, keys) for each in document]
    return [_row_of(document, keys)]


def _row_of(item: Any, keys: tuple[str, ...]) -> list[Any]:
    value = _value_of(item, keys) if isinstance(item, dict) else item
    return value if isinstance(value, list) else [value]


def _value_of(record: dict[str, Any], keys: tuple[str, ...]) -> Any:
    # Hugging Face's score is that of the label beside it, and not of one fixed class.
    if record.keys() == {"label", "score"}:
        return record["label"]
    if len(record) == 1:
        return next(iter(record.values()))
    for key in keys:
        if key in record:
            return record[key]
    raise BadData(
        f"The model's reply has the keys {', '.join(record)[:200]}. Put the prediction under one of: "
        f"{', '.join(_ROW_KEYS)}."
    )


def _unbracketed(cells: list[str]) -> list[str]:
    """XGBoost's image writes a row's probabilities as one quoted list."""
    return cells[0].strip("[]").split(",") if len(cells) == 1 and cells[0].startswith("[") else cells
