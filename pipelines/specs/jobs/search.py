"""The search of a tuning job in the API's terms, and what SageMaker refuses in one.

Templates and the local cloud share these checks.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pipelines.errors import did_you_mean
from pipelines.rules.settings import as_number, unquote
from pipelines.specs.aws.shapes import refuse, request_problems
from pipelines.specs.jobs.images import framework_of, is_amazon_algorithm

MOST_TRIALS, MOST_RANDOM_TRIALS, MOST_AT_ONCE = 750, 500, 10
MOST_RANGES, _MOST_METRICS, _MOST_VARIABLES = 30, 20, 48

_XGBOOST_OBJECTIVES = {
    **{f"validation:{name}": "Maximize" for name in ("accuracy", "auc", "f1", "map", "ndcg")},
    **{f"validation:{name}": "Minimize" for name in ("error", "logloss", "mae", "merror", "mlogloss")},
    **{f"validation:{name}": "Minimize" for name in ("mse", "rmse")},
}
_XGBOOST_TUNABLE = (
    *("alpha", "colsample_bylevel", "colsample_bynode", "colsample_bytree", "eta", "gamma", "lambda"),
    *("max_delta_step", "max_depth", "min_child_weight", "num_round", "subsample"),
)
_IN_XGBOOSTS_WORDS = {
    "learning_rate": "eta",
    "n_estimators": "num_round",
    "reg_alpha": "alpha",
    "reg_lambda": "lambda",
}

_MOST_RESOURCES = 20_000
_EPOCHS_FOR_AWS = ("epochs", "numepochs", "n-epochs", "n_epochs", "num_epochs")
"""The static hyperparameters from which SageMaker infers Hyperband's `MaxResource`."""
_EPOCHS = (
    *_EPOCHS_FOR_AWS,
    "num-epochs",
    "num_train_epochs",
    "max_epochs",
    "max-epochs",
    "num_round",
    "num-round",
)


@dataclass(frozen=True)
class Search:
    config: Mapping[str, Any]
    """The request's `HyperParameterTuningJobConfig`."""
    more: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of the request."""
    resources_field: str = "ResourceConfig"
    """A trial's hardware goes under either of two names, and each version of the SDK uses another."""

    def __post_init__(self) -> None:
        request = {"HyperParameterTuningJobName": "job", "HyperParameterTuningJobConfig": self.config}
        problems = request_problems("sagemaker", "CreateHyperParameterTuningJob", request | dict(self.more))
        refuse("this tuning job", problems or config_problems(self.config))

    @property
    def objective(self) -> str:
        return str(self.config["HyperParameterTuningJobObjective"]["MetricName"])

    def with_max_resource(self, hyperparameters: Mapping[str, str]) -> "Search":
        """Gives Hyperband the job's number of epochs or rounds, where SageMaker would not find it."""
        if not _lacks_max_resource(self.config, hyperparameters):
            return self
        values = {name: [value] for name, value in hyperparameters.items()}
        values |= {
            each["Name"]: each.get("Values") or [each["MaxValue"]] for _, each in ranges_of(self.config)
        }
        counts = [as_number(unquote(value)) or 0 for name in _EPOCHS for value in values.get(name, ())]
        if (most := math.ceil(max(counts, default=0))) < 1:
            return self
        limits = {"HyperbandStrategyConfig": hyperband_limits(self.config) | {"MaxResource": most}}
        return replace(self, config={**self.config, "StrategyConfig": limits})


