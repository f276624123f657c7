"""`checkpoints=True`: what the next job starts from, after each way in which one can end."""

import re
from itertools import count

import boto3
import pytest

from benchmarks.long_jobs.measure import LIBRARIES, STEPS, measure
from pipelines import (
    Gate,
    GraphPipeline,
    InvalidTemplate,
    RetrainingPipeline,
    Train,
    TrainingJob,
    TrainingPipeline,
    Tuning,
)
from pipelines.local import faults
from pipelines.rules import ExplodingLoss, Scale
from pipelines.testing import log_lines
from tests.containers import images
from tests.support.fault_injector import FaultInjector
from tests.support.runs import SKLEARN, TOY, describe_job, eventually, job_of, names_of, outcomes, put, run

DATA = {"train": "s3://lake/train/"}
slow = pytest.mark.slow


def saver(job=None, **hyperparameters):
    return TrainingJob.from_script(
        TOY.with_name("saver.py"),
        hyperparameters={"learning_rate": 0.1, "steps": 50} | hyperparameters,
        checkpoints=True,
        **SKLEARN | (job or {}),
    )


def pipeline(job, **options):
    return RetrainingPipeline(job, pipeline_name="long", deploy=False, **options)


def steps_of(attempt):
    text = "\n".join(str(each) for each in log_lines(attempt["job_name"]))
    return [int(each) for each in re.findall(r"step (\d+) loss", text)]


def stored(part):
    pages = boto3.client("s3").get_paginator("list_objects_v2").paginate(Bucket="pipelines-local")
    return [key for key in pages.search("Contents[].Key") if part in key]


def test_a_late_nan_goes_on_from_a_checkpoint_that_rotation_has_deleted(cloud):
    result = run(pipeline(saver(nan_at=40)))
    first, second = result.attempts
    assert (outcomes(result), result.status) == (["ExplodingLoss", "Completed"], "SUCCEEDED")
    assert (first["resumed_from"], second["resumed_from"]) == (None, first["job_name"])
    assert (second["checkpoint"], steps_of(second)) == ("checkpoint-38", list(range(39, 51)))
    assert stored("-1/checkpoints/checkpoint-38/") == []
    assert float(second["hyperparameters"]["learning_rate"]) < 0.1
    uris = [describe_job(each["job_name"])["CheckpointConfig"]["S3Uri"] for each in result.attempts]
    assert all(
        uri.endswith(f"/{each['job_name']}/checkpoints/")
        for uri, each in zip(uris, result.attempts, strict=True)
    )
    assert stored("/secured/") == []


@slow
def test_a_train_step_does_so_too_beside_another(cloud):
    steps = [Train(saver(nan_at=at), name=name) for name, at in (("a", 40), ("b", 0))]
    result = run(GraphPipeline(*steps, pipeline_name="long"))
    a1, a2, b = result.attempts
    assert [each["resumed_from"] for each in (a1, a2, b)] == [None, a1["job_name"], None]
    assert (result.status, steps_of(a2)[0]) == ("SUCCEEDED", 39)


@slow
@pytest.mark.parametrize(("flaw", "outcome"), [("keeps_rate", "KeptOldRate"), ("cannot_load", "Failed")])
def test_a_job_that_cannot_use_its_checkpoint_starts_afresh_with_the_same_repair(cloud, flaw, outcome):
    job = saver(nan_at=40, flaw=flaw, unstable=0.04 if flaw == "keeps_rate" else 0.08)
    result = run(pipeline(job, rules=[ExplodingLoss(Scale("learning_rate", 0.5))]))
    _, second, third, *later = result.attempts
    assert (second["outcome"], result.status) == (outcome, "SUCCEEDED")
    assert (third["resumed_from"], steps_of(third)[0]) == (None, 1)
    assert third["hyperparameters"] == second["hyperparameters"]
    # A script that has kept the old rate once is not tried again.
    assert [each["resumed_from"] for each in later] == [None] * (flaw == "keeps_rate")


