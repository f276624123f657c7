"""The metrics of an evaluation: built in, or a function of the user's own."""

import inspect
from collections.abc import Callable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, Self

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.user_code import IN_A_JOB, bundle

if TYPE_CHECKING:
    from pipelines.specs.release.evaluation import Evaluation

SHARES = ("accuracy", "f1", "precision", "recall", "auc", "pr_auc")
BETTER = {
    **dict.fromkeys([*SHARES, "r2"], "higher"),
    **dict.fromkeys(["log_loss", "mae", "rmse"], "lower"),
}
"""The built-in metrics, and the side on which each is better."""

_OPTIONS = {
    "accuracy": ["threshold"],
    "f1": ["threshold"],
    "precision": ["threshold", "at_recall"],
    "recall": ["threshold", "at_precision"],
}


class Metric:
    """`function` takes a DataFrame with every column of the rows and `prediction`, and gives a number.

    It travels as source, so define it at the top level of a file. `better` is "higher" or "lower".
    """

    def __init__(self, function: Callable[[Any], Any], better: Literal["higher", "lower"]) -> None:
        if not inspect.isfunction(function):
            raise InvalidTemplate(f"Metric: function is {function!r}. Give one that is defined with def.")
        if better not in ("higher", "lower"):
            raise InvalidTemplate(f'Metric: better is {better!r}. Give "higher" or "lower".')
        try:
            inspect.signature(function).bind("rows")
        except TypeError:
            raise InvalidTemplate(f"Metric: {function.__name__} must take one argument, the rows.") from None
        self.better, self.name = better, function.__qualname__
        self.module, self.code = bundle(function.__module__, self.name, IN_A_JOB)


class EvaluationMetric(str):
    """One metric of an evaluation, for a `Gate`. It reads as the metric's name."""

    evaluation: "Evaluation"
    options: Mapping[str, float]

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def full_name(self) -> str:
        """Such as "recall at precision 0.5"."""
        return self + "".join(
            f" at {key.removeprefix('at_')} {value:g}" for key, value in self.options.items()
        )


def checked_options(metric: str, options: Mapping[str, Any], *, is_built_in: bool) -> dict[str, float]:
    allowed = _OPTIONS.get(metric, []) if is_built_in else []
    if len(options) > 1 or not options.keys() <= set(allowed):
        takes = f"one of {', '.join(allowed)}" if allowed else "no option"
        raise InvalidTemplate(f"The metric {metric} is given {', '.join(options)}, and takes {takes}.")
    for key, value in options.items():
        highest = float("inf") if key == "threshold" else 1
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= highest:
            raise InvalidTemplate(
                f"The metric {metric}: {key} is {value!r}. Give a share above 0, such as 0.5."
            )
    return {key: float(value) for key, value in options.items()}
