"""Runs a metric that the user wrote as a function of a DataFrame."""

import importlib
import math
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from metric_formulas import Formula, Sums
from own_job import BadData
from paired_bootstrap import Resamples

_RESAMPLES = 200

Function = Callable[[Any], Any]


def load(code: Mapping[str, str], module: str, name: str) -> Function:
    """`code` has the source of each module that `pipelines.specs.aws.user_code` cut out of the user's files."""
    sys.path.append(folder := tempfile.mkdtemp())
    for each, source in code.items():
        Path(folder, f"{each}.py").write_text(source, encoding="utf-8")
    function: Function = getattr(importlib.import_module(module), name)
    return function


def own_formula(name: str, function: Function, frame: Any, *, must_work: bool) -> Formula:
    """A function may fail on a slice or a resample, such as one with a single class. That gives no value."""

    def value(rows: Any, must_work: bool) -> float:
        try:
            found = float(function(frame.take(rows).reset_index(drop=True)))
        except Exception as error:
            if must_work:
                raise BadData(f"The metric {name} raised {error!r:.300}.") from None
            return math.nan
        if must_work and not math.isfinite(found):
            raise BadData(f"The metric {name} gave {found}, which is not a finite number.")
        return found

    def formula(sums: Sums) -> Any:
        if isinstance(sums, Resamples):
            return np.array([value(rows, False) for rows in sums.rows(_RESAMPLES)])
        return np.array([value(np.arange(len(frame)), must_work)])

    return formula
