"""Optuna, in the place of SageMaker's optimizer. Only a tuning job that starts imports this module."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import optuna

from pipelines.specs.jobs.search import hyperband_limits, ranges_of

# Optuna's default of ten random trials would be half of a usual search.
_RANDOM_AT_FIRST = 5
_AUTO_LOG_RATIO = 1000

optuna.logging.set_verbosity(optuna.logging.WARNING)


class Optimizer:
    """Proposes the trials of a `HyperParameterTuningJobConfig`. Each is known by its number, from 0."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._ranges, strategy, seed = ranges_of(config), config["Strategy"], config.get("RandomSeed")
        self._sign = -1 if config["HyperParameterTuningJobObjective"]["Type"] == "Maximize" else 1
        sampler = (
            optuna.samplers.TPESampler(n_startup_trials=_RANDOM_AT_FIRST, seed=seed)
            if strategy == "Bayesian"
            else optuna.samplers.RandomSampler(seed)
        )
        pruner, self._most_steps = _pruner(config), hyperband_limits(config).get("MaxResource", math.inf)
        self.stops_early = pruner is not None
        # Hyperband's brackets follow from the study's name.
        self._study = optuna.create_study(sampler=sampler, pruner=pruner, study_name="tuning")
        self._trials: list[optuna.Trial] = []
        self._steps: list[int] = []
        if strategy == "Grid":
            names = [each["Name"] for _, each in self._ranges]
            for values in itertools.product(*(each["Values"] for _, each in self._ranges)):
                self._study.enqueue_trial(dict(zip(names, values, strict=True)))

    def propose(self) -> dict[str, str]:
        self._trials.append(trial := self._study.ask())
        self._steps.append(0)
        return {each["Name"]: str(_suggest(trial, kind, each)) for kind, each in self._ranges}

    def should_stop(self, number: int, value: float) -> bool:
        """Takes the next value of the objective that a running trial has printed."""
        self._steps[number] += 1
        self._trials[number].report(self._sign * value, self._steps[number])
        return self._steps[number] > self._most_steps or self._trials[number].should_prune()

    def finish(self, number: int, score: float | None) -> None:
        """A trial with no score counts as the worst. Optuna would otherwise keep trying where trials fail."""
        self._study.tell(self._trials[number], math.inf if score is None else self._sign * score)


def _pruner(config: Mapping[str, Any]) -> optuna.pruners.BasePruner | None:
    if config["Strategy"] == "Hyperband":
        limits = hyperband_limits(config)
        return optuna.pruners.HyperbandPruner(limits.get("MinResource", 1), limits.get("MaxResource", "auto"))
    is_on = config.get("TrainingJobEarlyStoppingType") == "Auto"
    return optuna.pruners.MedianPruner(n_startup_trials=2) if is_on else None


def _suggest(trial: optuna.Trial, kind: str, entry: Mapping[str, Any]) -> object:
    name = entry["Name"]
    if kind == "Categorical":
        return trial.suggest_categorical(name, entry["Values"])
    low, high, scaling = float(entry["MinValue"]), float(entry["MaxValue"]), entry.get("ScalingType", "Auto")
    log = scaling == "Logarithmic" or (scaling == "Auto" and 0 < low * _AUTO_LOG_RATIO <= high)
    if kind == "Integer":
        return trial.suggest_int(name, int(low), int(high), log=log)
    if scaling == "ReverseLogarithmic":
        return 1 - trial.suggest_float(name, 1 - high, 1 - low, log=True)
    return trial.suggest_float(name, low, high, log=log)
