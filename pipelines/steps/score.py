"""Scores data with another pipeline's live model.

Find Live Model → Create Model → Process rows → Score → Delete Model → Process scores → Mark Done

The run makes a model of its own from the live one's definition, so pruning cannot take away what it uses.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pipelines.asl.expressions import Expr, Variable, concat
from pipelines.graph.calls import CAUSE, FUNCTION_ERROR, PAYLOAD
from pipelines.graph.s3_uris import below, bucket_and_key
from pipelines.graph.variables import RUN, RUN_RESULT, tags
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import pass_role, s3_access
from pipelines.specs.jobs.own_scripts import own_job, read_as
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.jobs.references import Located, Reference
from pipelines.specs.jobs.transform import transform_request
from pipelines.specs.release.followed import Followed
from pipelines.steps.process import run_processing_job
from pipelines.steps.sagemaker.access import to_read, to_write
from pipelines.steps.sagemaker.requests import container_statements
from pipelines.steps.sagemaker.transforms import run_transform, temporary_model
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel

ERROR = "ScoringFailed"
MARKER = "_SUCCESS"


class _ScoringJob(ProcessingJob):
    error = ERROR


class _LiveModel(Variable):
    name: Expr
    artifact: Expr
    request: Expr
    hardware: Expr


@dataclass
class Score(Stage):
    followed: Followed
    data: str
    output: str
    content_type: str
    accept: str
    table: Mapping[str, Any] | None
    """How to read the data as rows. None sends the model each file as it is."""
    keep_input: bool
    hardware: Mapping[str, Any]
    """What replaces the live model's own."""
    volume_size: int

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        flow.result_key("output", None)
        self._work = below(flow.variable("work", flow.defaults.output_path), RUN.stem)
        output = below(flow.variable("output", self.output), RUN.stem)
        live = self._find_live_model(flow)
        data = flow.data.locate("data", self.data)
        if self.table is None:
            self._predict(flow, live, data, output)
        else:
            self._score_rows(flow, live, data, output)
        self._mark_done(flow, output)
        flow.ending.news.append(concat(live.name, " has scored the data into ", output))
        return model

    def _find_live_model(self, flow: Builder) -> _LiveModel:
        live, followed = flow.variable("live", of=_LiveModel), self.followed
        statements = [
            *followed.to_find_live_model(),
            followed.to_describe("sagemaker:DescribeModel", "model"),
        ]
        if self.table is not None:
            statements += [
                *to_read(flow, followed.output_path),
                *to_write(flow.defaults.output_path, flow.defaults.kms_key),
            ]
        payload = {
            "followed": followed.to_dict(),
            "settings": self.table,
            "key": flow.variable("key", flow.defaults.kms_key),
            "hardware": dict(self.hardware),
            "settings_uri": concat(self._work, "settings.json"),
        }
        used = RUN_RESULT.updated(
            model_name=PAYLOAD.get("name"), model_data=PAYLOAD.get("artifact"), note=PAYLOAD.get("note")
        )
        function = Function("find_scoring_model", statements=statements)
        find = flow.invoke("Find Live Model", function, payload, {live: PAYLOAD, RUN_RESULT: used})
        find.on_any_error(flow.fail(ERROR, FUNCTION_ERROR))
        return live

    def _score_rows(self, flow: Builder, live: _LiveModel, data: Expr, output: Expr) -> None:
        """A transform job can skip no header and hold back no column, so a job before it and one after it do."""
        hint, predictions = flow.variable("hint", ""), concat(self._work, "predictions/")
        cut = self._sharing_job("scoring_rows", "rows", {"data": data}, outputs=["features", "rows", "plans"])
        inputs = {"settings": concat(self._work, "settings.json")}
        count = live.hardware.get("InstanceCount")
        rows = run_processing_job(
            flow, "Process rows", cut, inputs, step="rows", instances=count, message=hint
        )
        self._predict(flow, live, rows.output("features"), predictions, hint)
        arguments = ["--keep-input"] * self.keep_input
        join = self._sharing_job(
            "scoring_join", "scores", {"rows": rows.output("rows")}, outputs=["scores"], arguments=arguments
        )
        inputs = {"plans": rows.output("plans"), "predictions": predictions}
        run_processing_job(
            flow, "Process scores", join, inputs, step="scores", output_at=output, instances=count
        )

    def _sharing_job(
        self, script: str, name: str, shared: Mapping[str, Expr], **arguments: Any
    ) -> ProcessingJob:
        """Each of its instances gets some of the files in `shared`, and all of the other inputs."""
        inputs = {key: Located(uri) for key, uri in shared.items()}
        job = own_job(_ScoringJob, script, name, inputs=inputs, volume_size=self.volume_size, **arguments)
        for key in shared:
            read_as(job, key, S3DataDistributionType="ShardedByS3Key")
        return job

    def _predict(
        self, flow: Builder, live: _LiveModel, data: Expr, output: Expr, hint: Expr | str = ""
    ) -> None:
        name, role = concat(RUN.stem, "-model"), flow.variable("role", flow.defaults.role)
        reads = [self.followed.output_path, *([] if isinstance(self.data, Reference) else [self.data])]
        with temporary_model(
            flow,
            "Model",
            name,
            live.request.updated(ModelName=name, ExecutionRoleArn=role, Tags=tags()),
            error=ERROR,
            also=[pass_role(flow.defaults.role)],
            sagemaker_statements=container_statements(reads, [flow.defaults.output_path, self.output]),
        ):
            request = transform_request(name, data, output, live.hardware, self.content_type, self.accept)
            run_transform(
                flow, "Score", "Transform Job", concat(RUN.stem, "-score"), request, error=ERROR, advice=hint
            )

    def _mark_done(self, flow: Builder, output: Expr) -> None:
        bucket, folder = bucket_and_key(output)
        arguments = {"Bucket": bucket, "Key": concat(folder, MARKER), "Body": ""}
        on, done = s3_access([], [self.output])[0].resources, {RUN_RESULT: RUN_RESULT.updated(output=output)}
        mark = flow.call("Mark Done", "s3:putObject", arguments, on=on, assign=done)
        mark.on_any_error(flow.fail(ERROR, "The scores in ", output, " could not be marked done: ", CAUSE))
