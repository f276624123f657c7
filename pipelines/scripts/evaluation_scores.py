"""Works out what one gate asks for: each model's value and the interval, on all rows and on each slice."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from metric_formulas import OF_NUMBERS, Formula, Sums, formula
from own_job import BadData, listed
from own_metrics import Function, own_formula
from paired_bootstrap import Bootstrap
from predictions import Predictions

_UNBOUNDED = (*OF_NUMBERS, "log_loss")
_ALL = slice(None)


class NotScored(BadData):
    def __init__(self, whose: str, problem: BadData) -> None:
        super().__init__(str(problem))
        self.whose = whose


class Scores:
    """`models` has the `candidate`, and may have the `live` one. `frame` gives the table for the user's `functions`."""

    def __init__(
        self,
        models: Mapping[str, Predictions],
        groups: Any = None,
        seed: int = 0,
        functions: Mapping[str, Function] | None = None,
        frame: Callable[[], Any] | None = None,
    ) -> None:
        self._models, self._groups, self._seed = models, groups, seed
        self._functions, self._frame = functions or {}, frame
        self._labels = models["candidate"].labels
        self._frames: dict[str, Any] = {}

    def overall(self, wanted: Mapping[str, Any]) -> dict[str, Any]:
        """`wanted` has `metric` and `confidence`, and may have `options`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._score(wanted, _ALL, wanted["confidence"])

    def by_slice(self, wanted: Mapping[str, Any], names: list[str], slice_of_row: Any) -> dict[str, Any]:
        """Each interval is so wide that all of them hold together, as by Bonferroni.

        `range` is the interval of the candidate's own value.
        """
        confidence = 1 - (1 - wanted["confidence"]) / len(names)
        with np.errstate(divide="ignore", invalid="ignore"):
            return {
                name: self._score(wanted, np.flatnonzero(slice_of_row == n), confidence)
                for n, name in enumerate(names)
            }

    def _score(self, wanted: Mapping[str, Any], rows: Any, confidence: float) -> dict[str, Any]:
        metric, is_slice = wanted["metric"], rows is not _ALL
        score: dict[str, Any] = {"candidate": None, "live": None, "difference": None}
        formulas = {}
        for whose in self._models:
            try:
                formulas[whose] = self._formula(wanted, whose, rows)
                value = float(formulas[whose](Sums())[0])
                if not (math.isfinite(value) or is_slice):
                    raise self._undefined(metric)
            except BadData as error:
                raise NotScored(whose, error) from None
            score[whose] = value if math.isfinite(value) else None
        if None in (score[whose] for whose in formulas) or not (is_slice or "live" in formulas):
            return score
        bootstrap = self._bootstrap(metric, rows)
        if bootstrap.too_few and not (formulas.keys() == {"candidate", "live"} and self._are_same):
            return score | {"too_few": bootstrap.too_few}
        # A handful of rows may agree by chance, and then show no spread at all.
        is_share = metric not in _UNBOUNDED and metric not in self._functions
        least = 0.5 / max(bootstrap.evidence, 1) if is_slice and is_share else 0

        def around(value: float, of: Formula) -> list[float]:
            width = bootstrap.half_width(of, confidence, least)
            return [value - width, value + width]

        if "live" in formulas:
            new, old, gain = formulas["candidate"], formulas["live"], score["candidate"] - score["live"]
            score["difference"] = [0.0, 0.0] if self._are_same else around(gain, lambda s: new(s) - old(s))
        if is_slice and wanted.get("has_bounds") and not bootstrap.too_few:
            score["range"] = around(score["candidate"], formulas["candidate"])
        return score

    @property
    def _are_same(self) -> bool:
        return self._models["candidate"].replies == self._models["live"].replies

    def _formula(self, wanted: Mapping[str, Any], whose: str, rows: Any) -> Formula:
        metric, model = wanted["metric"], self._models[whose]
        if metric not in self._functions:
            return formula(metric, wanted.get("options", {}), model, rows)
        if whose not in self._frames:
            assert self._frame
            self._frames[whose] = self._frame().assign(**model.as_columns())
        frame = self._frames[whose].iloc[rows]
        return own_formula(metric, self._functions[metric], frame, must_work=rows is _ALL)

    def _bootstrap(self, metric: str, rows: Any) -> Bootstrap:
        classes = None
        if metric in self._functions:
            classes = self._labels.indexes(found)[rows] if len(found := self._labels.classes()) == 2 else None
        elif metric not in OF_NUMBERS:
            classes = self._models["candidate"].truth[rows]
        # A slice with one class has an accuracy all the same.
        if classes is not None and np.ptp(classes) == 0:
            classes = None
        count = len(self._labels) if rows is _ALL else len(rows)
        return Bootstrap(count, None if self._groups is None else self._groups[rows], classes, self._seed)

    def _undefined(self, metric: str) -> BadData:
        if metric == "r2":
            return BadData(f"r2 needs labels that differ, and all are {self._labels.numbers[0]:g}.")
        model = self._models["candidate"]
        found = listed(model.classes[n] for n in np.unique(model.truth))
        return BadData(f"{metric} needs rows of two classes, and the labels have only one class: {found}.")
