"""A release counts only once it has passed its live test."""

import json

import boto3
import pytest

from pipelines import Gate, Serving, SmokeTest, TrainingPipeline
from pipelines.local import faults
from tests.support.fault_injector import FaultInjector
from tests.support.runs import ask, job_of, put, run, toy_job

KEY = {"pk": {"S": "endpoint"}, "sk": {"S": "live"}}


@pytest.fixture
def pipeline(cloud):
    put("s3://lake/old/rows.csv", "1")
    return TrainingPipeline(
        toy_job(),
        inputs={"train": "s3://lake/old/"},
        pipeline_name="live",
        gate=Gate("accuracy", beat_live="higher"),
        serving=Serving("ml.m5.large", smoke_test=SmokeTest("1", "text/csv")),
    )


def scoring(pipeline, accuracy, **arguments):
    return run(pipeline, hyperparameters={"accuracy": accuracy}, **arguments)


def fails_live_and_stays(cloud, calls, pipeline):
    """The staging endpoint and the switch succeed. Going back does not, and neither does the clean-up's try."""

    def strike(caller, operation, call):
        if caller.state == "Smoke Test Live":
            cloud.inject(faults.EndpointFails(times=2))
        return FaultInjector("denial", "Smoke Test Live")(caller, operation, call)

    undisturbed, calls.around = calls.around, strike
    result = scoring(pipeline, 0.99)
    cloud.settle()
    calls.around = undisturbed
    assert "Going back failed" in result.cause
    return result


@pytest.mark.slow
def test_an_unverified_model_sets_no_bar_and_is_never_gone_back_to(cloud, calls, pipeline):
    first = scoring(pipeline, 0.8)
    assert is_serving(fails_live_and_stays(cloud, calls, pipeline))
    better = scoring(pipeline, 0.9)
    assert (better.deployed, better.gate[0]["live"]) == (True, 0.8)
    assert pipeline.rollback().model_name == first.model_name


def is_serving(result):
    return ask("live") == job_of(result)


@pytest.mark.slow
def test_a_model_that_loses_to_the_verified_one_puts_that_back(cloud, calls, pipeline):
    first = scoring(pipeline, 0.8)
    fails_live_and_stays(cloud, calls, pipeline)
    worse = scoring(pipeline, 0.7)
    assert (worse.status, worse.deployed, is_serving(first)) == ("SUCCEEDED", False, True)
    assert "never passed its live test" in worse.note


@pytest.mark.slow
def test_entries_of_format_1_count_as_verified_and_a_newer_format_is_refused(pipeline):
    dynamodb, table = boto3.client("dynamodb"), f"{pipeline.naming().prefix}-releases"
    first, _ = scoring(pipeline, 0.7), scoring(pipeline, 0.8)
    entries = json.loads(dynamodb.get_item(TableName=table, Key=KEY)["Item"]["ledger"]["S"])
    old = [{key: each[key] for key in ("config", "count", "previous", "since")} for each in entries]
    dynamodb.put_item(TableName=table, Item=KEY | {"ledger": {"S": json.dumps(old)}})
    for each in old:
        dynamodb.delete_item(TableName=table, Key={"pk": {"S": "lineage"}, "sk": {"S": each["config"]}})
    assert scoring(pipeline, 0.75).gate[0]["live"] == 0.8
    assert pipeline.rollback().model_name == first.model_name

    dynamodb.put_item(TableName=table, Item=KEY | {"format": {"N": "99"}})
    assert "format 99" in scoring(pipeline, 0.9).cause


@pytest.mark.slow
def test_scores_from_different_data_are_said_to_be_so(pipeline):
    scoring(pipeline, 0.98)
    assert "different data" not in scoring(pipeline, 0.94).note
    put("s3://lake/new/rows.csv", "2")
    assert "different data" in scoring(pipeline, 0.94, inputs={"train": "s3://lake/new/"}).note


def test_the_live_update_waits_until_the_staging_endpoint_has_left_the_quota(cloud, pipeline):
    cloud.inject(faults.EndpointQuota(2, deleting_seconds=600))
    assert [scoring(pipeline, accuracy).deployed for accuracy in (0.7, 0.8)] == [True, True]
