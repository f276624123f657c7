"""Short ways to build a job, run a pipeline and look at what happened."""

import time
from pathlib import Path
from weakref import WeakKeyDictionary

import boto3
from botocore import xform_name

from pipelines import MANAGED_ROLE, ProcessingJob, RetrainingPipeline, TrainingJob
from pipelines.functions.lib.async_requests import reply_to
from pipelines.functions.lib.run_history import label_of
from pipelines.targets.target import Cloud

TOY = Path(__file__).with_name("toy.py")
SKLEARN = {"framework": "sklearn", "version": "1.9-0"}
_CLIENTS = WeakKeyDictionary()


def client(service):
    """One for each cloud, because making one for SageMaker takes as long as ten calls."""
    clients = _CLIENTS.setdefault(boto3.DEFAULT_SESSION, {}) if Cloud.open_one() else {}
    return clients.get(service) or clients.setdefault(service, boto3.client(service))


def toy_job(*, job=None, **hyperparameters):
    """`job` holds further arguments of `from_script`."""
    return TrainingJob.from_script(
        TOY,
        hyperparameters={"learning_rate": 0.1} | hyperparameters,
        metrics={"accuracy": r"accuracy=(\S+)"},
        **SKLEARN | (job or {}),
    )


def toy_estimator(script=TOY, **arguments):
    from sagemaker.sklearn import SKLearn

    defaults = {"role": MANAGED_ROLE, "framework_version": "1.2-1", "instance_type": "ml.m5.large"}
    return SKLearn(str(script), **defaults | arguments)


def retraining(job=None, **options):
    """It only trains, unless it is told otherwise."""
    return RetrainingPipeline(job or toy_job(), **{"pipeline_name": "toy", "deploy": False} | options)


def run(pipeline, **arguments):
    # The clean-up after an earlier run must not meet the role of a changed pipeline.
    if (cloud := Cloud.open_one()) and not cloud.host:
        cloud.settle()
    pipeline.create()
    return pipeline.execute(**arguments).wait(timeout=120, check=False)


def outcomes(result):
    return [attempt["outcome"] for attempt in result.attempts]


def job_of(result):
    return result.attempts[-1]["job_name"]


def describe_job(name):
    return client("sagemaker").describe_training_job(TrainingJobName=name)


def names_of(kind, **filters):
    """`kind` is the API's word, such as TrainingJob or EndpointConfig."""
    paginator = client("sagemaker").get_paginator(f"list_{xform_name(kind)}s")
    pages = paginator.paginate(SortOrder="Ascending", **filters)
    return list(pages.search(f"*[].{kind}Name"))


def ask(endpoint):
    """The name of the job whose toy model is serving."""
    return ask_with(client("sagemaker-runtime"), endpoint)


def ask_with(runtime, endpoint):
    request = {"EndpointName": endpoint, "ContentType": "text/csv", "Body": "1"}
    try:
        reply = runtime.invoke_endpoint(**request)["Body"].read()
    except runtime.exceptions.ValidationError as error:
        if "inference type" not in str(error):
            raise
        sent = runtime.invoke_endpoint_async(**request)
        places, s3 = {key: sent[key] for key in ("OutputLocation", "FailureLocation")}, client("s3")
        reply = eventually(lambda: reply_to(s3, places))
    return reply.decode().removeprefix("ok ")


def history(execution):
    pages = execution.client.get_paginator("get_execution_history").paginate(
        executionArn=execution.execution_arn, PaginationConfig={"PageSize": 1000}
    )
    return list(pages.search("events[]"))


def path_of(execution):
    entered = (event.get("stateEnteredEventDetails") for event in history(execution))
    return [details["name"] for details in entered if details]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def split_job(name, inputs, outputs=("train",), arguments=(), **more):
    """See split.py."""
    script = TOY.with_name("split.py")
    return ProcessingJob.from_script(
        script, name=name, inputs=inputs, outputs=outputs, arguments=arguments, **SKLEARN | more
    )


def put(uri, text):
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    (s3 := client("s3")).create_bucket(Bucket=bucket)
    s3.put_object(Bucket=bucket, Key=key, Body=text.encode())


def read(uri):
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return client("s3").get_object(Bucket=bucket, Key=key)["Body"].read().decode()


def linear_job(**arguments):
    metrics = {"accuracy": r"accuracy=(\S+)"}
    return TrainingJob.from_script(
        TOY.with_name("linear.py"), hyperparameters={"weight": 1}, metrics=metrics, **SKLEARN | arguments
    )


def files_in(uri):
    """The text of each object below an S3 prefix, by the rest of its key."""
    s3, (bucket, _, prefix) = client("s3"), uri.removeprefix("s3://").partition("/")
    keys = [each["Key"] for each in s3.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", ())]
    return {
        key.removeprefix(prefix): s3.get_object(Bucket=bucket, Key=key)["Body"].read().decode()
        for key in keys
    }


def steps_of(result, field="outcome"):
    """By the step's name, with its item if it has one."""
    return {label_of(each): each.get(field) for each in result.steps}
