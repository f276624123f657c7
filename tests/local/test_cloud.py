"""The local cloud keeps to this computer, is as strict as AWS, and outlasts its process."""

import json
import os
import resource
import subprocess
import sys
from urllib.parse import urlsplit

import boto3
import pytest
from botocore.exceptions import ClientError

from pipelines import Gate, RetrainingPipeline, Serving, TargetError, TrainingPipeline
from pipelines.local import LocalCloud
from tests.cli.commands import Project
from tests.support.runs import ask, job_of, run, toy_job


def test_it_listens_on_loopback_and_refuses_any_other_key(cloud):
    assert urlsplit(cloud.url).hostname == "127.0.0.1"
    stranger = boto3.client("sagemaker", aws_access_key_id="another", aws_secret_access_key="another")
    with pytest.raises(ClientError, match="UnrecognizedClientException"):
        stranger.list_training_jobs()


def test_clients_made_inside_stay_inside_whatever_the_user_has_set(tmp_path, monkeypatch):
    outside = boto3.client("stepfunctions", endpoint_url="http://127.0.0.1:9")
    monkeypatch.setenv("AWS_PROFILE", "production")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:9")
    before = dict(os.environ)
    with LocalCloud(tmp_path) as cloud:
        assert boto3.Session().client("s3").meta.endpoint_url == cloud.url
        with pytest.raises(TargetError, match=r"may not call elsewhere\.invalid"):
            boto3.client("s3", endpoint_url="http://elsewhere.invalid").list_buckets()
        with pytest.raises(TargetError, match="outside this LocalCloud"):
            TrainingPipeline(toy_job(), client=outside).create()
    assert dict(os.environ) == before


def test_sagemaker_refuses_what_aws_would_in_its_words(cloud):
    result, sagemaker = run(TrainingPipeline(toy_job())), boto3.client("sagemaker")
    model = {"ExecutionRoleArn": "arn:aws:iam::123456789012:role/a", "PrimaryContainer": {"Image": "a"}}
    for call, request, words in [
        (sagemaker.create_model, model | {"ModelName": "a_b"}, "satisfy regular expression pattern"),
        (sagemaker.create_model, model | {"ModelName": "a" * 64}, "length less than or equal to 63"),
        (sagemaker.create_model, model | {"ModelName": result.model_name}, "already existing model"),
        (sagemaker.describe_endpoint, {"EndpointName": "absent"}, "Could not find endpoint"),
        (sagemaker.describe_training_job, {"TrainingJobName": "absent"}, "Requested resource not found"),
        (sagemaker.stop_training_job, {"TrainingJobName": job_of(result)}, "is in status Completed"),
    ]:
        with pytest.raises(ClientError, match=f"ValidationException.*{words}"):
            call(**request)


@pytest.mark.slow
def test_a_folder_that_has_moved_still_serves_and_gates(tmp_path):
    gate = Gate("accuracy", beat_live="higher")
    pipeline = RetrainingPipeline(toy_job(), pipeline_name="toy", gate=gate, serving=Serving("ml.m5.large"))
    with LocalCloud(tmp_path / "here"):
        first = run(pipeline)
    (tmp_path / "here").rename(tmp_path / "there")
    with LocalCloud(tmp_path / "there"):
        assert ask("toy") == job_of(first)
        assert pipeline.workflow.list_executions()[0].wait() == first
        assert pipeline.execute(hyperparameters={"accuracy": 0.5}).wait().gate[0]["live"] == 0.95


def test_a_folder_of_a_newer_format_is_left_as_it_is(tmp_path):
    with LocalCloud(tmp_path):
        pass
    marker = tmp_path / "format.json"
    stored = json.loads(marker.read_text())
    assert stored["version"] == 1
    marker.write_text(text := json.dumps(stored | {"version": 2}))
    with pytest.raises(TargetError, match="format"), LocalCloud(tmp_path):
        pass
    assert marker.read_text() == text


@pytest.mark.slow
def test_a_run_that_fills_the_disk_spoils_no_finished_one(tmp_path):
    project = Project(tmp_path)
    finished = project.json("run", "pipeline.py", "--name", "whole")

    def limit_files():  # A run's history is longer than this, and its definition shorter.
        size = max(path.stat().st_size for path in project.root.glob("machines/*")) + 2000
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    command = [
        sys.executable,
        "-m",
        "pipelines",
        "run",
        "pipeline.py",
        "--name",
        "cut",
        "-p",
        "learning_rate=1e9",
        *("-p", f"note={'x' * 2400}"),
    ]
    done = subprocess.run(
        command, cwd=tmp_path, preexec_fn=limit_files, capture_output=True, text=True, timeout=120
    )

    assert "Traceback" not in done.stderr
    assert "disk" in done.stderr
    assert project.json("show", "whole") == finished
    assert project.json("show", "cut")["error"] == "Aborted"
    assert project("invoke", "toy", "1").stdout == f"ok {finished['attempts'][0]['job_name']}"


def test_the_sagemaker_sdk_gets_a_local_default_bucket(cloud, tmp_path):
    import sagemaker

    (tmp_path / "rows.csv").write_text("1,2")
    uri = sagemaker.Session().upload_data(str(tmp_path / "rows.csv"))
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    assert bucket == "sagemaker-us-east-1-123456789012"
    assert boto3.client("s3").get_object(Bucket=bucket, Key=key)["Body"].read() == b"1,2"


def test_no_sagemaker_call_is_left_for_moto_to_answer(cloud):
    runtime, features = boto3.client("sagemaker-runtime"), boto3.client("sagemaker-featurestore-runtime")
    metric = {"MetricName": "a", "Timestamp": 1, "Value": 1}
    for call in [
        lambda: runtime.invoke_endpoint_with_response_stream(EndpointName="absent", Body="1"),
        lambda: features.get_record(FeatureGroupName="a", RecordIdentifierValueAsString="1"),
        lambda: boto3.client("sagemaker-metrics").batch_put_metrics(
            TrialComponentName="a", MetricData=[metric]
        ),
    ]:
        with pytest.raises(ClientError, match="The local cloud does not support SageMaker's"):
            call()


def test_a_cloud_stays_open_from_start_to_stop_and_then_says_that_it_is_closed(tmp_path):
    pipeline, before = TrainingPipeline(toy_job(), pipeline_name="toy", deploy=False), dict(os.environ)
    cloud = LocalCloud(tmp_path).start()
    try:
        assert cloud.start() is cloud
        pipeline.create()
        (execution := pipeline.execute()).wait(timeout=120)
        own, target = boto3.client("s3"), pipeline.target()
    finally:
        cloud.stop()
    cloud.stop()
    assert dict(os.environ) == before
    late = target.client("sagemaker")
    assert late.meta.endpoint_url == own.meta.endpoint_url
    for call in (execution.logs, own.list_buckets, late.list_models):
        with pytest.raises(TargetError, match=r"is closed.*start\(\)"):
            call()
    try:
        cloud.start()
        assert "epoch 40" in pipeline.workflow.list_executions()[0].logs()
    finally:
        cloud.stop()
