"""A preprocessor in front, for training and for serving."""

import io
import json

import boto3
import numpy as np
import pytest
from sagemaker.estimator import Estimator

from examples.inference.pipeline import pipeline as churn
from pipelines import (
    MANAGED_ROLE,
    InferencePipeline,
    Serving,
    StepId,
    TrainingJob,
)
from pipelines.local import faults
from pipelines.rules import ExplodingLoss, Scale
from tests.support.runs import (
    SKLEARN,
    describe_job,
    job_of,
    names_of,
    outcomes,
    path_of,
    put,
    run,
    toy_estimator,
    toy_job,
)

# Only the hook that each framework must have.
HALVE = """
import numpy
def model_fn(folder): return type("Halve", (), {"predict": lambda _, rows: numpy.atleast_2d(rows) / 2})()
"""
MODELS = {
    "sklearn": """
import numpy
def model_fn(folder): return type("Sum", (), {"predict": lambda _, rows: rows.sum(axis=1)})()
""",
    "xgboost": """
def model_fn(folder): return type("Sum", (), {"predict": lambda _, rows, **__: rows.get_data().sum(axis=1).A1})()
""",
}


def script(folder, name, text):
    (path := folder / name).write_text(text)
    return path


@pytest.fixture
def inputs(tmp_path):
    for channel in ("train", "validation"):
        (tmp_path / channel).mkdir()
        (tmp_path / channel / "rows.csv").write_text("1\n")
    return {channel: tmp_path / channel for channel in ("train", "validation")}


def contents(uri):
    bucket, _, prefix = uri.removeprefix("s3://").partition("/")
    (found,) = (s3 := boto3.client("s3")).list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]
    return s3.get_object(Bucket=bucket, Key=found["Key"])["Body"].read()


def test_a_raw_row_in_gives_a_prediction_out(cloud):
    churn.create()
    result = (execution := churn.execute()).wait()

    reply = boto3.client("sagemaker-runtime").invoke_endpoint(
        EndpointName="churn", ContentType="text/csv", Accept="text/csv", Body="2,basic,6\n58,plus,0"
    )
    assert reply["Body"].read().split() == [b"1", b"0"]
    assert result.attempts[0]["metrics"]["accuracy"] > 0.9
    assert [state for state in path_of(execution) if state in {each.value for each in StepId}] == [
        "Train Preprocessor",
        "Create Preprocessor Model",
        "Transform Input",
        "Training",
        "Create Pipeline Model",
        "Configure Endpoint",
        "Deploy",
    ]


def test_every_channel_is_transformed_once_however_often_the_model_retrains(cloud, inputs):
    rules = [ExplodingLoss(Scale("learning_rate", 0.1))]
    result = run(InferencePipeline(toy_job(), toy_job(learning_rate=5), inputs, rules=rules, deploy=False))

    (fitted,) = names_of("TrainingJob", NameContains="preprocessor")
    assert outcomes(result) == ["ExplodingLoss", "Completed"]
    assert (len(names_of("TransformJob")), names_of("Model")) == (2, [])
    for channel in describe_job(job_of(result))["InputDataConfig"]:
        assert contents(channel["DataSource"]["S3DataSource"]["S3Uri"]).decode().strip() == f"ok {fitted}"


def test_the_original_names_stay(cloud, inputs):
    role = "arn:aws:iam::123456789012:role/machine"
    result = run(InferencePipeline(toy_job(), toy_job(), inputs, "bucket", role), job_name="try-1")
    assert (names_of("TrainingJob"), result.endpoint_name) == (
        ["preprocessor-try-1", "estimator-try-1"],
        "try-1",
    )


@pytest.mark.parametrize(
    ("flaw", "words"), [("crash", "the toy broke"), ("predict", "the shapes do not match")]
)
def test_a_broken_preprocessor_ends_the_run_with_its_error(cloud, inputs, flaw, words):
    result = run(InferencePipeline(toy_job(flaw=flaw), toy_job(), inputs))
    assert (result.error, result.attempts) == ("TrainingFailed", [])
    assert words in result.cause


@pytest.mark.slow
def test_from_job_serves_a_job_with_the_preprocessor_that_it_was_trained_behind(cloud, inputs):
    pipeline = InferencePipeline(
        toy_job(), toy_job(), inputs, pipeline_name="two", serving=Serving("ml.m5.large")
    )
    cloud.inject(faults.EndpointFails())
    failed, _ = run(pipeline), run(pipeline)
    result = pipeline.execute(from_job=job_of(failed)).wait()

    first = describe_job(names_of("TrainingJob")[0])["ModelArtifacts"]["S3ModelArtifacts"]
    containers = boto3.client("sagemaker").describe_model(ModelName=result.model_name)["Containers"]
    assert [each["ModelDataUrl"] for each in containers] == [first, failed.model_data]


@pytest.mark.slow
@pytest.mark.parametrize(("framework", "version"), [("sklearn", "1.2-1"), ("xgboost", "1.7-1")])
def test_two_containers_with_default_hooks_are_joined_by_csv(cloud, inputs, tmp_path, framework, version):
    first = TrainingJob.from_script(script(tmp_path, "halve.py", HALVE), **SKLEARN)
    model = script(tmp_path, "model.py", MODELS[framework])
    second = TrainingJob.from_script(model, framework=framework, version=version)
    result = run(InferencePipeline(first, second, {"train": inputs["train"]}))

    for body, expected in (("2,4\n6,8\n", [3, 7]), ("2,4", [3])):
        reply = boto3.client("sagemaker-runtime").invoke_endpoint(
            EndpointName=result.endpoint_name, ContentType="text/csv", Body=body
        )
        assert json.load(reply["Body"]) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("is_original_call", "options", "written"),
    [
        (True, {}, "application/json"),
        (False, {}, "application/x-npy"),
        pytest.param(True, {"accept": "application/x-npy"}, "application/x-npy", marks=pytest.mark.slow),
    ],
)
def test_a_call_of_the_original_template_trains_on_json(cloud, tmp_path, is_original_call, options, written):
    from sagemaker.sklearn import SKLearn

    np.save(data := tmp_path / "rows.npy", [[2, 4]])
    role = "arn:aws:iam::123456789012:role/any"
    halve = SKLearn(str(script(tmp_path, "halve.py", HALVE)), "1.2-1", role=role, instance_type="ml.m5.large")
    place = ("bucket", role) if is_original_call else ()
    result = run(
        InferencePipeline(halve, halve, {"train": data}, *place, content_type="application/x-npy", **options)
    )

    (channel,) = describe_job(job_of(result))["InputDataConfig"]
    output = contents(channel["DataSource"]["S3DataSource"]["S3Uri"])
    rows = json.loads(output) if written == "application/json" else np.load(io.BytesIO(output)).tolist()
    assert (channel["ContentType"], rows) == (written, [[1, 2]])


def test_an_inference_pipeline_takes_bare_estimators_and_a_string(cloud):
    put("s3://lake/raw/rows.csv", "1")
    pipeline = InferencePipeline(toy_estimator(debugger_hook_config=False), toy_estimator(), "s3://lake/raw/")
    assert run(pipeline).deployed
    generic = Estimator("123456789012.dkr.ecr.us-east-1.amazonaws.com/mine:1", MANAGED_ROLE, 1, "ml.m5.large")
    assert "Training" in InferencePipeline(toy_estimator(), generic, "s3://lake/raw/").to_asl()["States"]
