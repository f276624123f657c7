"""The compute that the rules save in a search of which a third diverges, replayed on real training runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.repair import mlp
from benchmarks.tuning_study.proposals import STRATEGIES, search
from pipelines.rules import Rule, default_rules
from pipelines.rules.evaluation import pacing
from pipelines.rules.evaluation.evaluator import Evaluator
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.settings import Settings
from pipelines.steps.train.options import rules_for_trials

HOUR, LOG_DELAY, STOPPING = 3600, 15, 120
PER_DECADE = 4
RATES = [10 ** (step / PER_DECADE) for step in range(-7 * PER_DECADE, 6 * PER_DECADE)]
SOUND_DECADES, DIVERGING_DECADES = 4, 2

_SETTINGS = Settings({"learning_rate": "0.1", "epochs": str(mlp.EPOCHS)})
RULES = {
    "TrainingPipeline": rules_for_trials([]),
    "RetrainingPipeline": rules_for_trials(default_rules(_SETTINGS)),
}


@dataclass(frozen=True)
class Run:
    log: list[str]
    score: float | None
    diverged: bool
    """Its last epoch's loss is not finite, or is above that of the untrained network. No rule decides this."""


@dataclass(frozen=True)
class Saving:
    overflows: bool
    """Whether the task's highest rate ends in NaN. Otherwise its loss is huge from the first epoch, but bounded."""
    template: str
    strategy: str
    share: float
    diverged: float
    """The share of the trials that did."""
    lost_best: bool
    """Whether a rule fired on the trial that had the best score in the end."""


def runs_of(task: mlp.Task) -> dict[float, Run]:
    """Six decades of rates, of which the top two diverge. Empty for a task that has no such range."""
    epochs, runs = list(mlp.train(task, RATES)), []
    for row in range(len(RATES)):
        with np.errstate(all="ignore"):
            losses = [epoch.batch_losses[row].mean() for epoch in epochs]
        log = [mlp.log_line(n + 1, losses[n], each.validation_loss[row]) for n, each in enumerate(epochs)]
        score = float(epochs[-1].validation_score[row])
        diverged = not losses[-1] <= 1.1 * epochs[0].batch_losses[row, 0]
        runs.append(Run(log, score if math.isfinite(score) else None, diverged))
    edge = max(row for row, run in enumerate(runs) if not run.diverged) + 1
    first, end = edge - SOUND_DECADES * PER_DECADE, edge + DIVERGING_DECADES * PER_DECADE
    return (
        dict(zip(RATES[first:end], runs[first:end], strict=True)) if first >= 0 and end <= len(RATES) else {}
    )


def watched(run: Run, rules: Sequence[Rule]) -> tuple[float, bool]:
    """How long a trial of an hour lasts, and whether a rule fires. A stop comes as late as it can."""
    evaluator = Evaluator(rules, hyperparameters=_SETTINGS.hyperparameters)
    for count, line in enumerate(run.log, 1):
        if evaluator.read("algo-1", [line]):
            seen = HOUR * count / len(run.log) + LOG_DELAY
            return min(seen + pacing.next_wait(seen, 0, 0) + STOPPING, HOUR), True
    return HOUR, bool(evaluator.check(JobFacts(status="Completed")))


def savings(runs: dict[float, Run], seeds: range) -> Iterator[Saving]:
    for template, rules in RULES.items():
        verdicts = {rate: watched(run, rules) for rate, run in runs.items()}
        for strategy, seed in ((each, seed) for each in STRATEGIES for seed in seeds):
            points = search({"rate": list(runs)}, lambda point: runs[point[0]].score, strategy, seed)
            rates = [rate for (rate,) in points]
            best = max(score for rate in rates if (score := runs[rate].score) is not None)
            yield Saving(
                runs[max(runs)].score is None,
                template,
                strategy,
                share=1 - sum(verdicts[rate][0] for rate in rates) / (HOUR * len(rates)),
                diverged=sum(runs[rate].diverged for rate in rates) / len(rates),
                lost_best=all(verdicts[rate][1] for rate in rates if runs[rate].score == best),
            )
