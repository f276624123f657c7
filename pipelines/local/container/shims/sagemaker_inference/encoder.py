"""Turns an array into a reply's body."""

import io
import json
from typing import Any

import numpy as np

from .content_types import CSV, JSON, NPY
from .errors import UnsupportedFormatError

SUPPORTED_CONTENT_TYPES = {CSV, JSON, NPY}


def encode(array_like: Any, content_type: str) -> str | bytes:
    if content_type == JSON:
        return json.dumps(array_like, default=lambda item: item.tolist())
    if content_type == CSV:
        np.savetxt(text := io.StringIO(), array_like, delimiter=",", fmt="%s")
        return text.getvalue()
    if content_type == NPY:
        np.save(buffer := io.BytesIO(), array_like)
        return buffer.getvalue()
    raise UnsupportedFormatError(content_type)
