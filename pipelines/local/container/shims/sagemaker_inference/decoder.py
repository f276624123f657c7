"""Turns a request's body into an array."""

import io
import json
from typing import Any

import numpy as np

from .content_types import CSV, JSON, NPY, NPZ
from .errors import UnsupportedFormatError


def decode(obj: Any, content_type: str) -> Any:
    if content_type == CSV:
        return np.genfromtxt(io.StringIO(obj), dtype=None, delimiter=",")
    if content_type == JSON:
        return np.array(json.loads(obj))
    if content_type == NPY:
        return np.load(io.BytesIO(obj), allow_pickle=False)
    if content_type == NPZ:
        from scipy import sparse

        return sparse.load_npz(io.BytesIO(obj))
    raise UnsupportedFormatError(content_type)
