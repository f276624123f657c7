"""How often a bad learning rate is repaired, what that costs, and what becomes of a good one.

    python -m benchmarks.repair [--deepobs FILE]

docs/repair-results.md gives the method and the figures.
"""

import argparse
import random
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

TUNING_SEEDS, HELD_OUT_SEEDS = (0, 1), (301, 302, 303)

Policy = Callable[[Sweep, float], Outcome]


def _drawn(sweep: Sweep, start: float) -> list[float]:
    chance = random.Random(f"{sweep.name} {start}")
    return [start, *(10 ** chance.uniform(-6, 0) for _ in range(ATTEMPTS - 1))]


OURS: dict[str, Policy] = {
    "By default": ours,
    "On doubt": lambda sweep, start: ours(sweep, start, search_on="doubt"),
}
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
    rows = []
    for family in dict.fromkeys(sweep.family for sweep in sweeps):
        starts = [(sweep, run) for sweep in sweeps if sweep.family == family for run in starts_of(sweep)]
        cells = []
        for policy in policies.values():
            outcomes = [policy(sweep, run.rate) for sweep, run in starts]
            share = fmean(
                ends_well(*start, end.released) for start, end in zip(starts, outcomes, strict=True)
            )
            cells.append(f"{share:.1%}, {fmean(each.cost for each in outcomes):.2f}")
        rows.append([family, len(starts), *cells])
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
    poor = compare(sweeps, OURS | {"With the gate": WITH_THE_GATE["Ours"]}, Sweep.poor_starts)
    print("\nPoor starts repaired", poor, sep="\n\n", flush=True)
    healthy = compare(sweeps, OURS, Sweep.healthy_starts, is_no_worse)
    print("\nHealthy starts that end no worse", healthy, sep="\n\n", flush=True)
    tasks = (mlp.Task(*parts, seeds[0]) for parts in product(mlp.DATA, mlp.HIDDEN_LAYERS, mlp.OPTIMIZERS))
    print("\nIn noisy logs, a rule stops {} of {} good runs.".format(*false_alarms(tasks)), flush=True)
    different = list(machine.disagreements(sweeps, options.sample))
    print(f"\nThrough whole machines, {len(different)} of {options.sample} starts went otherwise.")
    print(*different, sep="\n")


if __name__ == "__main__":
    main()
