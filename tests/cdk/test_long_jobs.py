import pytest
from aws_cdk import aws_s3 as s3

from pipelines import MLflow, RetrainingPipeline
from pipelines.cdk import Pipeline
from tests.cdk.synth import SAGEMAKER, Synthesized, new_stack
from tests.support.runs import toy_job

APP = f"{SAGEMAKER}:mlflow-app/team"


@pytest.mark.slow
def test_the_functions_reach_only_their_own_checkpoints_and_the_named_server():
    template = RetrainingPipeline(
        toy_job(job={"checkpoints": True}), pipeline_name="long", tracking=MLflow(APP)
    )
    bucket = s3.Bucket(stack := new_stack(), "Shared", bucket_name="shared")
    Pipeline(stack, "Long", template=template, bucket=bucket)
    built, job = (
        Synthesized(stack),
        f"arn:aws:s3:::shared/long/models/{template.naming().execution_name(None)}-1",
    )
    for role in ("Long/Track/Role", "Long/TrainingRole"):
        assert built.allows(role, "sagemaker:CallMlflowAppApi", APP)
        assert not built.allows(role, "sagemaker:CallMlflowAppApi", f"{APP}2")
    assert built.allows("Long/Checkpoints/Role", "s3:DeleteObject", f"{job}/secured/1/last.ckpt")
    assert not built.allows("Long/Checkpoints/Role", "s3:PutObject", f"{job}/output/model.tar.gz")
