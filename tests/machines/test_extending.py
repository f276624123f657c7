"""A user's own stage, handler, rule, repair and template, from one file."""

import hashlib

import boto3
from pipelines.stages.calls import sdk_call
from pipelines.stages.deploy import DeployPerRun
from pipelines.stages.stage import Stage

from examples.extending.pipeline import pipeline
from pipelines import TrainingPipeline
from pipelines.asl.expressions import Expr, updated
from pipelines.asl.states import Pass
from tests.support.runs import ask, job_of, outcomes, path_of, run, toy_job


def test_the_example_repairs_with_its_own_rule_and_hashes_the_model(cloud):
    result = run(pipeline)
    assert (outcomes(result), result.deployed) == (["LossTooHigh", "Completed"], True)
    bucket, _, key = result.model_data.removeprefix("s3://").partition("/")
    assert (
        result.checksum
        == hashlib.file_digest(
            boto3.client("s3").get_object(Bucket=bucket, Key=key)["Body"], "sha256"
        ).hexdigest()
    )


class Audit(Stage):
    def build(self, context, then):
        context.declare({"audits": 0})
        note = Expr(
            '$states.result.TrainingJobStatus & " " & $input.job_name & " " & $settings.instance_type'
        )
        task = sdk_call(
            "Audit",
            "sagemaker:describeTrainingJob",
            {"TrainingJobName": Expr("$attempt.job_name")},
            on=context.scope("training-job"),
            assign={"release": updated("release", note=note), "audits": Expr("$audits + 1")},
        )
        task.on_any_error(context.ending.fail("AuditFailed", "It could not be read."))
        task.next(then)
        return task


class Announced(DeployPerRun):
    def build(self, context, then):
        (last := Pass("Announce")).next(then)
        return super().build(context, last)


def test_stages_written_with_build_still_run(cloud):
    class Old(TrainingPipeline):
        def stages(self, job):
            *first, _ = super().stages(job)
            return [*first, Audit(), Announced()]

    (old := Old(toy_job(), pipeline_name="old")).create()
    result = (execution := old.execute("mine")).wait()
    assert (result.note, ask(result.endpoint_name)) == ("Completed mine ml.m5.large", job_of(result))
    assert path_of(execution)[-4] == "Announce"
