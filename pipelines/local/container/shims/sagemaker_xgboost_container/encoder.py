"""Turns a request's body into a `DMatrix`."""

import csv
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import xgboost
from sagemaker_containers.beta.framework.errors import UnsupportedFormatError


def csv_to_dmatrix(body: str | bytes, dtype: Any = None) -> xgboost.DMatrix:
    """An empty cell is a missing value. As in the image, a final newline is an error."""
    lines = (body if isinstance(body, str) else body.decode()).split("\n")
    if "" in lines:
        raise ValueError("The XGBoost image refuses CSV with an empty line. Remove the body's final newline.")
    guess = csv.Sniffer().sniff(lines[0][:512]).delimiter
    delimiter = "," if guess.isalnum() else guess
    return xgboost.DMatrix(
        np.array([[cell or "nan" for cell in line.split(delimiter)] for line in lines]).astype(dtype)
    )


def libsvm_to_dmatrix(body: bytes) -> xgboost.DMatrix:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "rows")).write_bytes(body)
        return xgboost.DMatrix(f"{path}?format=libsvm")


def decode(obj: Any, content_type: str) -> xgboost.DMatrix:
    media_type = content_type.partition(";")[0].strip()
    if media_type == "text/csv":
        return csv_to_dmatrix(obj)
    if media_type in ("text/libsvm", "text/x-libsvm"):
        return libsvm_to_dmatrix(obj)
    raise UnsupportedFormatError(media_type)