@slow
def test_a_fault_that_returns_at_once_starts_afresh(cloud):
    result = run(pipeline(saver(nan_at=40, flaw="poisoned"), max_attempts=3))
    assert outcomes(result) == ["ExplodingLoss", "ExplodingLoss", "Completed"]
    assert [bool(each["resumed_from"]) for each in result.attempts] == [False, True, False]
    assert "returned at once" in result.attempts[2]["notices"][0]


@slow
def test_an_early_fault_starts_afresh(cloud):
    result = run(pipeline(saver(nan_at=8, steps=60), max_attempts=2), hyperparameters={"unstable": 0})
    assert [each["resumed_from"] for each in result.attempts] == [None, None]
    assert "came early" in result.attempts[1]["notices"][0]


@slow
def test_a_time_limit_goes_on_from_the_last_checkpoint_even_in_a_plain_template(cloud):
    job = saver({"max_run": 5}, hang_at=30)
    result = run(TrainingPipeline(job, pipeline_name="long", deploy=False))
    first, second = result.attempts
    assert (outcomes(result), first["detail"]) == (["Stopped", "Completed"], "it hit its time limit")
    assert steps_of(second) == list(range(31, 51))


@slow
def test_a_script_that_never_loads_its_checkpoint_does_not_run_into_its_limit_again_and_again(cloud):
    result = run(pipeline(saver({"max_run": 5}, hang_at=30, flaw="never_loads")))
    assert (result.error, outcomes(result)) == ("TrainingStopped", ["Stopped", "Stopped"])
    assert "load the checkpoint that it finds in /opt/ml/checkpoints" in result.cause


def test_a_time_limit_with_nothing_new_saved_ends_the_run(cloud):
    cloud.inject(faults.TimeLimit())
    result = run(pipeline(saver()))
    assert (result.error, outcomes(result)) == ("TrainingStopped", ["Stopped"])
    assert "as with max_run. The script saved no checkpoint" in result.cause
    assert "save one to /opt/ml/checkpoints" in result.cause


@slow
def test_a_spot_interruption_kills_the_script_and_its_half_written_checkpoint_is_not_loaded(cloud):
    cloud.inject(faults.SpotInterruption(at="saving 4"))
    result = run(pipeline(saver({"spot": True}, steps=6, pause=0.5), rules=[]))
    assert outcomes(result) == ["Completed"]
    assert steps_of(result.attempts[0]) == [1, 2, 3, 4, 3, 4, 5, 6]


@slow
def test_resume_goes_on_only_with_the_same_code_data_and_model_settings(cloud, monkeypatch):
    put("s3://lake/train/rows.csv", "1\n")
    long = pipeline(saver({"max_run": 5}, hang_at=30), inputs=DATA, max_attempts=1, rules=[])
    stopped = run(long)
    assert (stopped.error, "Resume it, to go on" in stopped.cause) == ("TrainingStopped", True)
    monkeypatch.setenv("NO_HANG", "1")

    def attempt_of(template=long, **arguments):
        (attempt,) = run(template, **arguments).attempts
        return attempt

    same = attempt_of(resume=stopped)
    assert (same["resumed_from"], steps_of(same)[0], same["outcome"]) == (job_of(stopped), 31, "Completed")
    assert attempt_of()["resumed_from"] is None
    wider = attempt_of(resume=stopped, hyperparameters={"width": 2})
    assert (wider["resumed_from"], "its width differs" in wider["notices"][0]) == (None, True)
    other_code = pipeline(
        saver({"max_run": 5, "dependencies": [TOY]}, hang_at=30), inputs=DATA, max_attempts=1
    )
    assert attempt_of(other_code, resume=stopped)["resumed_from"] is None
    put("s3://lake/train/rows.csv", "2\n")
    assert attempt_of(resume=stopped)["resumed_from"] is None

    asked = attempt_of(from_checkpoint=job_of(stopped), hyperparameters={"steps": 40})
    assert steps_of(asked) == list(range(31, 41))
    unknown = run(long, from_checkpoint=job_of(stopped) + "9")
    assert (unknown.error, "is no job of this pipeline" in unknown.cause) == ("InvalidInput", True)
    idle = run(long, from_checkpoint=job_of(stopped), hyperparameters={"steps": 30})
    assert (idle.error, "has added nothing to the weights" in idle.cause) == ("TrainingFailed", True)


