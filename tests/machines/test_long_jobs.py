"""Jobs of hours and weeks, on a simulated clock."""

import json

import boto3
import pytest

from pipelines import RetrainingPipeline
from pipelines.functions.lib.job_log import JobLog
from pipelines.local import LocalCloud, SimulatedClock, faults
from pipelines.rules import Scale, Stalled
from tests.support.runs import describe_job, history, job_of, outcomes, path_of, toy_job

HOUR, DAY = 3600, 86_400
A_CHECK = 10


@pytest.fixture
def cloud(tmp_path):
    with LocalCloud(tmp_path / "cloud", clock=SimulatedClock()) as cloud:
        yield cloud


def started(job, **options):
    (pipeline := RetrainingPipeline(job, pipeline_name="long", **options)).create()
    return pipeline.execute()


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "most"), [(HOUR, 600), pytest.param(DAY, 1800, marks=pytest.mark.slow)])
def test_a_job_costs_few_transitions(cloud, seconds, most):
    cloud.inject(faults.Silence(seconds))
    result = (execution := started(toy_job(job={"max_run": 2 * DAY}))).wait()
    assert result.attempts[0]["training_seconds"] >= seconds
    assert len(path_of(execution)) <= most


@pytest.mark.slow
@pytest.mark.parametrize("age", [60, HOUR, pytest.param(10 * HOUR, marks=pytest.mark.slow)])
def test_a_fault_is_stopped_within_one_wait_of_reaching_the_log(cloud, age):
    cloud.inject(faults.Silence(age))
    result = (execution := started(toy_job(learning_rate=5, linger=600), max_attempts=1)).wait(check=False)

    log = JobLog(boto3.client("logs"), job_of(result))
    events = [event for stream in log.streams() for page in log.pages(stream) for event in page]
    logged = next(event["timestamp"] for event in events if "loss=nan" in event["message"]) / 1000
    stop = next(
        e for e in history(execution) if e.get("stateEnteredEventDetails", {}).get("name") == "Stop Job"
    )
    aged = logged - describe_job(job_of(result))["CreationTime"].timestamp()
    assert (outcomes(result), aged >= age) == (["ExplodingLoss"], True)
    assert 0 <= stop["timestamp"].timestamp() - logged <= min(max(0.02 * aged, 10), 300) + A_CHECK


@pytest.mark.slow
def test_a_job_of_28_days_fits_the_history(cloud):
    cloud.inject(faults.Silence(29 * DAY))
    result = (execution := started(toy_job(job={"max_run": 28 * DAY}))).wait(check=False)
    assert "hit its time limit" in result.cause
    assert result.attempts[0]["training_seconds"] >= 28 * DAY - HOUR
    assert len(history(execution)) < 24_000  # The rest is room for a release.


@pytest.mark.slow
def test_30_attempts_of_a_day_fit_the_history(cloud):
    cloud.inject(faults.Silence(2 * DAY, times=29), faults.Silence(DAY - 2 * HOUR))
    rule = Stalled(Scale("learning_rate", 0.9), seconds=DAY - HOUR)
    result = (execution := started(toy_job(), rules=[rule], max_attempts=30)).wait()
    assert (outcomes(result), result.deployed) == (["Stalled"] * 29 + ["Completed"], True)
    assert len(history(execution)) < 25_000


def test_the_runs_state_is_small_with_16_hosts(cloud):
    execution = started(toy_job(job={"instance_count": 16}), deploy=False)
    execution.wait()
    exits = (event.get("stateExitedEventDetails", {}) for event in history(execution))
    checks = [each["assignedVariables"]["check"] for each in exits if each.get("name") == "Check Rules"]
    assert len(json.loads(checks[-1])["cursors"]) == 16
    assert max(map(len, checks)) < 65_536
