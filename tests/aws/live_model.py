"""The questions about what follows training, asked with the scripts and the images of examples/churn."""

import csv
import time

import boto3

from examples.churn import pipeline as churn
from examples.churn.prepare import clean
from pipelines import (
    Async,
    Autoscaling,
    DataCapture,
    DriftPipeline,
    Gate,
    QualityPipeline,
    ScoringPipeline,
    Serving,
    SmokeTest,
    TrainingPipeline,
)
from pipelines.functions.lib.async_requests import RequestFailed, reply_to, send
from pipelines.functions.lib.s3 import write
from pipelines.specs.aws.placeholders import BUCKET, join

ROW = "3,1,80,6"


def live_templates(name):
    """A model, its checks of drift and quality, its scoring, and one like it that is served asynchronously."""
    model = TrainingPipeline(
        churn.job,
        inputs={part: churn.prepare.output(part) for part in ("train", "validation")},
        pipeline_name=f"{name}-live",
        gate=Gate(churn.test.metric("auc"), minimum=0.8),
        serving=Serving("ml.m5.large", autoscaling=Autoscaling(1, 2), data_capture=DataCapture(100)),
    )
    quality = QualityPipeline(model, _labels(name), label="churned", gate=Gate("auc", minimum=0.8), wait=0)
    serving = Serving(
        "ml.m5.large",
        smoke_test=SmokeTest(ROW, "text/csv"),
        asynchronous=Async(),
        autoscaling=Autoscaling(0, 1),
    )
    queued = TrainingPipeline(churn.job, inputs=model.inputs, pipeline_name=f"{name}-async", serving=serving)
    return model, DriftPipeline(model), quality, ScoringPipeline(model, churn.prepare.output("test")), queued


def _labels(name, bucket=BUCKET):
    return join("s3://", bucket, f"/{name}-live/labels/")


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
    """Are requests captured, how late, with their InferenceId, and can the checks read them?"""
    with (churn.WEEK_2 / "customers.csv").open(newline="") as file:
        rows = [clean(row, usual_bill=45) for row in csv.DictReader(file)][:600]
    body = "\n".join(",".join(map(str, row[1:])) for row in rows)
    config = site.sagemaker.describe_endpoint(EndpointName=site.live.name)["EndpointConfigName"]
    capture = site.sagemaker.describe_endpoint_config(EndpointConfigName=config)["DataCaptureConfig"]
    bucket, _, prefix = capture["DestinationS3Uri"].removeprefix("s3://").partition("/")

    def is_captured():
        found = boto3.client("s3").list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", ())
        return any(each["Size"] > len(body) for each in found)

    sent = time.monotonic()
    boto3.client("sagemaker-runtime").invoke_endpoint(
        EndpointName=site.live.name, ContentType="text/csv", Body=body, InferenceId="week-2"
    )
    site.until(is_captured, 900)
    yield f"Capture: in S3 after {time.monotonic() - sent:.0f} s"
    result = site.drift.execute().wait()
    if result.drift["drifted"] is None:
        raise AssertionError(f"The check gave no verdict: {result.note}")
    yield f"Drift: {result.note}"
    labels = "inference_id,row,churned\n" + "".join(f"week-2,{n},{row[0]}\n" for n, row in enumerate(rows))
    write(f"{_labels(site.pipeline.name, bucket)}week-2.csv", labels.encode())
    result = site.quality.execute().wait()
    if result.quality["rows"] != len(rows):
        raise AssertionError(f"The labels were not joined: {result.note}")
    yield f"Quality: {result.note}"


def asynchronous(site):
    """Does an asynchronous endpoint report a failure, take an update, scale to zero, and wake for one request?"""
    first, name = site.queued.execute().wait(), site.queued.name

    def ask(body):
        output = site.sagemaker.describe_endpoint(EndpointName=name)["AsyncInferenceConfig"]["OutputConfig"]
        write(uri := f"{output['S3OutputPath']}requests/{len(body)}", body.encode())
        places = send(boto3.client("sagemaker-runtime"), name, uri, "text/csv", None)
        try:
            return site.until(lambda: reply_to(boto3.client("s3"), places)).decode()
        except RequestFailed as error:
            return f"failed: {error!s:.200}"

    def has_no_instance():
        (variant,) = site.sagemaker.describe_endpoint(EndpointName=name)["ProductionVariants"]
        return variant["CurrentInstanceCount"] == 0

    yield f"A bad request: {ask('no,numbers')}"
    yield f"An asynchronous update: deployed {site.queued.execute().wait().deployed}"
    began = time.monotonic()
    site.until(has_no_instance, 3600)
    yield f"No instance after {(idle := time.monotonic()) - began:.0f} s"
    yield f"One request woke it: {ask(ROW)}, after {time.monotonic() - idle:.0f} s"
    yield f"An asynchronous rollback: back on the first model {site.queued.rollback().model_name == first.model_name}"


def scoring(site):
    """Does a scoring write its scores, and mark them done?"""
    bucket, _, prefix = site.scoring.execute().wait().output.removeprefix("s3://").partition("/")
    found = boto3.client("s3").list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]
    yield f"Scoring: {sorted(each['Key'].removeprefix(prefix) for each in found)}"
