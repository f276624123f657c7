"""Reads a channel into a `DMatrix`."""

from pathlib import Path

import numpy as np
import xgboost

from .encoder import libsvm_to_dmatrix


def get_dmatrix(
    data_path: str, content_type: str, csv_weights: int = 0, is_pipe: bool = False
) -> xgboost.DMatrix | None:
    """None if there are no files. A row is the label, the weight if `csv_weights` is 1, and the features."""
    kind = content_type.lower().partition(";")[0].rpartition("/")[2].removeprefix("x-")
    if is_pipe or kind not in ("csv", "libsvm", "parquet"):
        raise ValueError("On the local cloud, get_dmatrix reads CSV, LIBSVM and Parquet, in File mode only.")
    root = Path(data_path)
    found = [root] if root.is_file() else sorted(root.rglob("*"))
    if not (files := [path for path in found if path.is_file() and not path.name.startswith((".", "_"))]):
        return None
    if kind == "libsvm":
        return libsvm_to_dmatrix(b"\n".join(path.read_bytes() for path in files))
    if kind == "parquet":
        import pandas

        rows = np.concatenate([pandas.read_parquet(path).to_numpy() for path in files])
    else:
        rows = np.concatenate([np.genfromtxt(path, delimiter=",", ndmin=2) for path in files])
    weights = rows[:, 1] if csv_weights else None
    return xgboost.DMatrix(rows[:, 2 if csv_weights else 1 :], label=rows[:, 0], weight=weights)
