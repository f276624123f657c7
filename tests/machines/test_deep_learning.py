"""Warm pools and torchrun, and examples/fine_tune on CPU, which downloads its model from huggingface.co."""

import json

import boto3
import pytest

from examples.fine_tune.pipeline import pipeline
from pipelines import RetrainingPipeline, TrainingPipeline
from tests.containers import images
from tests.support.runs import describe_job, eventually, job_of, names_of, run, toy_job


@pytest.mark.slow
@pytest.mark.parametrize("aborted", [False, True])
def test_a_retrain_reuses_the_warm_pool_and_the_runs_end_releases_it(cloud, aborted):
    warm = RetrainingPipeline(toy_job(job={"keep_alive": 3600}), pipeline_name="warm", deploy=False)
    warm.create()
    execution = warm.execute(hyperparameters={"learning_rate": 2, "linger": 100, "sleep": 100 * aborted})
    if aborted:
        eventually(lambda: len(names_of("TrainingJob")) == 2)
        boto3.client("stepfunctions").stop_execution(executionArn=execution.execution_arn)
    first, second = (each["job_name"] for each in execution.wait(check=False).attempts)
    cloud.settle()
    assert describe_job(first)["WarmPoolStatus"] == {"Status": "Reused", "ReusedByJob": second}
    assert describe_job(second)["ResourceConfig"]["KeepAlivePeriodInSeconds"] == 0


def test_torchrun_is_told_of_the_instance_type_that_a_run_chose(cloud):
    gpus = {"framework": "pytorch", "version": "2.3.0", "instance_type": "ml.p4d.24xlarge"}
    job = toy_job(job=gpus | {"distribution": "torchrun"})
    result = run(TrainingPipeline(job, deploy=False), instance_type="ml.g5.xlarge")
    assert describe_job(job_of(result))["HyperParameters"]["sagemaker_instance_type"] == '"ml.g5.xlarge"'


@pytest.mark.slow
def test_a_transformer_is_repaired_from_a_bad_rate_and_serves_with_its_images_versions(cloud, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(images.environment("huggingface-5.3.0")))
    images.add_huggingface(cloud, "local/huggingface-inference:5.5.3-cpu")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    pipeline.create()
    result = pipeline.execute().wait(timeout=900)

    first, *_, last = result.attempts
    assert (first["outcome"] != "Completed", last["metrics"]["accuracy"] >= 0.85) == (True, True)
    reply = boto3.client("sagemaker-runtime").invoke_endpoint(
        EndpointName=result.endpoint_name,
        ContentType="application/json",
        Body=json.dumps({"inputs": ["The van has not brought my order.", "Why did I pay this much?"]}),
    )
    assert [each["label"] for each in json.load(reply["Body"])] == ["delivery", "billing"]

    cloud.settle()
    jobs = [describe_job(each["job_name"]) for each in result.attempts]
    assert [each["WarmPoolStatus"]["Status"] for each in jobs[:-1]] == ["Reused"] * (len(jobs) - 1)
    assert jobs[-1]["WarmPoolStatus"]["Status"] == "Terminated"
