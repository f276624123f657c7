"""`from_model` releases an approved version through the pipeline's own checks, with no training."""

import json

import boto3
import pytest

from pipelines import (
    Evaluation,
    Gate,
    InferencePipeline,
    InvalidTemplate,
    Serving,
    SmokeTest,
    TrainingPipeline,
)
from tests.support.runs import linear_job, names_of, put, run


def registered(*weights, name="dev", **options):
    dev = TrainingPipeline(
        linear_job(), pipeline_name=name, s3_bucket=name, register=True, deploy=False, **options
    )
    return [run(dev, hyperparameters={"weight": weight}) for weight in weights]


def prod(**options):
    options = {"serving": Serving("ml.m5.large"), "accept_from": "dev"} | options
    return TrainingPipeline(linear_job(), pipeline_name="prod", **options)


def predict(value):
    reply = boto3.client("sagemaker-runtime").invoke_endpoint(
        EndpointName="prod", ContentType="text/csv", Body=value
    )
    return reply["Body"].read().decode().strip()


@pytest.mark.slow
def test_an_approved_version_is_served_from_a_copy_and_others_are_refused(cloud):
    good, rejected = registered(3, 4, share_with="222222222222")
    (other,) = registered(5, name="dev-2")
    sagemaker, pipeline = boto3.client("sagemaker"), prod()
    sagemaker.update_model_package(ModelPackageArn=rejected.model_package, ModelApprovalStatus="Rejected")
    for version, words in (
        (rejected.model_package, "is Rejected"),
        (other.model_package, "a group in accept_from: dev."),
        (good.model_package.replace("123456789012", "222222222222"), "a group in accept_from"),
        (f"{good.model_package}9", "does not exist"),
    ):
        result = run(pipeline, from_model=version)
        assert (result.error, words in result.cause) == ("InvalidInput", True), result.cause
    assert (
        "trains nothing" in run(pipeline, from_model=good.model_package, hyperparameters={"weight": 1}).cause
    )

    result = run(pipeline, from_model=good.model_package)
    assert (result.attempts, result.lineage["from_model"], predict("2")) == ([], good.model_package, "6")
    assert result.model_data.startswith("s3://pipelines-local/prod/")
    assert result.lineage["code"] == good.lineage["code"] is not None
    assert len(names_of("TrainingJob")) == 3
    policy = json.loads(
        sagemaker.get_model_package_group_policy(ModelPackageGroupName="dev")["ResourcePolicy"]
    )
    assert policy["Statement"][0]["Principal"] == {"AWS": ["arn:aws:iam::222222222222:root"]}


@pytest.mark.slow
def test_a_version_faces_the_gates_the_smoke_test_and_the_live_model(cloud):
    low, good, worse, broken = (each.model_package for each in registered(1, 3, 2, 9))
    serving = Serving("ml.m5.large", smoke_test=SmokeTest("1", "text/csv", "^[1-5]"))
    pipeline = prod(serving=serving, gate=Gate("accuracy", minimum=0.2, beat_live="higher"))
    results = [run(pipeline, from_model=each) for each in (low, good, worse, broken)]
    assert [(each.error, each.deployed) for each in results] == [
        ("GateFailed", False),
        (None, True),
        (None, False),
        ("SmokeTestFailed", False),
    ]
    assert predict("1") == "3"
    assert run(pipeline, hyperparameters={"weight": 4}).deployed
    assert pipeline.rollback().model_name == results[1].model_name


@pytest.mark.slow
def test_a_version_is_evaluated_on_the_pipelines_own_rows(cloud):
    put("s3://lake/test/rows.csv", "y,x\n" + "".join(f"{3 * n},{n}\n" for n in range(40)))
    pipeline = prod(gate=Gate(Evaluation("s3://lake/test/", label="y").metric("mae"), maximum=1))
    bad, good = registered(9, 3)
    assert run(pipeline, from_model=bad.model_package).error == "GateFailed"
    assert run(pipeline, from_model=good.model_package).deployed


def test_a_recorded_percentage_does_not_pass_a_floor_that_is_a_fraction(cloud):
    (dev,) = registered(100)
    result = run(prod(gate=Gate("accuracy", minimum=0.9)), from_model=dev.model_package)
    assert (result.error, "accuracy of 10 looks like a percentage" in result.cause) == ("GateFailed", True)


def test_a_pipeline_that_accepts_nothing_has_no_such_input(cloud):
    result = run(
        prod(accept_from=()), from_model="arn:aws:sagemaker:us-east-1:123456789012:model-package/dev/1"
    )
    assert (result.error, 'unknown key "from_model"' in result.cause) == ("InvalidInput", True)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (
            lambda: prod(accept_from="arn:aws:sagemaker:us-east-1:123456789012:model-package/dev/1"),
            "or its ARN",
        ),
        (lambda: prod(share_with="222222222222"), "register=True"),
        (lambda: prod(share_with="prod", register=True), "12 digits"),
        (lambda: InferencePipeline(linear_job(), linear_job(), "s3://b/", accept_from="dev"), "preprocessor"),
    ],
)
def test_what_cannot_work_is_refused_when_built(build, words):
    with pytest.raises(InvalidTemplate, match=words):
        build()
