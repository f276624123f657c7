"""How often the data checks stop a broken export, a healthy one, and one that shows a real change.

    python -m benchmarks.data_checks [--trials 12] [--seed 1]

A trial draws two samples of a table: the rows that the live model was evaluated on, and today's. A breakage is
harmful if a model that is trained on the broken rows loses a tenth of its skill on healthy ones.
docs/measurements.md gives the figures.

The real tables are scikit-learn's breast cancer, diabetes and digits. The first two are so small that they
are drawn with replacement.
"""

import argparse
import sys
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn import ensemble, metrics

from benchmarks.data_checks import changes
from benchmarks.data_checks.sources import SOURCES
from benchmarks.tables import table
from pipelines.specs.jobs.own_scripts import SCRIPTS

sys.path.insert(0, str(SCRIPTS))

from cells import as_text

from data_checks import changed_values

SIZES = (300, 1000, 3000)


def is_stopped(before: Any, now: Any) -> bool:
    profiles = (pa.table({name: as_text(pa.array(rows[name])) for name in rows}) for rows in (before, now))
    return any(changed_values(*profiles))


def two_samples(rows: Any, size: int, random: Any) -> tuple[Any, Any]:
    """With no row in common. A table that is too small for that is drawn from with replacement."""
    drawn = rows.sample(2 * size, replace=2 * size > len(rows), random_state=random).reset_index(drop=True)
    return drawn[:size], drawn[size:].reset_index(drop=True)


class Model:
    """A small forest. A text column becomes the mean label of its code, and an unknown code is missing."""

    def __init__(self, rows: Any) -> None:
        self._is_regression = rows.y.nunique() > 10
        text = [name for name in rows if name not in ("y", *changes.numeric(rows))]
        self._codes = {name: rows.groupby(name).y.mean() for name in text}
        kind = ensemble.ExtraTreesRegressor if self._is_regression else ensemble.ExtraTreesClassifier
        self.trees = kind(12, min_samples_leaf=5, max_features=0.5, random_state=0).fit(
            self._features(rows), rows.y
        )

    def skill(self, rows: Any) -> float:
        """0 for a guess, and 1 for a perfect model."""
        features = self._features(rows)
        if self._is_regression:
            return float(metrics.r2_score(rows.y, self.trees.predict(features)))
        if len(self.trees.classes_) > 2:
            return float(metrics.cohen_kappa_score(rows.y, self.trees.predict(features)))
        return float(2 * metrics.roc_auc_score(rows.y, self.trees.predict_proba(features)[:, -1]) - 1)

    def _features(self, rows: Any) -> Any:
        coded = rows.drop(columns="y").assign(
            **{name: rows[name].map(codes) for name, codes in self._codes.items()}
        )
        return coded.apply(pd.to_numeric, errors="coerce").fillna(0).to_numpy()


def broken(kinds: dict[str, changes.Change], trials: int, seed: int) -> str:
    """The column is drawn by its importance to the model."""
    counts: Counter[tuple[str, bool, bool]] = Counter()
    for source in SOURCES.values():
        rows = source(random := np.random.default_rng(seed))
        train, test = two_samples(rows, min(len(rows) // 2, 1500), random)
        skill, weights = (model := Model(train)).skill(test), model.trees.feature_importances_
        for kind, change in kinds.items():
            for trial in range(trials):
                name = random.choice(rows.columns[:-1], p=weights)
                if (bad := change(train, name, np.random.default_rng([seed, trial]))) is not None:
                    before, now = two_samples(rows, min(SIZES[trial % 3], max(300, len(rows) // 2)), random)
                    stopped = is_stopped(before, change(now, name, np.random.default_rng([seed, trial])))
                    counts[kind, Model(bad).skill(test) < 0.9 * skill, stopped] += 1

    def line(title: str, among: Any) -> list[str]:
        hit, missed, more, fewer = (
            sum(counts[each, a, b] for each in among) for a in (True, False) for b in (True, False)
        )
        return [title, share(hit, hit + missed), share(more, more + fewer)]

    lines = [*(line(kind, [kind]) for kind in kinds), line("All", kinds)]
    return table(["Breakage", "Harmful, and stopped", "Harmless, and stopped"], lines)


def unbroken(kinds: dict[str, changes.Change], trials: int, seed: int) -> str:
    counts: Counter[tuple[str, str, bool]] = Counter()
    for title, source in SOURCES.items():
        rows = source(random := np.random.default_rng(seed))
        for kind, change in kinds.items():
            for trial in range(trials):
                before, now = two_samples(rows, min(SIZES[trial % 3], max(300, len(rows) // 2)), random)
                if (now := change(now, random.choice(rows.columns[:-1]), random)) is not None:
                    counts[kind, title, is_stopped(before, now)] += 1

    def stopped(among: Any, titles: Any) -> str:
        yes, no = (
            sum(counts[kind, title, each] for kind in among for title in titles) for each in (True, False)
        )
        return share(yes, yes + no)

    rows = [
        [kind, *(stopped([kind], [each]) for each in SOURCES), stopped([kind], SOURCES)] for kind in kinds
    ]
    total = [["All", *(stopped(kinds, [each]) for each in SOURCES), stopped(kinds, SOURCES)]]
    return table(["Stopped", *SOURCES, "All"], rows + total * (len(kinds) > 1))


def share(count: int, of: int) -> str:
    return f"{count} of {of} ({count / of:.1%})" if of else "-"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--seed", type=int, default=1, help="The checks were tuned on 0.")
    given = parser.parse_args()
    print(unbroken({"Healthy": lambda rows, *_: rows}, 10 * given.trials, given.seed), end="\n\n", flush=True)
    print(unbroken(changes.REAL, 2 * given.trials, given.seed), end="\n\n", flush=True)
    for kinds in (changes.DESIGNED_ON, changes.HELD_OUT):
        print(broken(kinds, given.trials, given.seed), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
