"""`Tuning`: a search for the hyperparameters of a training job."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.specs.jobs import hyperparameters as hp
from pipelines.specs.jobs.search import MOST_RANGES, Search
from pipelines.specs.values import check_flag, check_whole

_MOST_CHOICES = 30
_EXAMPLE = '{"learning_rate": Range(0.001, 1.0, log=True), "optimizer": ["adam", "sgd"]}'


@dataclass(frozen=True)
class Range:
    """The values from `low` to `high`, which are whole numbers if both ends are.

    With `log`, each power of ten is searched alike, as suits a learning rate.
    """

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        check_flag("Range: log", self.log)
        for end in (self.low, self.high):
            if isinstance(end, bool) or not isinstance(end, Real) or not math.isfinite(end):
                raise InvalidTemplate(f"Range: an end is {end!r}. Give two finite numbers.")
        if self.low >= self.high:
            raise InvalidTemplate(f"Range({self.low}, {self.high}): low must be below high.")
        if self.log and self.low <= 0:
            raise InvalidTemplate(
                f"Range({self.low}, {self.high}, log=True): a log scale never reaches zero. Start above it."
            )

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, Integral) and isinstance(self.high, Integral)

    def to_request(self, name: str) -> dict[str, str]:
        low, high = (str((int if self.is_whole else float)(end)) for end in (self.low, self.high))
        scaling = "Logarithmic" if self.log else "Linear"
        return {"Name": name, "MinValue": low, "MaxValue": high, "ScalingType": scaling}


@dataclass(frozen=True)
class Tuning:
    """One SageMaker tuning job in place of a single training job. Each of its training jobs is a *trial*.

    Args:
        space: For each hyperparameter to search, a `Range` or a list of choices.
        maximize: The job's metric that decides between trials. Give this or `minimize`.
        trials: How many to run. Grid needs none: it runs each combination once.
        parallel: How many run at once.
        strategy: "Bayesian", "Random", "Hyperband" or "Grid".
        seed: Makes a search repeat its proposals, as far as its strategy allows.
        early_stopping: SageMaker stops a trial whose objective trails that of earlier ones.
        max_resource: For Hyperband: how often a whole trial prints the objective. By default the job's epochs.
    """

    space: Mapping[str, Range | Sequence[Any]]
    _: KW_ONLY
    maximize: str | None = None
    minimize: str | None = None
    trials: int | None = None
    parallel: int = 2
    strategy: str = "Bayesian"
    seed: int | None = None
    early_stopping: bool = False
    max_resource: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.space, Mapping) or not self.space:
            raise InvalidTemplate(f"Tuning: space is {self.space!r}. Name what to search, as in {_EXAMPLE}.")
        if len(self.space) > MOST_RANGES:
            raise InvalidTemplate(
                f"Tuning: space has {len(self.space)} hyperparameters. Give 1 to {MOST_RANGES}."
            )
        for name, values in self.space.items():
            if not isinstance(name, str):
                raise InvalidTemplate(f"Tuning: a hyperparameter's name is {name!r}. Give a string.")
            # A pair could mean two choices or two ends.
            if not isinstance(values, Range | list | range):
                raise InvalidTemplate(
                    f"Tuning: {name!r} is {values!r}. Give a Range or a list of choices, as in {_EXAMPLE}."
                )
            if not isinstance(values, Range) and not 0 < len(values) <= _MOST_CHOICES:
                raise InvalidTemplate(
                    f"Tuning: {name!r} has {len(values)} choices. Give 1 to {_MOST_CHOICES}, or a Range."
                )
        if (self.maximize is None) == (self.minimize is None):
            raise InvalidTemplate('Tuning: give either maximize or minimize, as in maximize="accuracy".')
        if not isinstance(objective := self.maximize or self.minimize, str):
            raise InvalidTemplate(
                f"Tuning: the objective is {objective!r}. Give the name of one of the job's metrics. "
                "An Evaluation scores only the winner, so that its rows stay unseen."
            )
        for argument, value, lowest in (
            ("trials", self.trials, 1),
            ("seed", self.seed, 0),
            ("max_resource", self.max_resource, 1),
        ):
            if value is not None:
                check_whole(f"Tuning: {argument}", value, lowest, 2**31 - 1)
        check_whole("Tuning: parallel", self.parallel, 1, 2**31 - 1)
        check_flag("Tuning: early_stopping", self.early_stopping)
        self.search(script_mode=True)

    def search(self, script_mode: bool) -> Search:
        """`script_mode` says whether the job's image decodes a choice as JSON."""
        ranges: dict[str, list[dict[str, Any]]] = {}
        for name, values in self.space.items():
            if isinstance(values, Range):
                kind, entry = (
                    "Integer" if values.is_whole else "Continuous",
                    dict[str, Any](values.to_request(name)),
                )
            else:
                encoded = [hp.encode_all({name: each}, script_mode)[name] for each in values]
                kind, entry = "Categorical", {"Name": name, "Values": encoded}
            ranges.setdefault(f"{kind}ParameterRanges", []).append(entry)
        limits = {"MaxParallelTrainingJobs": min(self.parallel, self.trials or self.parallel)}
        config: dict[str, Any] = {
            "Strategy": self.strategy,
            "HyperParameterTuningJobObjective": {
                "Type": "Minimize" if self.maximize is None else "Maximize",
                "MetricName": self.minimize if self.maximize is None else self.maximize,
            },
            "ResourceLimits": limits | ({"MaxNumberOfTrainingJobs": self.trials} if self.trials else {}),
            "ParameterRanges": ranges,
            "TrainingJobEarlyStoppingType": "Auto" if self.early_stopping else "Off",
        }
        if self.max_resource:
            config["StrategyConfig"] = {"HyperbandStrategyConfig": {"MaxResource": self.max_resource}}
        return Search(config if self.seed is None else config | {"RandomSeed": self.seed})
