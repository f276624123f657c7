"""How often a bad learning rate is repaired, what that costs, and what becomes of a good one.

    python -m benchmarks.repair [--deepobs FILE]

docs/measurements.md gives the figures.

The first seven families are tiny: 4 character Transformers with a warm-up; 3 text classifiers fine-tuned on
the first layer of all-MiniLM-L6-v2 or e5-small-v2; 4 CNNs and 4 residual networks on noisy digits or stripes;
a GRU and an LSTM; and 4 XGBoost tasks each of classification and regression. Networks have 16 rates from 1e-8
to 10, and boosters 18 up to 1. `record/` records them, and `--tuning` measures the other tasks of these
families, on which the search was designed. The small MLPs are 6 data sets, 3 networks, 3 optimizers and 3
seeds, at 23 rates.

The best model is the one that validation would pick from all recorded rates. A rate that a policy asks for is
replaced by the nearest recorded one. With a gate, the baselines stop at the first model that passes. Random
search is log-uniform from 1e-6 to 1. A healthy start is judged by its validation score, or for the MLPs its
validation loss.

DeepOBS has 8 problems with 3 optimizers at 36 rates, and is not in this repository. Its one held-out split
both picks and scores a model, which flatters every policy. FILE is gzipped JSON Lines. Each line has a
`problem`, an `optimizer`, `epochs` and `runs`. A run has its `rate`, and the lists `train_loss`, `test_loss`
and `test_accuracy`, which start before training.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean

from benchmarks.repair import machine, mlp
from benchmarks.repair.policies import (
    ATTEMPTS,
    Outcome,
    best_of_all,
    first_to_pass,
    fixed_list,
    ours,
    settings_of,
    watch,
)
from benchmarks.repair.sweeps import Run, Sweep, deepobs, mlp_sweep, mlps, recorded
from benchmarks.tables import table
from pipelines.rules.repairs.results import COMPLETED

TUNING_SEEDS, HELD_OUT_SEEDS = (0, 1), (501, 502, 503)
NOT_RECORDED = ("Small MLPs", "DeepOBS")

Policy = Callable[[Sweep, float], Outcome]


def _drawn(sweep: Sweep, start: float) -> list[float]:
    chance = random.Random(f"{sweep.name} {start}")
    return [start, *(10 ** chance.uniform(-6, 0) for _ in range(ATTEMPTS - 1))]


OURS: dict[str, Policy] = {
    "By default": ours,
    "On doubt": lambda sweep, start: ours(sweep, start, search_on="doubt"),
}
LIVE: dict[str, Policy] = {"With a live model": lambda sweep, start: ours(sweep, start, live=sweep.picked)}
WITH_NO_GATE = OURS | {"Best of the list": lambda sweep, start: best_of_all(sweep, fixed_list(sweep, start))}
WITH_THE_GATE: dict[str, Policy] = {
    "Ours": lambda sweep, start: ours(sweep, start, gated=True),
    "The list": lambda sweep, start: first_to_pass(sweep, fixed_list(sweep, start)),
    "The list, with our rules": lambda s, start: first_to_pass(s, fixed_list(s, start), stops_early=True),
    "Random search": lambda sweep, start: first_to_pass(sweep, _drawn(sweep, start)),
}


def compare(
    sweeps: Sequence[Sweep],
    policies: dict[str, Policy],
    starts_of: Callable[[Sweep], list[Run]] = Sweep.faulty_starts,
    ends_well: Callable[[Sweep, Run, Run | None], bool] = lambda sweep, _, end: sweep.is_good(end),
) -> str:
    """Each cell has the share of starts that end well, and the mean cost in whole runs."""
    starts = [(sweep, run) for sweep in sweeps for run in starts_of(sweep)]
    outcomes = [[policy(sweep, run.rate) for sweep, run in starts] for policy in policies.values()]
    groups = defaultdict(list)
    for number, (sweep, _) in enumerate(starts):
        groups[sweep.family].append(number)
    groups["All recorded"] = [n for n, (sweep, _) in enumerate(starts) if sweep.family not in NOT_RECORDED]

    def cell(ends: Sequence[Outcome], numbers: Sequence[int]) -> str:
        share = fmean(ends_well(*starts[n], ends[n].released) for n in numbers)
        return f"{share:.1%}, {fmean(ends[n].cost for n in numbers):.2f}"

    rows = [[name, len(group), *(cell(ends, group) for ends in outcomes)] for name, group in groups.items()]
    return table(["Sweep", "Starts", *policies], rows)


def is_no_worse(sweep: Sweep, start: Run, end: Run | None) -> bool:
    return end is not None and end.merit >= start.merit


def false_alarms(tasks: Iterable[mlp.Task]) -> tuple[int, int]:
    """How many good runs a rule stops, of how many, in logs of single batches with a warm-up and spikes."""
    sweeps = (mlp_sweep(task, noisy=True) for task in tasks)
    starts = [(sweep, run) for sweep in sweeps for run in sweep.safe_starts()]
    stopped = [watch(settings_of(sweep, run.rate), run.log)[0].rule != COMPLETED for sweep, run in starts]
    return sum(stopped), len(stopped)


def main() -> None:
    parser = argparse.ArgumentParser(description="Replay repair over recorded learning curves.")
    parser.add_argument("--deepobs", type=Path, help="DeepOBS's curves, as gzipped JSON Lines")
    parser.add_argument("--tuning", action="store_true", help="use the tasks that the search was designed on")
    parser.add_argument("--sample", type=int, default=18, help="how many starts go through whole machines")
    options = parser.parse_args()
    seeds = TUNING_SEEDS if options.tuning else HELD_OUT_SEEDS
    sweeps = [*recorded(held_out=not options.tuning), *mlps(seeds)]
    sweeps += deepobs(options.deepobs) if options.deepobs else ()

    print("Faulty starts repaired, with no gate", compare(sweeps, WITH_NO_GATE), sep="\n\n", flush=True)
    print("\nWith the gate", compare(sweeps, WITH_THE_GATE), sep="\n\n", flush=True)
    poor = compare(sweeps, OURS | {"With the gate": WITH_THE_GATE["Ours"]} | LIVE, Sweep.poor_starts)
    print("\nPoor starts repaired", poor, sep="\n\n", flush=True)
    healthy = compare(sweeps, OURS | LIVE, Sweep.healthy_starts, is_no_worse)
    print("\nHealthy starts that end no worse", healthy, sep="\n\n", flush=True)
    tasks = (mlp.Task(*parts, seeds[0]) for parts in product(mlp.DATA, mlp.HIDDEN_LAYERS, mlp.OPTIMIZERS))
    print("\nIn noisy logs, a rule stops {} of {} good runs.".format(*false_alarms(tasks)), flush=True)
    different = list(machine.disagreements(sweeps, options.sample))
    print(f"\nThrough whole machines, {len(different)} of {options.sample} starts went otherwise.")
    print(*different, sep="\n")


if __name__ == "__main__":
    main()
