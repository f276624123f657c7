"""Checks whether another pipeline's traffic has moved away from what its live model knows.

Find Traffic → Process drift → Judge Drift → Start Retraining → Record Check → Notify Drift → Publish Metric
      └─ nothing to check ──────────────────────────────────────↗
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pipelines.asl.expressions import Expr, Variable, concat
from pipelines.constants import DRIFT_METRIC, METRIC_NAMESPACE
from pipelines.functions.lib.lineage import DRIFT, FORMAT_VERSION
from pipelines.functions.lib.report_limits import LEAST_REFERENCE_ROWS, MOST_COLUMNS
from pipelines.graph.calls import CAUSE, FUNCTION_ERROR, PAYLOAD
from pipelines.graph.s3_uris import below
from pipelines.graph.variables import FAILURE, RUN, RUN_RESULT
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, arn, s3_access
from pipelines.specs.jobs.own_scripts import own_job, read_as
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.jobs.references import Located, Reference
from pipelines.specs.release.followed import Followed
from pipelines.steps.process import run_processing_job
from pipelines.steps.sagemaker.access import to_read, to_write
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel

ERROR = "DriftCheckFailed"

_NOW = Expr("$states.context.State.EnteredTime")
_DRIFT = RUN_RESULT.get("drift")
_HAS_DRIFTED = _DRIFT.get("drifted").equals(True)
_UNKNOWN: dict[str, object] = {
    "drifted": None,
    "rows": 0,
    "columns": [],
    "drifted_columns": 0,
    "report": None,
    "retraining": None,
}
_ROOM_FOR_A_COLUMN = 150


class _DriftJob(ProcessingJob):
    error = ERROR


class _Traffic(Variable):
    name: Expr
    note: Expr
    inputs: Expr


@dataclass
class CheckDrift(Stage):
    followed: Followed
    reference: str | None
    reading: Mapping[str, Any]
    """How the reference is read."""
    window: int
    min_rows: int
    min_distance: float
    pause: int | None
    """Between two retrainings. None starts none."""
    volume_size: int
    notifies = True

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        flow.result_key("drift", None)
        flow.sizes.reserve(MOST_COLUMNS * _ROOM_FOR_A_COLUMN)
        flow.ending.notifies_success = False
        flow.clean_up.is_needed = (
            True  # For a job whose start lost its reply, which Step Functions cannot stop.
        )
        traffic, record = self._find_traffic(flow), flow.label()
        has_traffic = flow.choice("Is there traffic to check?")
        has_traffic.when(traffic.note.equals(None), flow.next(), "yes")
        has_traffic.otherwise(record)
        self._compare(flow, traffic)
        if self.pause is not None:
            is_due = flow.choice("Is there a reason to retrain?")
            is_due.when(_HAS_DRIFTED, flow.next(), "yes")
            is_due.otherwise(record)
            self._retrain(flow, traffic)
        flow.place(record)
        self._record(flow)
        self._announce(flow)
        return model

    def _find_traffic(self, flow: Builder) -> _Traffic:
        traffic, followed = flow.variable("traffic", of=_Traffic), self.followed
        assert followed.capture
        statements = [
            *followed.to_find_live_model(),
            followed.to_describe("sagemaker:DescribeEndpointConfig", "endpoint-config"),
            s3_access([], [followed.capture])[1],
            *to_read(flow, followed.output_path),
            *to_write(flow.defaults.output_path, flow.defaults.kms_key),
        ]
        payload = {
            "followed": followed.to_dict(),
            "now": _NOW,
            "window": self.window,
            "key": flow.variable("key", flow.defaults.kms_key),
            "has_reference": self.reference is not None,
            "folder": below(flow.variable("work", flow.defaults.output_path), RUN.stem),
            "settings": {
                **self.reading,
                "min_rows": self.min_rows,
                "min_reference_rows": min(self.min_rows, LEAST_REFERENCE_ROWS),
                "min_distance": self.min_distance,
            },
        }
        found = RUN_RESULT.updated(model_name=PAYLOAD.get("name"), note=PAYLOAD.get("note"), drift=_UNKNOWN)
        function = Function("find_traffic", timeout_seconds=300, statements=statements)
        reads = [followed.capture, followed.output_path]
        reads += [self.reference] if self.reference and not isinstance(self.reference, Reference) else []
        find = flow.invoke(
            "Find Traffic",
            function,
            payload,
            {traffic: PAYLOAD, RUN_RESULT: found},
            sagemaker_statements=s3_access(["s3:GetObject"], reads),
        )
        find.on_any_error(flow.fail(ERROR, FUNCTION_ERROR))
        return traffic

    def _compare(self, flow: Builder, traffic: _Traffic) -> None:
        inputs = {name: traffic.inputs.get(name) for name in ("reference", "predictions", "settings")}
        if self.reference is not None:
            inputs["reference"] = flow.data.locate("reference", self.reference)
        manifest = {"captured": Located(traffic.inputs.get("captured"))}
        job = own_job(
            _DriftJob, "drift", "drift", inputs=manifest, outputs=["drift"], volume_size=self.volume_size
        )
        read_as(job, "captured", S3DataType="ManifestFile")
        done = run_processing_job(flow, "Process drift", job, inputs, step="drift")
        judge = flow.invoke(
            "Judge Drift",
            Function("judge_drift", statements=to_read(flow, flow.defaults.output_path)),
            {
                "report": concat(done.output("drift"), "drift.json"),
                "live": traffic.name,
                "min_rows": self.min_rows,
            },
            {RUN_RESULT: RUN_RESULT.updated(drift=PAYLOAD.get("drift"), note=PAYLOAD.get("note"))},
        )
        judge.on_any_error(flow.fail(ERROR, "The check's report could not be read: ", FUNCTION_ERROR))

    def _retrain(self, flow: Builder, traffic: _Traffic) -> None:
        followed = self.followed
        machine = arn("states", f"stateMachine:{followed.name}")
        statements = [
            *followed.to_find_live_model(),
            followed.to_record_drift("dynamodb:PutItem", "dynamodb:DeleteItem"),
            Statement(["states:ListExecutions", "states:StartExecution"], [machine]),
            Statement(["states:DescribeExecution"], [arn("states", f"execution:{followed.name}:*")]),
            s3_access([], [followed.output_path])[1],
            *followed.listing,
        ]
        payload = {
            "followed": followed.to_dict(),
            "machine": machine,
            # As `execute()` names a run.
            "name": Expr(
                "<<prefix>> & $substring(<<run.id>>, 0, 10)", prefix=followed.naming.prefix, run=RUN
            ),
            "live": traffic.name,
            "now": _NOW,
            "pause": self.pause,
        }
        outcome = RUN_RESULT.updated(
            drift=_DRIFT.updated(retraining=PAYLOAD.get("execution")),
            note=concat(RUN_RESULT.note, " ", PAYLOAD.get("note")),
        )
        function = Function("start_retraining", timeout_seconds=900, statements=statements)
        start = flow.invoke("Start Retraining", function, payload, {RUN_RESULT: outcome})
        # The drift is still recorded and announced.
        cause = concat(RUN_RESULT.note, f" {followed.name} could not be started: ", FUNCTION_ERROR)
        start.on_any_error(flow.next({FAILURE: {"error": ERROR, "cause": cause}}))

    def _record(self, flow: Builder) -> None:
        """For `pipelines status`. The table is missing while the followed pipeline is not deployed."""
        check = {
            "pipeline": flow.naming.pipeline,
            "execution": Expr("$states.context.Execution.Id"),
            "checked": _NOW,
            "model_name": RUN_RESULT.model_name,
            "note": RUN_RESULT.note,
            **{key: _DRIFT.get(key) for key in ("drifted", "rows", "retraining")},
        }
        item = {
            "pk": {"S": DRIFT},
            "sk": {"S": flow.naming.pipeline},
            "format": {"N": str(FORMAT_VERSION)},
            "record": {"S": Expr("$string(<<c>>)", c=check)},
        }
        record = flow.call(
            "Record Check", "dynamodb:putItem", {"TableName": self.followed.table.name, "Item": item}, on=[]
        )
        record.statements = [self.followed.to_record_drift("dynamodb:PutItem")]
        record.on_any_error(flow.next())

    def _announce(self, flow: Builder) -> None:
        """A check that could not tell publishes nothing, so that an alarm stays as it is."""
        publish, verdict = flow.label(), flow.choice("Has the traffic drifted?")
        verdict.when(_HAS_DRIFTED, flow.next(), "yes")
        verdict.when(_DRIFT.get("drifted").equals(False), publish, "no")
        verdict.otherwise(flow.end())
        flow.notify("Notify Drift", f"drift in {self.followed.name}", RUN_RESULT.note)
        flow.place(publish)
        value = {
            "MetricName": DRIFT_METRIC,
            "Dimensions": [{"Name": "Pipeline", "Value": flow.naming.pipeline}],
            "Value": _DRIFT.get("drifted_columns"),
        }
        arguments = {"Namespace": METRIC_NAMESPACE, "MetricData": [value]}
        metric = flow.call("Publish Metric", "cloudwatch:putMetricData", arguments, on=[])
        own = {"StringEquals": {"cloudwatch:namespace": METRIC_NAMESPACE}}
        metric.statements = [Statement(["cloudwatch:PutMetricData"], ["*"], own)]
        metric.on_any_error(flow.fail(ERROR, RUN_RESULT.note, " The metric could not be published: ", CAUSE))
