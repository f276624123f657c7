"""Holds a model's metrics against the floors and ceilings of the template's gates.

Check Gate → Did the model pass the gate? ─ no ─→ the training stage repairs it, or the run fails
"""

from collections.abc import Callable

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Route
from pipelines.graph.calls import FUNCTION_ERROR, PAYLOAD
from pipelines.graph.variables import RUN_RESULT
from pipelines.specs.aws.function import Function
from pipelines.steps.stage import Builder


def check_gate(
    flow: Builder, gates: Expr, metrics: Expr, unreadable: Expr, on_miss: Callable[[Expr], Route]
) -> None:
    """`unreadable` has a sentence for each metric that is no finite number. `on_miss` is given what was missed."""
    missed = flow.variable("missed")
    check = flow.invoke(
        "Check Gate",
        Function("check_gate", timeout_seconds=30),
        {"gates": gates, "metrics": metrics, "unreadable": unreadable},
        {missed: PAYLOAD.get("missed"), RUN_RESULT: RUN_RESULT.updated(gate=PAYLOAD.get("gate"))},
    )
    check.on_any_error(flow.fail("TrainingFailed", "The gate could not be checked: ", FUNCTION_ERROR))
    has_passed = flow.choice("Did the model pass the gate?")
    has_passed.when(missed.equals(None), flow.next(), "yes")
    has_passed.otherwise(on_miss(missed))
