"""A user's own `stepfunctions` steps, as a stage."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pipelines.asl.expressions import Expr
from pipelines.asl.sdk import states
from pipelines.errors import InvalidTemplate
from pipelines.graph.ending import CURRENT_RESULT
from pipelines.graph.recorded import recorded
from pipelines.graph.variables import ATTEMPT, DEFAULTS, INPUT, SETTINGS
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.train.attempt import shown_hyperparameters
from pipelines.steps.trained_model import TrainedModel

_RUN_DATA = Expr(
    """$merge([$sift(<<result>>, function($value, $key) { $not($key in ["status", "error", "cause"]) }),
    {"input": <<input>>}])""",
    result=CURRENT_RESULT,
    input=INPUT,
)
_WITH_THE_JOB = _RUN_DATA.updated(
    hyperparameters=Expr(
        "<<attempt>> = null ? <<first>> : <<attempt.hyperparameters>>",
        attempt=ATTEMPT,
        first=shown_hyperparameters(SETTINGS.hyperparameters, DEFAULTS),
    ),
    inputs=Expr(
        """$merge([{}, <<defaults.request>>.InputDataConfig.{ChannelName: DataSource.S3DataSource.S3Uri},
        <<settings.inputs>>])""",
        defaults=DEFAULTS,
        settings=SETTINGS,
    ),
)

# As `stepfunctions.inputs.ExecutionInput` writes it, and as people do.
_INPUT_KEY = re.compile(r"\$\$\.Execution\.Input(?:\['([^']+)'\]|\.(\w+))")
_WHAT_FAILED = Expr('$join([$states.input.Error, $states.input.Cause][$type($) = "string"], ": ")')


class Steps(Stage):
    """Runs states or Chains in order, with the run's data as their input. If one fails, so does the run, as `error`.

    They stand in a Parallel of one branch, where a Succeed or Fail of theirs cannot skip the run's ending.
    """

    def __init__(self, name: str, steps: Any, error: str = "DeployFailed") -> None:
        self.name, self.step, self.error = name, name, error
        self._branch = _linked(name, steps if isinstance(steps, list | tuple) else [steps])

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        keys = _INPUT_KEY.findall(json.dumps(self._branch, ensure_ascii=False))
        flow.inputs.unchecked_keys.update(quoted or plain for quoted, plain in keys)
        flow.sizes.passes_on_input = True
        with recorded(flow, f"({flow.named(self.name)})"):
            self._add_states(flow)
        flow.in_series.append(f"({flow.named(self.name)})")
        return model

    def _add_states(self, flow: Builder) -> None:
        flow.assign(f"Input for {self.name}", {}, output=_WITH_THE_JOB if flow.job else _RUN_DATA)
        own, failed = flow.add(_Branch(flow.named(self.name), self._branch)), flow.label()
        own.add_catch(states.Catch(failed.to, error_equals=["States.ALL"]))
        with flow.branch(failed):
            failure = flow.fail(self.error, f"A step of {self.name} failed: ", _WHAT_FAILED)
            flow.assign(f"{self.name} Failed", failure.assign)
            flow.goto(flow.end())


class _Branch(states.Parallel):
    def __init__(self, name: str, branch: dict[str, Any]) -> None:
        super().__init__(name)
        self.extra = {"Branches": [branch]}

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), **self.extra}


def _linked(name: str, steps: Sequence[Any]) -> dict[str, Any]:
    """Links the steps' JSON and not the steps, which belong to the user and cannot be copied."""
    branch: dict[str, Any] = {"States": {}}
    for step in steps:
        if not isinstance(step, states.State | states.Chain) or getattr(step, "steps", None) == []:
            raise InvalidTemplate(
                f"{name} has {step!r}. Give states or a Chain of the stepfunctions package."
            )
        graph = states.Graph(step).to_dict()
        known = branch["States"]
        if all(known.get(k) == v for k, v in graph["States"].items()):
            continue  # The user has chained it to an earlier one.
        if twice := known.keys() & graph["States"].keys():
            raise InvalidTemplate(f"{name} has two states called {min(twice)!r}. Rename one.")
        for state in known.values():
            if state.pop("End", False):
                state["Next"] = graph["StartAt"]
        branch = {"StartAt": branch.get("StartAt", graph["StartAt"]), "States": known | graph["States"]}
    return branch
