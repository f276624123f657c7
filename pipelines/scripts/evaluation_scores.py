"""Works out what one gate asks for: each model's value and the interval, on all rows and on each slice."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from metric_formulas import OF_NUMBERS, SHARES, Formula, Sums, formula, mean
from own_job import BadData
from own_metrics import Function, own_formula
from paired_bootstrap import STRETCHES, Bootstrap
from predictions import Predictions

_ALL = slice(None)


class NotScored(BadData):
    def __init__(self, whose: str, problem: object) -> None:
        super().__init__(str(problem))
        self.whose = whose


class Undefined(NotScored):
    """The rows give the metric no value, as when they have one class."""


class _Scores:
    """`models` has the `candidate`, and may have the `live` one."""

    stretches = STRETCHES

    def __init__(self, models: Mapping[str, Any], rows: int, groups: Any, seed: int) -> None:
        self._models, self._rows, self._groups, self._seed = models, rows, groups, seed

    def of_gate(
        self, wanted: Mapping[str, Any], slices: tuple[list[str], Any] | None = None
    ) -> dict[str, Any]:
        """`wanted` has `metric` and `confidence`. `slices` has their names, and each row's index among those.

        The intervals of slices are so wide that all of them hold together, as by Bonferroni. For a gate that
        `has_bounds`, each also gets the `range` of the candidate's own value. For one that `is_alone`, so do all rows.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            score = self._score(wanted, _ALL, wanted["confidence"])
            if slices:
                names, slice_of_row = slices
                confidence = 1 - (1 - wanted["confidence"]) / len(names)
                score["slices"] = {
                    name: self._score(wanted, np.flatnonzero(slice_of_row == n), confidence)
                    for n, name in enumerate(names)
                }
        return score

    def _score(self, wanted: Mapping[str, Any], rows: Any, confidence: float) -> dict[str, Any]:
        metric, is_slice = wanted["metric"], rows is not _ALL
        has_range = is_slice or wanted.get("is_alone")
        score: dict[str, Any] = {"candidate": None, "live": None, "difference": None}
        formulas = {}
        for whose in self._models:
            try:
                formulas[whose] = self._formula(wanted, whose, rows)
                value = float(formulas[whose](Sums())[0])
            except BadData as error:
                raise NotScored(whose, error) from None
            if not (math.isfinite(value) or is_slice):
                raise Undefined(whose, self._why_undefined(metric))
            score[whose] = value if math.isfinite(value) else None
        if None in (score[whose] for whose in formulas) or not (has_range or "live" in formulas):
            return score
        groups = None if self._groups is None else self._groups[rows]
        bootstrap = Bootstrap(
            len(rows) if is_slice else self._rows,
            groups,
            self._classes(metric, rows),
            self._seed,
            self.stretches,
        )
        are_same = "live" in formulas and self._are_same(metric)
        if bootstrap.too_few:
            return score | ({"difference": [0.0, 0.0]} if are_same else {"too_few": bootstrap.too_few})
        # A handful of rows may agree by chance, and then show no spread at all.
        least = 0.5 / bootstrap.evidence if has_range and metric in SHARES else 0

        def around(value: float, of: Formula) -> list[float]:
            width = bootstrap.half_width(of, confidence, least)
            return [value - width, value + width]

        if "live" in formulas:
            new, old, gain = formulas["candidate"], formulas["live"], score["candidate"] - score["live"]
            score["difference"] = [0.0, 0.0] if are_same else around(gain, lambda sums: new(sums) - old(sums))
        if has_range and wanted.get("has_bounds"):
            score["range"] = around(score["candidate"], formulas["candidate"])
        return score

    def _formula(self, wanted: Mapping[str, Any], whose: str, rows: Any) -> Formula:
        raise NotImplementedError

    def _are_same(self, metric: str) -> bool:
        raise NotImplementedError

    def _classes(self, metric: str, rows: Any) -> Any:
        return None

    def _why_undefined(self, metric: str) -> str:
        return f"{metric} is not a finite number."


class RowScores(_Scores):
    """A model is a score for each row, by metric. The metric is their mean."""

    def __init__(self, models: Mapping[str, Mapping[str, Any]], groups: Any) -> None:
        super().__init__(models, len(next(iter(models["candidate"].values()))), groups, 0)

    def _formula(self, wanted: Mapping[str, Any], whose: str, rows: Any) -> Formula:
        return mean(self._models[whose][wanted["metric"]][rows])

    def _are_same(self, metric: str) -> bool:
        return bool(np.array_equal(self._models["candidate"][metric], self._models["live"][metric]))


class Scores(_Scores):
    """A model is its predictions. `frame` gives the table for the user's own `functions`."""

    def __init__(
        self,
        models: Mapping[str, Predictions],
        groups: Any = None,
        seed: int = 0,
        functions: Mapping[str, Function] | None = None,
        frame: Callable[[], Any] | None = None,
    ) -> None:
        self._labels = models["candidate"].labels
        super().__init__(models, len(self._labels), groups, seed)
        self._functions, self._frame = functions or {}, frame
        self._frames: dict[str, Any] = {}

    def _formula(self, wanted: Mapping[str, Any], whose: str, rows: Any) -> Formula:
        metric, model = wanted["metric"], self._models[whose]
        if metric not in self._functions:
            return formula(metric, wanted.get("options", {}), model, rows)
        if whose not in self._frames:
            assert self._frame
            self._frames[whose] = self._frame().assign(**model.as_columns())
        frame = self._frames[whose].iloc[rows]
        return own_formula(metric, self._functions[metric], frame, must_work=rows is _ALL)

    def _are_same(self, metric: str) -> bool:
        return bool(self._models["candidate"].replies == self._models["live"].replies)

    def _classes(self, metric: str, rows: Any) -> Any:
        """None for a slice with one class, which has an accuracy all the same."""
        if metric in OF_NUMBERS or (metric in self._functions and len(self._labels.classes()) != 2):
            return None
        own = self._labels.indexes(self._labels.classes()) if metric in self._functions else None
        classes = (self._models["candidate"].truth if own is None else own)[rows]
        return classes if np.ptp(classes) else None

    def _why_undefined(self, metric: str) -> str:
        if metric == "r2":
            return f"r2 needs labels that differ, and all are {self._labels.numbers[0]:g}."
        model = self._models["candidate"]
        if len(found := np.unique(model.truth)) > 1 or metric in OF_NUMBERS:
            return super()._why_undefined(metric)
        return f"{metric} needs rows of two classes, and the labels have only one class: {model.classes[found[0]]}."
