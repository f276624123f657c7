"""Six shapes that pipelines in AWS's own examples have. Each runs locally, and synthesizes."""

import json
from pathlib import Path

import boto3
import pandas as pd
import pytest

from pipelines import (
    Best,
    Call,
    Evaluation,
    Fail,
    ForEach,
    GraphPipeline,
    If,
    Parameter,
    Release,
    Serving,
    Train,
    Transform,
    Tuning,
    step,
)
from pipelines.cdk import Pipeline
from pipelines.stages import arn
from tests.cdk.synth import Synthesized, new_stack
from tests.support.runs import ask, files_in, linear_job, names_of, put, run, split_job, steps_of, toy_job

pytestmark = pytest.mark.slow

RAW, SERVING = "s3://lake/raw/", Serving("ml.m5.large")


@pytest.fixture(autouse=True)
def _data(cloud):
    put(f"{RAW}rows.csv", "region,x,y\n" + "".join(f"{'eu' if n % 2 else 'us'},{n},{n}\n" for n in range(20)))


def synthesized(*goals):
    pipeline = GraphPipeline(*goals, pipeline_name="p")
    Pipeline(stack := new_stack(), "Digits", template=pipeline)
    assert {each.name for each in pipeline.steps if each.name[0] != "("} <= {
        each.partition('"')[0] for each in json.dumps(Synthesized(stack).definition()).split('"Step: ')
    }
    return pipeline


def statuses():
    versions = boto3.client("sagemaker").list_model_packages(ModelPackageGroupName="p")
    return [each["ModelApprovalStatus"] for each in versions["ModelPackageSummaryList"]]


@step
def load(raw: Path) -> pd.DataFrame:
    return pd.read_csv(raw / "rows.csv")


@step
def clean(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows.x > 0]


@step(outputs=["train", "test"])
def split(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {"train": rows[::2], "test": rows[1::2]}


@step
def evaluate(model: Path, test: pd.DataFrame) -> dict[str, float]:
    weight = json.loads((model / "weight.json").read_text())
    return {"accuracy": (weight * test.x == test.y).mean()}


def test_four_functions_then_a_condition_then_a_registration_for_later(cloud):
    rows = split(clean(load(RAW)))
    model = Train(linear_job(), {"train": rows.output("train")}, name="model")
    is_good = evaluate(model, rows.output("test"))["accuracy"] > 0.9
    pipeline = synthesized(If(is_good, Release(model, approval="later")))
    poor, good = run(pipeline, hyperparameters={"weight": 2}), run(pipeline)
    cloud.settle()
    assert (poor.error, steps_of(poor)["release"], good.deployed) == (None, "Skipped", False)
    assert (statuses(), names_of("Endpoint")) == (["PendingManualApproval"], [])
    assert good.note.endswith(f"{good.model_package} waits for approval in the Model Registry.")


def test_glue_then_training_then_a_check_in_lambda_then_a_release(cloud):
    @step(runs_on="lambda")
    def check(accuracy: float) -> None:
        assert accuracy > 0.9, "too low"

    cloud.stub("glue:startJobRun", lambda arguments: put("s3://lake/prepared/rows.csv", "1"))
    etl = Call("etl", "glue:startJobRun.sync", {"JobName": "prepare"}, on=[arn("glue", "job/prepare")])
    model = Train(toy_job(), {"train": "s3://lake/prepared/"}, name="model", after=[etl])
    pipeline = synthesized(Release(model, serving=SERVING, after=[check(model.metric("accuracy"))]))
    assert run(pipeline, hyperparameters={"accuracy": 0.5}).cause.endswith("AssertionError: too low")
    assert names_of("Endpoint") == []
    result = run(pipeline)
    assert ask("p") == steps_of(result, "job_name")["model"]
    assert result.lineage["data"]["train"]["fingerprint"]


def test_above_a_floor_a_model_is_registered_and_transforms_side_by_side(cloud):
    floor, test = Parameter("floor", 0.9), load(RAW)
    model = Train(linear_job(), {"train": split_job("cut", {"raw": RAW})}, name="model")
    accuracy = evaluate(model, test)["accuracy"]
    then = [
        Release(model, register=True, deploy=False),
        Transform(model, RAW, name="scores", exclude=["region", "y"]),
    ]
    pipeline = synthesized(If(accuracy >= floor, then, Fail(f"The accuracy is {accuracy}, below {floor}.")))
    failed = run(pipeline, parameters={"floor": 1.5})
    assert (failed.error, failed.cause) == ("CheckFailed", "The accuracy is 1, below 1.5.")

    result = run(pipeline, resume=failed, parameters={"floor": 0.5})
    cloud.settle()
    assert (statuses(), len(names_of("TrainingJob")), names_of("Model")) == (["Approved"], 1, [])
    assert files_in(steps_of(result, "outputs")["scores"]["predictions"])["rows.csv"].splitlines()[:3] == [
        "region,x,y,prediction",
        "us,0,0,0",
        "eu,1,1,1",
    ]


def test_two_families_are_tuned_side_by_side_and_the_better_is_released(cloud):
    def tuned(name, weights):
        return Train(
            linear_job(), name=name, tuning=Tuning({"weight": weights}, maximize="accuracy", strategy="Grid")
        )

    rows = Evaluation(RAW, "y", exclude="region", name="validation")
    best = Best([tuned("large", [3, 4]), tuned("small", [0.5, 1])], by=rows.metric("mae"))
    result = run(synthesized(Release(best, serving=SERVING)))
    assert (steps_of(result, "value")["best"]["best"], ask("p").strip()) == ("small", "1")


def test_a_callback_then_training_then_a_transform(cloud):
    cloud.stub("sqs:sendMessage", lambda arguments: {"weight": 3})
    message = {"QueueUrl": "https://example.com/queue", "MessageBody": {"need": "weight"}}
    answer = Call("ask", "sqs:sendMessage.waitForTaskToken", message, on=[arn("sqs", "queue")])
    job = linear_job()
    job.request["HyperParameters"]["weight"] = json.dumps(answer["weight"])
    scores = Transform(Train(job, name="model"), load(RAW), name="scores", exclude=["region", "y"])

    @step
    def largest(scores: pd.DataFrame) -> float:
        return float(scores.prediction.max())

    assert steps_of(run(synthesized(largest(scores))), "value")["largest"] == 57


def test_each_region_in_todays_data_gets_a_model_and_an_endpoint(cloud):
    @step
    def regions(rows: pd.DataFrame) -> list[str]:
        return sorted(set(rows.region))

    @step
    def rows_of(rows: pd.DataFrame, region: str) -> pd.DataFrame:
        return rows[rows.region == region]

    def body(region):
        return Release(Train(toy_job(), {"train": rows_of(rows, region)}, name="model"), serving=SERVING)

    rows = load(RAW)
    jobs = steps_of(run(synthesized(ForEach(regions(rows), body, name="each"))), "job_name")
    assert (ask("p-eu"), ask("p-us")) == (jobs["model[eu]"], jobs["model[us]"])