@slow
def test_a_job_with_no_step_left_is_gated_on_the_metrics_of_the_one_before(cloud):
    job = saver({"max_run": 5, "metrics": {"loss": r"loss=(\S+)"}}, hang_at=50)
    result = run(pipeline(job, gate=Gate("loss", maximum=0.1)))
    assert (result.status, outcomes(result), steps_of(result.attempts[1])) == (
        "SUCCEEDED",
        ["Stopped", "Completed"],
        [],
    )
    assert result.attempts[1]["metrics"] == {"loss": pytest.approx(2.3 * 0.93**50, abs=1e-4)}


@slow
def test_an_aborted_run_is_resumed_with_its_repair_and_never_holds_more_than_two_copies(cloud):
    (long := pipeline(saver(nan_at=40, steps=70, hang_at=60))).create()
    execution, most = long.execute(), 0

    def has_got_on():
        nonlocal most
        most = max(most, len({key.rsplit("/", 2)[0] for key in stored("/secured/")}))
        return len(names_of("TrainingJob")) == 2 and stored("-2/checkpoints/checkpoint-60/optimizer")

    eventually(has_got_on)
    execution.stop()
    aborted = execution.wait(check=False)
    result = run(long, resume=aborted)
    assert (outcomes(result), 1 <= most <= 2) == (["Completed"], True)
    assert result.attempts[0]["hyperparameters"] == aborted.attempts[-1]["hyperparameters"]
    assert steps_of(result.attempts[0])[0] == 61


@slow
def test_lost_replies_and_a_platform_failure_in_between_lose_no_checkpoint(cloud, calls):
    replies = count()

    def lose_every_other(caller, operation, call):
        is_lost = (caller.state or "").endswith(" Checkpoint") and next(replies) % 2 == 0
        return FaultInjector("lost reply", caller.state)(caller, operation, call) if is_lost else call()

    calls.around = lose_every_other
    cloud.inject(faults.NoCapacity(after=1))
    result = run(pipeline(saver(nan_at=40)))
    assert outcomes(result) == ["ExplodingLoss", "NoCapacity", "Completed"]
    assert steps_of(result.attempts[2])[0] == 39


@pytest.mark.parametrize(
    ("state", "error"), [("Find Checkpoint", "TrainingFailed"), ("Secure Checkpoint", None)]
)
def test_only_a_start_that_cannot_be_prepared_fails_the_run(cloud, calls, state, error):
    calls.around = FaultInjector("denial", state)
    result = run(pipeline(saver(steps=10), rules=[]))
    assert result.error == error
    assert "could not be" in (result.cause or result.attempts[0]["notices"][0])


@slow
@pytest.mark.parametrize("script", LIBRARIES)
def test_the_real_libraries_go_on_at_the_repaired_rate_and_in_their_schedule(cloud, script):
    images.environment(LIBRARIES[script])
    found = measure(script, seconds=8, checkpoints=True)
    first, second = found.result.attempts
    before, after = (
        {n: rate for job, n, rate in found.steps if job == each["job_name"]} for each in (first, second)
    )
    assert (second["resumed_from"], "notices" in second) == (first["job_name"], False)
    assert (0 < min(after) <= 0.8 * STEPS, max(after)) == (True, STEPS - 1)
    assert all(after[step] == pytest.approx(before[step] / 2) for step in before.keys() & after.keys())
    assert found.accuracy > 0.95


def test_trials_take_no_checkpoints():
    with pytest.raises(InvalidTemplate, match="Leave out checkpoints=True"):
        TrainingPipeline(
            saver({"metrics": {"loss": r"loss=(\S+)"}}),
            tuning=Tuning({"learning_rate": [0.1, 0.2]}, minimize="loss", trials=2),
        )
