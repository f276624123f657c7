"""`from_model`: takes an approved version from the Model Registry in place of a trained model.

Copy Model → Check Gate → (the release, as after a training)
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from pipelines.asl.expressions import Expr, Variable, concat
from pipelines.graph.calls import FUNCTION_ERROR, PAYLOAD
from pipelines.graph.run_input import value_check
from pipelines.graph.s3_uris import below
from pipelines.graph.variables import GATES, INPUT, RUN, RUN_RESULT
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, on_key, s3_access
from pipelines.specs.release.registry import ModelGroup
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.train.gate import check_gate
from pipelines.steps.trained_model import TrainedModel

_VERSION = INPUT.get("from_model")

# The registry writes a group's name in lower case in its ARNs.
_IS_ACCEPTED = r"""$type(<<version>>) = "string" and $contains(<<version>> & "#", /\/[0-9]{1,9}#$/)
    and $replace($lowercase(<<version>>), /[0-9]+$/, "") in $map(<<prefixes>>, function($each) { $lowercase($each) })"""


class _Chosen(Variable):
    artifact: Expr
    job_name: Expr
    metrics: Expr
    data: Expr
    doubts: Expr


@dataclass
class Promotion(Stage):
    """Goes after the training. With `has_gates`, they judge the metrics that the version has recorded."""

    groups: Sequence[ModelGroup]
    has_gates: bool
    step = "Training"

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        chosen = flow.variable("model", of=_Chosen)
        fields = ("artifact", "job_name", "metrics", "data")
        flow.assign("Take Trained Model", {chosen: {name: getattr(model, name) for name in fields}})
        model = replace(model, **{name: chosen.get(name) for name in fields})

        prefixes = flow.variable("accepted", [group.version_prefix for group in self.groups])
        advice = (
            f"Give the ARN of a version of a group in accept_from: {', '.join(g.name for g in self.groups)}."
        )
        check = value_check("from_model", Expr(_IS_ACCEPTED, version=_VERSION, prefixes=prefixes), advice)
        with flow.branch(flow.inputs.add_shortcut("from_model", _VERSION.exists(), check, needs_data=True)):
            self._copy(flow, chosen)
            if self.has_gates:
                missed = partial(flow.fail, "GateFailed", "Version ", _VERSION, " missed the gate: ")
                with flow.within(state_prefix="Promotion: "):
                    check_gate(flow, GATES, model.metrics, chosen.doubts, missed)
        return model

    def _copy(self, flow: Builder, chosen: _Chosen) -> None:
        output, key = flow.defaults.output_path, flow.defaults.kms_key
        folder = below(flow.variable("output", output), RUN.stem, "-promoted")
        statements: list[Statement] = [
            *(statement for group in self.groups for statement in group.to_copy_from()),
            s3_access(["s3:PutObject", "s3:AbortMultipartUpload"], [output])[0],
            *([on_key(key, ["kms:Decrypt", "kms:GenerateDataKey"])] if key else []),
        ]
        payload = {
            "version": _VERSION,
            "to": concat(folder, "model.tar.gz"),
            "key": key,
            "gates": GATES,
        }
        copy = flow.invoke(
            "Copy Model",
            Function("copy_model", timeout_seconds=900, statements=statements),
            payload,
            {chosen: PAYLOAD, RUN_RESULT: RUN_RESULT.updated(lineage=PAYLOAD.get("lineage"))},
        )
        copy.on_error(
            ["NotReleasable"],
            flow.fail("InvalidInput", "from_model is ", _VERSION, ", which ", FUNCTION_ERROR, "."),
        )
        copy.on_any_error(
            flow.fail("DeployFailed", "The artifact of ", _VERSION, " could not be copied: ", FUNCTION_ERROR)
        )
