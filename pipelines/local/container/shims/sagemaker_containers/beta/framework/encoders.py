"""Arrays to and from CSV, JSON and NPY."""

import csv
import io
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .content_types import CSV, JSON, NPY
from .errors import UnsupportedFormatError


def array_to_csv(array: Any) -> str:
    rows, text = np.array(array), io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows[:, None] if rows.ndim == 1 else rows)
    return text.getvalue()


def array_to_json(array: Any) -> str:
    return json.dumps(array, default=lambda item: item.tolist())


def array_to_npy(array: Any) -> bytes:
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def csv_to_numpy(text: str, dtype: Any = None) -> Any:
    cells = np.array(list(csv.reader(io.StringIO(text), strict=True))).squeeze()
    try:
        return cells.astype(dtype)
    except ValueError:
        if dtype is not None:
            raise
        return cells


def json_to_numpy(text: str, dtype: Any = None) -> Any:
    return np.array(json.loads(text), dtype=dtype)


def npy_to_numpy(data: bytes) -> Any:
    return np.load(io.BytesIO(data), allow_pickle=False)


def encode(array: Any, content_type: str) -> Any:
    return _choose({CSV: array_to_csv, JSON: array_to_json, NPY: array_to_npy}, content_type)(array)


def decode(body: Any, content_type: str) -> Any:
    return _choose({CSV: csv_to_numpy, JSON: json_to_numpy, NPY: npy_to_numpy}, content_type)(body)


def _choose(known: Mapping[str, Callable[[Any], Any]], content_type: str) -> Callable[[Any], Any]:
    if content_type not in known:
        raise UnsupportedFormatError(content_type)
    return known[content_type]
