"""How far a search's best trial falls short of the best point of a grid."""

from collections.abc import Callable, Iterator
from itertools import product
from statistics import mean, median
from typing import Any

import numpy as np
import xgboost
from sklearn.svm import SVC, SVR

from benchmarks.repair.mlp import DATA, REGRESSIONS, splits
from benchmarks.tuning_study.proposals import STRATEGIES, Point, search

SPLIT = 301


def _svm(is_regression: bool, c: float, gamma: float) -> Any:
    return (SVR if is_regression else SVC)(C=c, gamma=gamma, max_iter=20_000)


def _trees(is_regression: bool, eta: float, depth: float, weight: float) -> Any:
    kind = xgboost.XGBRegressor if is_regression else xgboost.XGBClassifier
    return kind(n_estimators=20, eta=eta, max_depth=int(depth), min_child_weight=weight, max_bin=32, n_jobs=1)


MODELS: dict[str, tuple[Callable[..., Any], dict[str, list[float]]]] = {
    "SVM": (_svm, {"C": np.logspace(-3, 3, 15).tolist(), "gamma": np.logspace(-5, 1, 15).tolist()}),
    "XGBoost": (
        _trees,
        {
            "eta": np.logspace(-3, 0, 10).tolist(),
            "depth": [1, 2, 3, 5, 8],
            "weight": [0.3, 1, 3, 10, 30, 100],
        },
    ),
}


def scores(data: str, model: str) -> dict[Point, float]:
    """Accuracy or R squared on the validation rows, at each point of the model's grid."""
    is_regression, (make, grid) = data in REGRESSIONS, MODELS[model]
    train, validation, _ = ((x, y[:, 0] if is_regression else y.argmax(1)) for x, y in splits(data, SPLIT))
    return {
        point: float(make(is_regression, *point).fit(*train).score(*validation))
        for point in product(*grid.values())
    }


def regrets(seeds: int) -> Iterator[tuple[str, dict[str, float]]]:
    """Each task's mean regret by strategy, as a share of the way from the grid's best score to its median."""
    for data, model in product(DATA, MODELS):
        table, grid = scores(data, model), MODELS[model][1]
        best, usual = max(table.values()), median(table.values())
        found = {
            strategy: mean(
                max(map(table.__getitem__, search(grid, table.get, strategy, seed))) for seed in range(seeds)
            )
            for strategy in STRATEGIES
        }
        yield f"{data}, {model}", {name: (best - each) / (best - usual) for name, each in found.items()}