def ranges_of(config: Mapping[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Each range with its kind: Integer, Continuous or Categorical."""
    ranges = config.get("ParameterRanges", {})
    kinds = ("Integer", "Continuous", "Categorical")
    return [(kind, each) for kind in kinds for each in ranges.get(f"{kind}ParameterRanges", ())]


def hyperband_limits(config: Mapping[str, Any]) -> dict[str, int]:
    return dict(config.get("StrategyConfig", {}).get("HyperbandStrategyConfig", {}))


def _lacks_max_resource(config: Mapping[str, Any], hyperparameters: Mapping[str, str]) -> bool:
    static = hyperparameters.keys() - {each["Name"] for _, each in ranges_of(config)}
    is_known = "MaxResource" in hyperband_limits(config) or static & set(_EPOCHS_FOR_AWS)
    return config["Strategy"] == "Hyperband" and not is_known


def trial_count(config: Mapping[str, Any]) -> int:
    if config["Strategy"] == "Grid":
        return math.prod(len(each["Values"]) for _, each in ranges_of(config))
    return int(config["ResourceLimits"]["MaxNumberOfTrainingJobs"])


def built_in_expression(image: str | None, objective: str) -> str | None:
    """How the XGBoost image's own definition of an objective finds it in the log."""
    is_known = framework_of(image) == "xgboost" and objective in _XGBOOST_OBJECTIVES
    return objective.replace(":", "-") + r":(\S+)" if is_known else None


def config_problems(config: Mapping[str, Any]) -> Iterator[str]:
    """For a config that fits botocore's model."""
    ranges, strategy, limits = ranges_of(config), config["Strategy"], config["ResourceLimits"]
    names = [each["Name"] for _, each in ranges]
    if not 0 < len(ranges) <= MOST_RANGES:
        yield f"It searches {len(ranges)} hyperparameters. Give 1 to {MOST_RANGES}."
    if len(set(names)) < len(names):
        yield "A hyperparameter has more than one range."
    if "HyperParameterTuningJobObjective" not in config:
        yield "It has no objective metric."
    for kind, each in ranges:
        yield from _range_problems(kind, each, strategy)
    if strategy == "Hyperband" and config.get("TrainingJobEarlyStoppingType") == "Auto":
        yield "Hyperband stops trials by itself, so early stopping must be off."
    if (hyperband := hyperband_limits(config)) and strategy != "Hyperband":
        yield f"Only Hyperband takes a {min(hyperband)}, and the strategy is {strategy}."
    if (
        not hyperband.get("MinResource", 1)
        <= (most := hyperband.get("MaxResource", _MOST_RESOURCES))
        <= _MOST_RESOURCES
    ):
        yield f"Hyperband's MaxResource is {most:,}. It must be from its MinResource to {_MOST_RESOURCES:,}."
    if (parallel := limits["MaxParallelTrainingJobs"]) > MOST_AT_ONCE:
        yield f"It runs {parallel} trials in parallel, and AWS allows {MOST_AT_ONCE}."

    given = limits.get("MaxNumberOfTrainingJobs")
    if strategy != "Grid" and given is None:
        yield f"The {strategy} strategy needs a number of trials, such as trials=20."
    elif strategy != "Grid" or all(kind == "Categorical" for kind, _ in ranges):
        count, most = trial_count(config), MOST_RANDOM_TRIALS if strategy == "Random" else MOST_TRIALS
        if count > most:
            yield f"It has {count:,} trials, and AWS allows {most} with the {strategy} strategy."
        if given not in (None, count):
            yield f"Grid runs each of the {count} combinations once, not {given} trials. Leave the number out."


def _range_problems(kind: str, entry: Mapping[str, Any], strategy: str) -> Iterator[str]:
    name = entry["Name"]
    if name.startswith("sagemaker_"):
        yield f"{name!r} belongs to the image, and cannot be searched."
    if kind == "Categorical":
        if len(set(entry["Values"])) < len(entry["Values"]):
            yield f"{name!r} has a choice twice."
        return
    low, high, scaling = as_number(entry["MinValue"]), as_number(entry["MaxValue"]), entry.get("ScalingType")
    if strategy == "Grid":
        yield f"Grid takes only lists of choices, and {name!r} is a range."
    elif low is None or high is None or (kind == "Integer" and (low % 1 or high % 1)):
        yield f"The ends of {name!r} must be {'whole' if kind == 'Integer' else 'finite'} numbers."
    elif low >= high:
        yield f"The range of {name!r} is {low} to {high}. Its low end must be below its high end."
    elif scaling == "Logarithmic" and low <= 0:
        yield f"The range of {name!r} starts at {low}, and a log scale never reaches zero."
    elif scaling == "ReverseLogarithmic" and not 0 <= low < high < 1:
        yield f"The range of {name!r} must lie in [0, 1) for a reverse log scale."


def definition_problems(config: Mapping[str, Any], definition: Mapping[str, Any]) -> Iterator[str]:
    """`definition` is a trial's `TrainingJobDefinition`, or a training request."""
    algorithm, goal = definition["AlgorithmSpecification"], config["HyperParameterTuningJobObjective"]
    image, name = algorithm.get("TrainingImage"), goal["MetricName"]
    defined = [each["Name"] for each in algorithm.get("MetricDefinitions", ())]
    static = definition.get("StaticHyperParameters", definition.get("HyperParameters", {}))
    if config["Strategy"] == "Hyperband" and "MaxResource" not in hyperband_limits(config):
        for key in static.keys() & _EPOCHS_FOR_AWS:
            if (as_number(unquote(static[key])) or 0) > _MOST_RESOURCES:
                yield f"Hyperband takes its MaxResource from {key}, which so may be at most {_MOST_RESOURCES:,}."
    if _lacks_max_resource(config, static):
        yield (
            "Hyperband needs a MaxResource: how often a whole trial prints the objective. Give Tuning a "
            "max_resource, or the job a hyperparameter such as epochs."
        )
    if framework_of(image) == "xgboost":
        for searched in (
            each["Name"] for _, each in ranges_of(config) if each["Name"] not in _XGBOOST_TUNABLE
        ):
            own = _IN_XGBOOSTS_WORDS.get(searched)
            yield (
                f"The XGBoost image cannot search {searched!r}, even for a script. It takes only: "
                f"{', '.join(_XGBOOST_TUNABLE)}." + (f" Have the script take it as --{own}." if own else "")
            )
        if name not in _XGBOOST_OBJECTIVES:
            yield (
                f"The objective is {name!r}, but the XGBoost image can only be tuned on its own metrics: "
                f"{', '.join(sorted(_XGBOOST_OBJECTIVES))}. Name an evaluation set 'validation', and print it."
            )
        elif goal["Type"] != _XGBOOST_OBJECTIVES[name]:
            yield f"The XGBoost image can only {_XGBOOST_OBJECTIVES[name].lower()} {name}."
    elif is_amazon_algorithm(image):
        if not name.startswith(("test:", "train:", "validation:")):
            yield f"The objective is {name!r}, but a built-in algorithm can only be tuned on its own metrics."
    elif image and name not in defined:
        hint = did_you_mean(name, defined) or " Add it to the job's metrics."
        yield f"The objective is {name!r}, which the job does not define. It has: {', '.join(defined) or 'none'}.{hint}"
    if len(defined) > _MOST_METRICS:
        yield f"The job defines {len(defined)} metrics, and a trial may have {_MOST_METRICS}."
    if (count := len(definition.get("Environment", ()))) > _MOST_VARIABLES:
        yield f"The job has {count} environment variables, and a trial may have {_MOST_VARIABLES}."
