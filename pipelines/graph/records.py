"""The record that each step leaves. The result, progress, the report and a resumed run all read these.

A record has `name`, `job_name`, `outcome`, `cached` and `outputs`. What is only there for `reuse.py` is not
shown. Nor is the record of a template's own step, whose name is in brackets.
"""

from collections.abc import Mapping
from typing import Any

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Assign
from pipelines.functions.lib.run_history import UNSHOWN_FIELDS
from pipelines.graph.variables import FAILURE, STEPS

ROOM_FOR_A_RECORD = 300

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
    return {STEPS: Expr("$append(<<steps>>, [<<record>>])", steps=STEPS, record=record)}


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


def not_to_be_resumed(name: str) -> Assign:
    """For a job that has completed, and yet has failed the run."""
    steps = Expr('[<<steps>>.(name = <<name>> ? $merge([$, {"key": null}]) : $)]', steps=STEPS, name=name)
    return {STEPS: steps}
