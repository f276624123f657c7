"""Replays pairs of recorded runs, one live and one new, before the judge. There is no gate, and no rule.

    python -m benchmarks.judge [--seed N] [--deepobs FILE]

A *worse* model has lost at least half of the live one's lead over chance, on test rows that no log shows. An *equal*
one has the live one's settings and another seed. docs/measurements.md gives the figures.

A live model is a run whose rate and both of its neighbours do well, and whose validation loss is below the
untrained model's. For the small MLPs, changed data is another split. The other runs have one seed, and stand
for both cases.
"""

import argparse
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.repair import mlp
from benchmarks.repair.sweeps import Run, Sweep, deepobs, mlp_sweep, recorded
from benchmarks.tables import table
from pipelines.functions.lib.final_values import final_values
from pipelines.functions.lib.verdict import Case, judge
from pipelines.rules import ExplodingLoss
from pipelines.rules.evaluation.evaluator import Evaluator

Values = Mapping[str, float | None]
Pair = tuple[str, str, bool, Values, Values]
"""The family, "worse" or "equal", whether the data is the same, and the live and the new run's values."""


def values_of(run: Run) -> Values:
    evaluator = Evaluator([ExplodingLoss()])
    list(evaluator.findings("log", run.log))
    return final_values(evaluator.evidence())


def is_released(live: Values, new: Values, *, same_data: bool) -> bool:
    def model(name: str, values: Values, data: str) -> dict[str, Any]:
        return {"run": name, "job": name, "started": 0, "metrics": values, "training_data": data}

    return judge(Case(model("new", new, "a" if same_data else "b"), model("live", live, "a"))).release


def pairs(first: Sweep, second: Sweep, *, same_data: bool) -> Iterator[Pair]:
    """The live model is any good run of `first`. A run that ended in NaN never gets to the judge."""
    new = {run.rate: values_of(run) for run in second.runs if run.test > -1e30}
    untrained = values_of(first.runs[0]).get("validation_loss") or math.inf
    for run in first.safe_starts():
        live = values_of(run)
        # Some huge rates give a fair accuracy, with a loss far above that of a guess. Nobody keeps those.
        if (live.get("validation_loss") or 0) > untrained or not any("validation" in name for name in live):
            continue
        halfway = (run.test + first.chance) / 2
        for other in (each for each in second.runs if each.rate in new):
            if other.test <= halfway:
                yield first.family, "worse", same_data, live, new[other.rate]
            elif other.rate == run.rate and second is not first:
                yield first.family, "equal", same_data, live, new[other.rate]


def as_family(sweep: Sweep, task: mlp.Task, *, has_score: bool) -> Sweep:
    name = "val_r2" if task.data in mlp.REGRESSIONS else "val_accuracy"
    runs = [replace(run, log=run.log + [f"{name}={run.validation:.4f}"] * has_score) for run in sweep.runs]
    size = "200 or more" if len(mlp.splits(task.data, task.seed)[1][0]) >= 200 else "36 to 114"
    return replace(sweep, family=f"MLPs, a {'score' if has_score else 'loss'} on {size} rows", runs=runs)


def all_pairs(seed: int, deepobs_file: Path | None) -> Iterator[Pair]:
    """Only the small MLPs have several seeds. In the others, the same runs stand for changed data too."""
    for parts in product(mlp.DATA, mlp.HIDDEN_LAYERS, mlp.OPTIMIZERS):
        task = mlp.Task(*parts, seed)
        sweeps = [mlp_sweep(each) for each in (task, replace(task, retry=1), replace(task, seed=seed + 1))]
        for has_score in (False, True):
            live, again, on_other_rows = (as_family(each, task, has_score=has_score) for each in sweeps)
            yield from pairs(live, again, same_data=True)
            yield from pairs(live, on_other_rows, same_data=False)
    others = [
        *recorded(held_out=False),
        *recorded(held_out=True),
        *(deepobs(deepobs_file) if deepobs_file else ()),
    ]
    for sweep, same_data in product(others, (True, False)):
        yield from pairs(sweep, sweep, same_data=same_data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=10, help="The thresholds were chosen on seed 0.")
    parser.add_argument("--deepobs", type=Path)
    arguments = parser.parse_args()
    right: dict[tuple[str, str, bool], list[bool]] = defaultdict(list)
    for family, kind, same_data, live, new in all_pairs(arguments.seed, arguments.deepobs):
        for row in (family, "All"):
            right[row, kind, same_data].append(
                is_released(live, new, same_data=same_data) == (kind == "equal")
            )

    def share(*key: Any) -> str:
        return f"{sum(found) / len(found):.1%} of {len(found):,}" if (found := right.get(key)) else ""

    families = sorted({family for family, _, _ in right}, key=lambda name: (name == "All", name))
    columns = list(product(("worse", "equal"), (True, False)))
    head = ["", "Worse stays out, same data", "changed data", "Equal gets in, same data", "changed data"]
    print(table(head, [[family, *(share(family, *each) for each in columns)] for family in families]))


if __name__ == "__main__":
    main()
