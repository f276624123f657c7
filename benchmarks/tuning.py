"""How well a search finds good values, what the rules save in it, and whether a long one fits AWS's limits.

    python -m benchmarks.tuning [regret] [savings] [winners] [scale]

docs/measurements.md gives the figures.

Regret: an SVM and XGBoost on six small data sets, each scored on a grid of 225 or 300 points. Each task is
searched with 20 seeds, two trials at once.

Savings: 47 small networks, whose rates span six powers of ten. The top two diverge. The recorded runs are
replayed as one-hour trials, in three searches of 20 each, and a stop takes effect one check and 135 seconds
after its line.

Winners: searches of ten trials, whose best print a NaN, infinite or growing loss after their score. Scale:
ten trials at once on a simulated clock, with a third stopped by a rule.
"""

import argparse
import warnings
from itertools import product
from statistics import mean

from benchmarks.repair.mlp import DATA, HIDDEN_LAYERS, OPTIMIZERS, Task
from benchmarks.tuning_study import machine
from benchmarks.tuning_study.proposals import STRATEGIES
from benchmarks.tuning_study.regret import SPLIT, regrets
from benchmarks.tuning_study.savings import RULES, runs_of, savings


def print_regret() -> None:
    warnings.filterwarnings("ignore", "Solver terminated early")
    tasks = dict(regrets(seeds=20))
    means = {strategy: mean(each[strategy] for each in tasks.values()) for strategy in STRATEGIES}
    for name, found in (tasks | {"Mean": means}).items():
        print(f"{name:<20}", *(f"{strategy} {found[strategy]:6.1%}" for strategy in STRATEGIES), sep="  ")
    wins = sum(each["Bayesian"] < each["Random"] for each in tasks.values())
    print(f"Bayesian has the lower regret on {wins} of {len(tasks)} tasks.")


def print_savings() -> None:
    tasks = [runs_of(Task(*parts, SPLIT)) for parts in product(DATA, HIDDEN_LAYERS, OPTIMIZERS)]
    usable = list(filter(None, tasks))
    searches = [each for n, runs in enumerate(usable) for each in savings(runs, range(3 * n, 3 * n + 3))]
    print(f"{len(usable)} of {len(tasks)} tasks have a range of which the top third diverges.")
    kinds = {"all": (True, False), "to NaN": (True,), "bounded": (False,)}
    for kind, template, strategy in product(kinds, RULES, STRATEGIES):
        of_kind = (each for each in searches if each.overflows in kinds[kind])
        own = [each for each in of_kind if (each.template, each.strategy) == (template, strategy)]
        print(
            f"{kind:<8} {template:<19} {strategy:<9} {mean(each.diverged for each in own):.1%} of trials diverged, "
            f"{mean(each.share for each in own):.1%} of compute saved, "
            f"the best score lost in {sum(each.lost_best for each in own)} of {len(own)} searches"
        )


def print_winners() -> None:
    ours, its = zip(*machine.winners(seeds=5), strict=True)
    print(f"Of {len(ours)} searches, the winner was sound in {sum(ours)}, and BestTrainingJob in {sum(its)}.")


def print_scale() -> None:
    search = machine.long_search(200)
    print(
        f"{search.trials} trials in {search.hours:.1f} hours: {search.events:,} events of 25,000, "
        f"and a result of {search.result_bytes:,} bytes. The most calls in one second:"
    )
    for operation, peak in sorted(search.peaks.items()):
        print(f"  {operation}: {peak}")


PARTS = {"regret": print_regret, "savings": print_savings, "winners": print_winners, "scale": print_scale}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure hyperparameter searches.")
    parser.add_argument("parts", nargs="*", choices=[[], *PARTS], metavar="PART", help=", ".join(PARTS))
    for part in parser.parse_args().parts or PARTS:
        print(f"\n# {part}", flush=True)
        PARTS[part]()
