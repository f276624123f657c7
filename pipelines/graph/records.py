"""The record that each step leaves. The result, progress, the report and a resumed run all read these.

A record has `name`, `job_name`, `outcome`, `cached` and `outputs`, and within a `ForEach` its `item`. What is only
there for other steps is not shown. Nor is the record of a template's own step, whose name is in brackets.
"""

from collections.abc import Mapping
from typing import Any

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Assign
from pipelines.functions.lib.run_history import UNSHOWN_FIELDS
from pipelines.graph.variables import FAILURE, ITEM, STEPS

ROOM_FOR_A_RECORD = 300
SKIPPED = "Skipped"

ENDED_STEPS = Expr(
    """[$map(<<steps>>, function($step) { $step.outcome = "InProgress"
      ? $merge([$step, {"outcome": <<failure>> = null ? "Completed" : <<failure.error>>, "key": null}])
      : $step })]""",
    steps=STEPS,
    failure=FAILURE,
)
"""At the end of a branch or a run, which also ends the step that it was in."""

SHOWN_STEPS = Expr(
    """[$map([<<steps>>[$substring(name, 0, 1) != "("]], function($step) {
      $sift($step, function($value, $key) { $not($key in <<unshown>>) }) })]""",
    steps=ENDED_STEPS,
    unshown=UNSHOWN_FIELDS,
)


def new_record(name: str, **fields: Any) -> dict[str, Any]:
    return {"name": name, "job_name": None, "outcome": "InProgress", "cached": False, "outputs": {}, **fields}


def add_record(record: Mapping[str, Any] | Expr) -> Assign:
    whole = Expr('$merge([<<record>>, {"item": <<item.key>>}])', record=record, item=ITEM)
    return {STEPS: Expr("$append(<<steps>>, [<<record>>])", steps=STEPS, record=whole)}


def update_record(name: str, **fields: Any) -> Assign:
    """Changes the step's record for as long as it has not completed."""
    steps = Expr(
        """[$map(<<steps>>, function($step) {
        $step.name = <<name>> and $step.outcome != "Completed" ? $merge([$step, <<fields>>]) : $step })]""",
        steps=STEPS,
        name=name,
        fields=fields,
    )
    return {STEPS: steps}


def record_of(name: str, steps: Expr = STEPS) -> Expr:
    """The step's latest record, or nothing."""
    return Expr("<<steps>>[name = <<name>>][-1]", steps=steps, name=name)


def output_of(step: str, name: str) -> Expr:
    return record_of(step).get("outputs").get(name)


def has_gone_ahead(name: str) -> Expr:
    """Whether the steps that follow it may run."""
    return Expr(
        '($step := <<step>>; $step.outcome = "Completed" and $not($step.released = false))',
        step=record_of(name),
    )


def amend_record(name: str, steps: Expr = STEPS, /, **fields: Any) -> Assign:
    """Changes the step's record, whether it has completed or not."""
    amended = Expr(
        "[$map(<<steps>>, function($step) { $step.name = <<name>> ? $merge([$step, <<fields>>]) : $step })]",
        steps=steps,
        name=name,
        fields=fields,
    )
    return {STEPS: amended}
