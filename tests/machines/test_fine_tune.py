"""examples/fine_tune, on CPU. It downloads its model from huggingface.co."""

import json

import boto3
import pytest

from examples.fine_tune.pipeline import pipeline
from tests.containers import images
from tests.support.runs import describe_job

pytestmark = pytest.mark.slow


def test_a_transformer_is_repaired_from_a_bad_rate_and_serves(cloud, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(images.environment("huggingface")))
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
