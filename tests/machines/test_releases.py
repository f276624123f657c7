"""A worse or broken model never takes traffic."""

import re

import boto3
import pytest

from pipelines import (
    Canary,
    DataCapture,
    Gate,
    InvalidInput,
    Linear,
    RunFailed,
    Serverless,
    Serving,
    SmokeTest,
    TrainingPipeline,
)
from pipelines.local import faults
from tests.support.runs import ask, eventually, job_of, names_of, outcomes, path_of, run, toy_job

SMOKE = SmokeTest("1", "text/csv", expect=re.compile("^OK ", re.IGNORECASE))
BEST = Gate("accuracy", minimum=0.5, beat_live="higher")


def lasting(name="live", gate=None, job=None, **serving):
    serving = Serving(**{"instance_type": "ml.m5.large"} | serving)
    return TrainingPipeline(job or toy_job(), pipeline_name=name, gate=gate, serving=serving)


def scoring(pipeline, accuracy):
    return run(pipeline, hyperparameters={"accuracy": accuracy})


def endpoint(name="live"):
    return boto3.client("sagemaker").describe_endpoint(EndpointName=name)


@pytest.mark.slow
def test_a_missing_non_finite_or_poor_metric_fails_the_gate(cloud):
    pipeline = lasting(gate=[Gate("accuracy", minimum=0.9), Gate("accuracy", maximum=0.99)])
    for accuracy, words in [(0.89, "below the minimum"), (1, "above the maximum"), ("none", "not a finite")]:
        result = scoring(pipeline, accuracy)
        assert (result.error, outcomes(result)) == ("GateFailed", ["GateMissed"])
        assert words in result.cause
    cloud.inject(faults.Prints("accuracy=0.95", times=3))
    for last in ("nan", "0,2", "tensor(nan)"):
        assert f"was {last!r}, not a finite number" in scoring(pipeline, last).cause
    unprinted = toy_job()
    unprinted.request["AlgorithmSpecification"]["MetricDefinitions"][0]["Regex"] = r"score=(\S+)"
    assert "reported no accuracy" in run(lasting(gate=BEST, job=unprinted)).cause
    assert names_of("Model") == []
    assert [each["passed"] for each in scoring(pipeline, 0.9).gate] == [True, True]


@pytest.mark.slow
@pytest.mark.parametrize("smoke_test", [None, SMOKE])
def test_only_a_better_model_replaces_the_live_one(cloud, smoke_test):
    pipeline = lasting(gate=BEST, smoke_test=smoke_test)
    first = scoring(pipeline, 0.8)
    assert first.deployed
    assert "no model is live, so only the floor applies" in first.note

    for accuracy in (0.7, 0.8):
        worse = scoring(pipeline, accuracy)
        assert (worse.status, worse.deployed, worse.gate[0]["live"]) == ("SUCCEEDED", False, 0.8)
        assert "not higher than the live model's 0.8" in worse.note
    assert (ask("live"), names_of("Model")) == (job_of(first), [first.model_name])

    better = scoring(pipeline, 0.9)
    assert (better.deployed, ask("live")) == (True, job_of(better))
    assert better.note is None if smoke_test else better.note.startswith("The model was not called")


def test_a_live_model_with_no_value_recorded_leaves_only_the_floor(cloud):
    scoring(lasting(), "none")
    result = scoring(lasting(gate=Gate("accuracy", beat_live="lower")), 0.6)
    assert result.deployed
    assert "none recorded" in result.note


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flaw", "error", "words"),
    [
        ("predict", "SmokeTestFailed", "the shapes do not match"),
        ("wrong", "SmokeTestFailed", "'nonsense' does not match"),
        ("load", "DeployFailed", "the weights are unreadable"),
    ],
)
def test_a_broken_model_gets_no_further_than_its_trial(cloud, flaw, error, words):
    good = run(pipeline := lasting(smoke_test=SMOKE))
    untouched = endpoint()["LastModifiedTime"]
    bad = run(pipeline, hyperparameters={"flaw": flaw})

    assert (bad.error, bad.deployed) == (error, False)
    assert words in bad.cause
    assert (ask("live"), endpoint()["LastModifiedTime"]) == (job_of(good), untouched)
    cloud.settle()
    eventually(lambda: names_of("Endpoint") == ["live"])
    assert names_of("Model") == names_of("EndpointConfig") == [good.model_name]


@pytest.mark.slow
def test_a_failed_check_after_the_switch_goes_back(cloud):
    good = run(pipeline := lasting(smoke_test=SMOKE))
    cloud.inject(faults.Denied("InvokeEndpoint", after=1, times=1))
    bad = run(pipeline)
    assert (bad.error, bad.deployed, ask("live")) == ("SmokeTestFailed", False, job_of(good))
    assert f"back on {good.model_name}" in bad.cause


def test_a_first_model_that_fails_live_is_taken_down(cloud):
    cloud.inject(faults.Denied("InvokeEndpoint", after=1))
    assert "the endpoint was deleted" in run(lasting(smoke_test=SMOKE)).cause
    eventually(lambda: names_of("Endpoint") == [])


@pytest.mark.slow
def test_rollback_goes_further_back_each_time(cloud):
    pipeline = lasting()
    _, first, second, _ = (run(pipeline) for _ in range(4))
    for earlier in (second, first):
        result = pipeline.rollback()
        assert (result.model_name, result.attempts, ask("live")) == (earlier.model_name, [], job_of(earlier))
    with pytest.raises(RunFailed, match="no earlier model"):
        pipeline.rollback()
    with pytest.raises(InvalidInput, match="no lasting endpoint"):
        TrainingPipeline(toy_job()).rollback()


