"""AWS's own failures are retried with the same hyperparameters, each within its own bound."""

import pytest

from pipelines import (
    RetrainingPipeline,
    TrainingPipeline,
)
from pipelines.local import faults
from tests.support.runs import (
    describe_job,
    job_of,
    names_of,
    outcomes,
    retraining,
    run,
    toy_estimator,
    toy_job,
)


def test_no_capacity_is_retried_and_then_the_fallbacks_are(cloud):
    cloud.inject(faults.NoCapacity("ml.m5.large", times=None), faults.NoCapacity("ml.c5.xlarge", times=None))
    result = run(retraining(fallback_instance_types=["ml.c5.xlarge", "ml.m5.xlarge"], max_attempts=1))
    assert result.status == "SUCCEEDED"
    types = [each["instance_type"] for each in result.attempts]
    assert types == ["ml.m5.large"] * 3 + ["ml.c5.xlarge", "ml.m5.xlarge"]
    assert all(each["hyperparameters"] == {"learning_rate": "0.1"} for each in result.attempts)


@pytest.mark.parametrize(
    ("fault", "outcome", "advice"),
    [
        (faults.NoCapacity(times=None), "NoCapacity", "add fallback_instance_types"),
        (faults.InternalError(times=None), "InternalServerError", "3 times in a row"),
    ],
)
def test_a_failure_that_lasts_ends_the_run(cloud, fault, outcome, advice):
    cloud.inject(fault)
    result = run(retraining(max_attempts=1))
    assert (result.error, outcomes(result)) == ("TrainingFailed", [outcome] * 3)
    assert advice in result.cause


def test_a_busy_quota_is_waited_for(cloud):
    cloud.inject(faults.QuotaExceeded(limit=1, times=3))
    assert outcomes(run(retraining(max_attempts=1))) == ["Completed"]


@pytest.mark.parametrize(("limit", "tries"), [(0, 1), (1, 25)])
def test_a_quota_that_never_has_room_is_named(cloud, limit, tries):
    cloud.inject(quota := faults.QuotaExceeded(limit=limit, times=None))
    result = run(retraining(max_attempts=1))
    assert (result.error, quota.count, names_of("TrainingJob")) == ("TrainingFailed", tries, [])
    assert "'ml.m5.large for training job usage'" in result.cause


def test_spot_that_never_came_goes_on_demand_from_the_same_checkpoints(cloud):
    cloud.inject(faults.SpotUnavailable(times=None))
    result = run(retraining(toy_job(job={"spot": True}), max_attempts=1))
    spot, on_demand = (describe_job(each["job_name"]) for each in result.attempts)
    assert outcomes(result) == ["NoSpotCapacity", "Completed"]
    assert not on_demand.get("EnableManagedSpotTraining")
    assert "MaxWaitTimeInSeconds" not in on_demand["StoppingCondition"]
    assert on_demand["CheckpointConfig"]["S3Uri"] == spot["CheckpointConfig"]["S3Uri"]


@pytest.mark.slow
def test_a_spot_interruption_is_no_fault(cloud):
    cloud.inject(faults.SpotInterruption(3600))
    assert outcomes(run(retraining(toy_job(job={"spot": True}), max_attempts=1))) == ["Completed"]


@pytest.mark.parametrize(
    ("fault", "words"), [(faults.StoppedByPerson(), "from outside"), (faults.TimeLimit(), "time limit")]
)
def test_a_job_that_was_stopped_ends_the_run(cloud, fault, words):
    cloud.inject(fault)
    result = run(retraining(max_attempts=1))
    assert (result.error, outcomes(result)) == ("TrainingStopped", ["Stopped"])
    assert words in result.cause


@pytest.mark.parametrize("template", [TrainingPipeline, RetrainingPipeline])
@pytest.mark.parametrize("fault", [faults.Throttle, faults.LostReply])
def test_a_repeated_create_makes_one_job(cloud, template, fault):
    cloud.inject(fault("CreateTrainingJob"))
    result = run(template(toy_job(), deploy=False))
    assert (result.status, names_of("TrainingJob")) == ("SUCCEEDED", [job_of(result)])


def test_a_fall_back_to_on_demand_drops_the_wait(cloud):
    cloud.inject(faults.SpotUnavailable())
    result = run(RetrainingPipeline(toy_estimator(use_spot_instances=True, max_wait=90_000), deploy=False))
    assert (result.status, describe_job(job_of(result))["StoppingCondition"]) == (
        "SUCCEEDED",
        {"MaxRuntimeInSeconds": 86_400},
    )
