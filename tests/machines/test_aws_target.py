"""`create()` and `execute()` as on AWS, with a local cloud on loopback in the place of the account."""

import shutil

import boto3
import pytest

from pipelines import RetrainingPipeline, Schedule, TargetError, TrainingPipeline
from pipelines.local.aws.iam import matches
from pipelines.targets import cdk_command
from pipelines.targets.aws import AwsTarget
from pipelines.targets.target import Cloud
from tests.support.runs import ask, job_of, run, toy_job

MACHINE, TRAINER = (f"arn:aws:iam::123456789012:role/{name}" for name in ("machine", "trainer"))


@pytest.fixture(autouse=True)
def account(cloud, monkeypatch):
    Cloud._open = None
    monkeypatch.setattr(AwsTarget, "poll_seconds", 0.1)
    boto3.client("s3").create_bucket(Bucket="bucket")


def bringing(template=TrainingPipeline, **changes):
    arguments = {"estimator": toy_job(job={"role": TRAINER}), "role": MACHINE, "s3_bucket": "bucket"}
    return template(pipeline_name="mine", **arguments | changes)


def test_with_roles_and_a_bucket_nothing_else_is_needed_and_the_policy_covers_the_run(tmp_path, calls):
    (data := tmp_path / "rows.csv").write_text("1")
    pipeline = bringing(inputs={"train": data})
    calls.watch(pipeline, pipeline.iam_policy(region="us-east-1"))
    for name in ("first", None):
        assert job_of(result := run(pipeline, job_name=name)) == ask(result.endpoint_name)

    assert {"sagemaker:CreateEndpoint", "iam:PassRole"} <= {need.action for need in calls.needs}
    keys = [each["Key"] for each in boto3.client("s3").list_objects_v2(Bucket="bucket")["Contents"]]
    statements = pipeline.sagemaker_policy()["Statement"]
    readable = [arn for each in statements if "s3:GetObject" in each["Action"] for arn in each["Resource"]]
    assert {key.split("/")[1] for key in keys} == {"code", "data", "models"}
    assert all(any(matches(arn, f"arn:aws:s3:::bucket/{key}") for arn in readable) for key in keys)


@pytest.mark.parametrize(
    "changes",
    [
        {"role": None},
        {"s3_bucket": None},
        {"estimator": toy_job()},
        {"estimator": toy_job(job={"role": TRAINER, "keep_alive": 60})},
        {"notify": True},
        {"deploy": False, "triggers": Schedule("rate(1 day)")},
        {"template": RetrainingPipeline},
    ],
)
def test_what_needs_a_stack_says_what_to_install_before_anything_is_made(changes, monkeypatch):
    pipeline = bringing(**changes)
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    monkeypatch.setattr(cdk_command, "find_spec", lambda _: None)
    with pytest.raises(TargetError, match=r"Install Node\.js .* pip install \"aws-cdk-lib"):
        pipeline.create()
    assert "Contents" not in boto3.client("s3").list_objects_v2(Bucket="bucket")


@pytest.mark.filterwarnings("ignore:The template of")
def test_a_runs_local_data_goes_to_the_bucket_of_the_stack(tmp_path):
    (data := tmp_path / "rows.csv").write_text("1")
    arn = bringing(inputs={"train": data}, deploy=False).create()
    boto3.client("stepfunctions").tag_resource(
        resourceArn=arn, tags=[{"key": "pipelines:bucket", "value": "bucket"}]
    )
    data.write_text("2")
    execution = TrainingPipeline(toy_job(), pipeline_name="mine").execute(inputs={"train": data})
    assert execution.get_input()["inputs"]["train"].startswith("s3://bucket/mine/data/")
    assert execution.wait().status == "SUCCEEDED"


def test_a_stacks_machine_is_neither_overwritten_nor_deleted():
    arn = (pipeline := bringing()).create()
    result = pipeline.execute().wait()
    stack = {"key": "aws:cloudformation:stack-name", "value": "Models"}
    boto3.client("stepfunctions").tag_resource(resourceArn=arn, tags=[stack])
    for template in (pipeline, bringing(RetrainingPipeline)):
        with pytest.raises(TargetError, match="CloudFormation stack Models"):
            template.create()
    with pytest.warns(UserWarning, match="cdk destroy"):
        assert pipeline.delete(endpoints=True) == [result.endpoint_name]
