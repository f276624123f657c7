"""What the checks of another pipeline's live model share: for drift, and for quality.

Find → Process → Judge → Start Retraining → Record Check → Notify → Publish Metric
  └─ nothing to check ─────────────────────↗
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pipelines.asl.expressions import Expr, Variable, concat
from pipelines.constants import METRIC_NAMESPACE
from pipelines.functions.lib.lineage import DRIFT
from pipelines.graph.calls import CAUSE, FUNCTION_ERROR, PAYLOAD
from pipelines.graph.reuse import listing
from pipelines.graph.s3_uris import below
from pipelines.graph.variables import EXECUTION_ARN, FAILURE, NOW, RUN, RUN_RESULT
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, executions_arn, machine_arn, s3_access
from pipelines.specs.release.followed import Followed
from pipelines.steps.followed_table import put_record
from pipelines.steps.sagemaker.access import to_read, to_write
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel


class Found(Variable):
    name: Expr
    """Of the live model."""
    note: Expr
    """Why there is nothing to check, or null."""
    inputs: Expr


@dataclass
class Check(Stage):
    followed: Followed
    window: int
    min_rows: int
    pause: int | None
    """Between two retrainings. None starts none."""
    volume_size: int
    notifies = True

    kind: ClassVar[str]
    """Its key in the result, and in the followed pipeline's table."""
    verdict: ClassVar[str]
    """The key below that which is true, false, or null if the check could not tell."""
    unknown: ClassVar[Mapping[str, object]]
    """The other keys, where there was nothing to check."""
    error: ClassVar[str]
    questions: ClassVar[tuple[str, str]]
    """The states that ask whether there is anything to check, and for the verdict."""
    headline: ClassVar[str]

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        flow.result_key(self.kind, None)
        flow.ending.notifies_success = False
        # For a job whose start lost its reply, which Step Functions cannot stop.
        flow.clean_up.is_needed = True
        self._outcome = RUN_RESULT.get(self.kind)
        found, record = self._find(flow), flow.label()
        has_rows = flow.choice(self.questions[0])
        has_rows.when(found.note.equals(None), flow.next(), "yes")
        has_rows.otherwise(record)
        self._judge(flow, found)
        if self.pause is not None:
            is_due = flow.choice("Is there a reason to retrain?")
            is_due.when(self._outcome.get(self.verdict).equals(True), flow.next(), "yes")
            is_due.otherwise(record)
            self._retrain(flow, found)
        flow.place(record)
        self._record(flow)
        self._announce(flow)
        return model

    def _find(self, flow: Builder) -> Found:
        raise NotImplementedError

    def _judge(self, flow: Builder, found: Found) -> None:
        raise NotImplementedError

    def _metric_data(self, pipeline: Mapping[str, str]) -> Any:
        """For PutMetricData. `pipeline` is the dimension that names this one."""
        raise NotImplementedError

    def _ask_finder(
        self,
        flow: Builder,
        noun: str,
        payload: Mapping[str, Any],
        statements: Sequence[Statement],
        reads: Sequence[str],
    ) -> Found:
        """Calls the function that writes the job's manifest and settings. `reads` is what they name."""
        found, followed = flow.variable(noun, of=Found), self.followed
        statements = [
            *statements,
            *followed.to_find_live_model(),
            *to_read(flow, followed.output_path),
            *to_write(flow.defaults.output_path, flow.defaults.kms_key),
        ]
        if followed.capture:
            statements += [
                followed.to_describe("sagemaker:DescribeEndpointConfig", "endpoint-config"),
                *listing([followed.capture]),
            ]
        payload = {
            "followed": followed.to_dict(),
            "now": NOW,
            "window": self.window,
            "key": flow.variable("key", flow.defaults.kms_key),
            "folder": below(flow.variable("work", flow.defaults.output_path), RUN.stem),
            **payload,
        }
        outcome = {self.verdict: None, "rows": 0, **self.unknown, "report": None, "retraining": None}
        result = RUN_RESULT.updated(
            model_name=PAYLOAD.get("name"), note=PAYLOAD.get("note"), **{self.kind: outcome}
        )
        find = flow.invoke(
            f"Find {noun.title()}",
            Function(f"find_{noun}", timeout_seconds=300, statements=statements),
            payload,
            {found: PAYLOAD, RUN_RESULT: result},
            sagemaker_statements=s3_access(["s3:GetObject"], [*filter(None, [followed.capture]), *reads]),
        )
        find.on_any_error(flow.fail(self.error, FUNCTION_ERROR))
        return found

    def _ask_judge(
        self, flow: Builder, found: Found, payload: Mapping[str, Any], statements: Sequence[Statement] = ()
    ) -> None:
        judged = RUN_RESULT.updated(note=PAYLOAD.get("note"), **{self.kind: PAYLOAD.get(self.kind)})
        judge = flow.invoke(
            f"Judge {self.kind.title()}",
            Function(
                f"judge_{self.kind}", statements=[*to_read(flow, flow.defaults.output_path), *statements]
            ),
            {"live": found.name, "min_rows": self.min_rows, **payload},
            {RUN_RESULT: judged},
        )
        judge.on_any_error(flow.fail(self.error, "The check's report could not be read: ", FUNCTION_ERROR))

    def _retrain(self, flow: Builder, found: Found) -> None:
        followed = self.followed
        machine = machine_arn(followed.name)
        statements = [
            *followed.to_find_live_model(),
            followed.to_use_items(DRIFT, "dynamodb:PutItem", "dynamodb:DeleteItem"),
            Statement(["states:ListExecutions", "states:StartExecution"], [machine]),
            Statement(["states:DescribeExecution"], [executions_arn(followed.name)]),
            *listing([followed.output_path]),
            *followed.listing,
        ]
        payload = {
            "followed": followed.to_dict(),
            "machine": machine,
            # As `execute()` names a run.
            "name": Expr(
                "<<prefix>> & $substring(<<run.id>>, 0, 10)", prefix=followed.naming.prefix, run=RUN
            ),
            "live": found.name,
            "now": NOW,
            "pause": self.pause,
        }
        outcome = RUN_RESULT.updated(
            note=concat(RUN_RESULT.note, " ", PAYLOAD.get("note")),
            **{self.kind: self._outcome.updated(retraining=PAYLOAD.get("execution"))},
        )
        function = Function("start_retraining", timeout_seconds=900, statements=statements)
        start = flow.invoke("Start Retraining", function, payload, {RUN_RESULT: outcome})
        # The verdict is still recorded and announced.
        cause = concat(RUN_RESULT.note, f" {followed.name} could not be started: ", FUNCTION_ERROR)
        start.on_any_error(flow.next({FAILURE: {"error": self.error, "cause": cause}}))

    def _record(self, flow: Builder) -> None:
        """For `pipelines status`."""
        check = {
            "pipeline": flow.naming.pipeline,
            "execution": EXECUTION_ARN,
            "checked": NOW,
            "model_name": RUN_RESULT.model_name,
            "note": RUN_RESULT.note,
            **{key: self._outcome.get(key) for key in (self.verdict, "rows", "retraining")},
        }
        put_record(flow, "Record Check", self.followed, self.kind, flow.naming.pipeline, check)

    def _announce(self, flow: Builder) -> None:
        """A check that could not tell publishes nothing, so that an alarm stays as it is."""
        publish, verdict = flow.label(), flow.choice(self.questions[1])
        verdict.when(self._outcome.get(self.verdict).equals(True), flow.next(), "yes")
        verdict.when(self._outcome.get(self.verdict).equals(False), publish, "no")
        verdict.otherwise(flow.end())
        flow.notify(
            f"Notify {self.kind.title()}", f"{self.headline} in {self.followed.name}", RUN_RESULT.note
        )
        flow.place(publish)
        data = self._metric_data({"Name": "Pipeline", "Value": flow.naming.pipeline})
        arguments = {"Namespace": METRIC_NAMESPACE, "MetricData": data}
        metric = flow.call("Publish Metric", "cloudwatch:putMetricData", arguments, on=[])
        own = {"StringEquals": {"cloudwatch:namespace": METRIC_NAMESPACE}}
        metric.statements = [Statement(["cloudwatch:PutMetricData"], ["*"], own)]
        metric.on_any_error(
            flow.fail(self.error, RUN_RESULT.note, " The metric could not be published: ", CAUSE)
        )
