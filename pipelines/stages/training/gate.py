"""Holds a model's metrics against the floors and ceilings of the template's gates.

Check Gate → Did the model pass the gate? ─ no ─→ the training stage repairs it, or the run fails
"""

from collections.abc import Callable
from dataclasses import dataclass

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Route
from pipelines.specs.aws.function import Function
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.calls import FUNCTION_ERROR, PAYLOAD
from pipelines.stages.core.stage import Stage, TrainedModel
from pipelines.stages.core.variables import GATES, RELEASE


@dataclass
class CheckGate(Stage):
    unreadable: Expr
    """For each metric whose last value is not a finite number, a sentence that quotes it."""
    on_miss: Callable[[Expr], Route]
    """Is given what was missed, as a sentence."""

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        missed = flow.variable("missed")
        check = flow.invoke(
            "Check Gate",
            Function("check_gate", timeout_seconds=30),
            {"gates": GATES, "metrics": model.metrics, "unreadable": self.unreadable},
            {missed: PAYLOAD.get("missed"), RELEASE: RELEASE.updated(gate=PAYLOAD.get("gate"))},
        )
        check.on_any_error(flow.fail("TrainingFailed", "The gate could not be checked: ", FUNCTION_ERROR))
        has_passed = flow.choice("Did the model pass the gate?")
        has_passed.when(missed.equals(None), flow.next(), "yes")
        has_passed.otherwise(self.on_miss(missed))
        return model