@pytest.mark.slow
def test_an_endpoint_left_failed_is_replaced(cloud):
    cloud.inject(faults.EndpointFails())
    failed = run(pipeline := lasting())
    assert (failed.error, endpoint()["EndpointStatus"]) == ("DeployFailed", "Failed")
    assert "InsufficientInstanceCapacity" in failed.cause
    assert job_of(run(pipeline)) == ask("live")


@pytest.mark.slow
def test_anothers_endpoint_is_only_taken_over_when_told(cloud):
    theirs = run(lasting("live-v2", endpoint_name="live"))
    refused = run(lasting())
    assert (refused.error, ask("live")) == ("DeployFailed", job_of(theirs))
    assert "take_over=True" in refused.cause

    pipeline = lasting(take_over=True, gate=BEST)
    assert job_of(run(pipeline)) == ask("live")
    assert "of another pipeline" in run(lasting("live-v2", endpoint_name="live")).cause
    pipeline.rollback()
    assert ask("live") == job_of(theirs)

    scoring(pipeline, 0.9)
    with pytest.warns(UserWarning, match="Endpoint live stays"):
        assert pipeline.delete(endpoints=True) == []


@pytest.mark.slow
def test_old_models_are_tidied_away_but_no_artifact_is(cloud):
    other, pipeline = run(lasting("live-v2")), lasting(keep=2)
    results = [run(pipeline) for _ in range(4)]
    kept = {each.model_name for each in [other, *results[-2:]]}
    assert set(names_of("Model")) == set(names_of("EndpointConfig")) == kept
    bucket, _, key = results[0].model_data.removeprefix("s3://").partition("/")
    assert boto3.client("s3").head_object(Bucket=bucket, Key=key)["ContentLength"] > 0


def test_an_update_does_not_shrink_a_fleet_that_was_scaled(cloud):
    run(pipeline := lasting())
    boto3.client("sagemaker").update_endpoint_weights_and_capacities(
        EndpointName="live",
        DesiredWeightsAndCapacities=[{"VariantName": "AllTraffic", "DesiredInstanceCount": 5}],
    )
    assert run(pipeline).deployed
    assert endpoint()["ProductionVariants"][0]["DesiredInstanceCount"] == 5


def test_a_smaller_instance_count_in_the_template_does_shrink_it(cloud):
    run(lasting(instance_count=3))
    run(lasting(instance_count=2))
    assert endpoint()["ProductionVariants"][0]["DesiredInstanceCount"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("traffic", [None, Canary(20), Linear(50)])
def test_an_alarm_during_the_shift_keeps_the_old_model(cloud, traffic):
    good = run(pipeline := lasting(instance_count=2, traffic=traffic, alarms="errors"))
    cloud.inject(faults.AlarmFires("errors"))
    bad = run(pipeline)
    assert (bad.error, ask("live")) == ("DeployFailed", job_of(good))
    assert "errors" in bad.cause


def test_servings_options_reach_the_model_and_the_config(cloud):
    options = {"image": "mine/serve:1", "environment": {"WORKERS": "2"}, "kms_key": "alias/key"}
    result, sagemaker = run(lasting(data_capture=DataCapture(10), **options)), boto3.client("sagemaker")
    container = sagemaker.describe_model(ModelName=result.model_name)["PrimaryContainer"]
    config = sagemaker.describe_endpoint_config(EndpointConfigName=result.model_name)
    assert (container["Image"], container["Environment"]["WORKERS"]) == ("mine/serve:1", "2")
    assert (config["KmsKeyId"], config["DataCaptureConfig"]["InitialSamplingPercentage"]) == ("alias/key", 10)


@pytest.mark.slow
def test_a_serverless_endpoint_is_tried_created_and_updated(cloud):
    pipeline = lasting(instance_type=None, serverless=Serverless(1024, 2), smoke_test=SMOKE)
    for _ in range(2):
        assert job_of(run(pipeline)) == ask("live")
    assert "could not put it back" in run(lasting(smoke_test=SMOKE)).cause
    assert run(lasting()).deployed


def test_serving_code_is_put_into_the_artifact_where_the_image_needs_it(cloud):
    (pipeline := lasting(job=toy_job(job={"framework": "pytorch", "version": "2.3.0"}))).create()
    result = (execution := pipeline.execute()).wait()
    container = boto3.client("sagemaker").describe_model(ModelName=result.model_name)["PrimaryContainer"]
    assert "Repack Model" in path_of(execution)
    assert container["Environment"]["SAGEMAKER_SUBMIT_DIRECTORY"] == "/opt/ml/model/code"
    assert (container["ModelDataUrl"] != result.model_data, ask("live")) == (True, job_of(result))


@pytest.mark.slow
@pytest.mark.parametrize("gate", [None, BEST])
def test_from_job_releases_a_job_without_training(cloud, gate):
    cloud.inject(faults.EndpointFails())
    failed = run(pipeline := lasting(gate=gate))
    result = pipeline.execute(from_job=job_of(failed)).wait()
    assert (result.deployed, ask("live"), names_of("TrainingJob")) == (True, job_of(failed), [job_of(failed)])
    assert result.attempts[0]["metrics"] == {"accuracy": 0.95}
