"""The questions about what follows training, asked with the scripts and the images of examples/churn."""

import csv
import time

import boto3

from examples.churn import pipeline as churn
from examples.churn.prepare import clean
from pipelines import (
    Autoscaling,
    DataCapture,
    DriftPipeline,
    Gate,
    ScoringPipeline,
    Serving,
    TrainingPipeline,
)


def live_templates(name):
    """A model, its drift check and its scoring."""
    model = TrainingPipeline(
        churn.job,
        inputs={part: churn.prepare.output(part) for part in ("train", "validation")},
        pipeline_name=f"{name}-live",
        gate=Gate(churn.test.metric("auc"), minimum=0.8),
        serving=Serving("ml.m5.large", autoscaling=Autoscaling(1, 2), data_capture=DataCapture(100)),
    )
    return model, DriftPipeline(model), ScoringPipeline(model, churn.prepare.output("test"))


def evaluation(site):
    """Do a processing job, an evaluation on the XGBoost image and autoscaling work?"""
    result = site.live.execute().wait()
    yield f"Processing: {[(each['name'], each['outcome']) for each in result.steps]}"
    yield f"Evaluation: {result.gate[0]['detail']}"
    scaling = boto3.client("application-autoscaling").describe_scaling_policies(
        ServiceNamespace="sagemaker", ResourceId=f"endpoint/{result.endpoint_name}/variant/AllTraffic"
    )
    (policy,) = scaling["ScalingPolicies"]
    yield f"Autoscaling: {policy['PolicyType']}, with {len(policy.get('Alarms', ()))} alarms"


def drift(site):
    """Are requests captured, how late, and can a drift check read them?"""
    with (churn.WEEK_2 / "customers.csv").open(newline="") as file:
        rows = [clean(row, usual_bill=45)[1:] for row in csv.DictReader(file)][:600]
    body = "\n".join(",".join(map(str, row)) for row in rows)
    config = site.sagemaker.describe_endpoint(EndpointName=site.live.name)["EndpointConfigName"]
    capture = site.sagemaker.describe_endpoint_config(EndpointConfigName=config)["DataCaptureConfig"]
    bucket, _, prefix = capture["DestinationS3Uri"].removeprefix("s3://").partition("/")

    def is_captured():
        found = boto3.client("s3").list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", ())
        return any(each["Size"] > len(body) for each in found)

    sent = time.monotonic()
    boto3.client("sagemaker-runtime").invoke_endpoint(
        EndpointName=site.live.name, ContentType="text/csv", Body=body
    )
    site.until(is_captured, 900)
    yield f"Capture: in S3 after {time.monotonic() - sent:.0f} s"
    result = site.drift.execute().wait()
    if result.drift["drifted"] is None:
        raise AssertionError(f"The check gave no verdict: {result.note}")
    yield f"Drift: {result.note}"


def scoring(site):
    """Does a scoring write its scores, and mark them done?"""
    bucket, _, prefix = site.scoring.execute().wait().output.removeprefix("s3://").partition("/")
    found = boto3.client("s3").list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]
    yield f"Scoring: {sorted(each['Key'].removeprefix(prefix) for each in found)}"
