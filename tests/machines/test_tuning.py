"""A search on the local cloud. See tests/support/trial.py for how a trial behaves."""

import json

import boto3
import pytest

from pipelines import Gate, Range, RetrainingPipeline, TrainingJob, TrainingPipeline, Tuning
from pipelines.local import faults
from pipelines.runs.progress import ProgressFormatter
from pipelines.runs.report import report_html
from tests.support.runs import (
    SKLEARN,
    TOY,
    ask,
    describe_job,
    eventually,
    history,
    job_of,
    names_of,
    run,
    toy_job,
)

METRICS = {"accuracy": r"accuracy=([0-9.]+)", "cost": r"cost=(\S+)"}


def pipeline(rates=(0.2, 0.5, 0.9), tuning=None, job=None, **options):
    job = TrainingJob.from_script(TOY.with_name("trial.py"), metrics=METRICS, **SKLEARN | (job or {}))
    tuning = tuning or Tuning({"rate": list(rates)}, maximize="accuracy", strategy="Grid", parallel=3)
    name = "a-name-that-is-longer-than-a-tuning-jobs"
    return TrainingPipeline(job, tuning=tuning, pipeline_name=name, deploy=False, **options)


def outcomes(result):
    return {float(each["hyperparameters"]["rate"]): each["outcome"] for each in result.trials}


def described(result):
    name = result.tuning["job_name"]
    return boto3.client("sagemaker").describe_hyper_parameter_tuning_job(HyperParameterTuningJobName=name)


@pytest.mark.parametrize(("then", "outcome"), [("nan loss", "ExplodingLoss"), ("nan score", "NoObjective")])
def test_sagemakers_best_trial_does_not_win_if_it_diverged_afterwards(cloud, then, outcome):
    result = run(pipeline(), hyperparameters={"then": then})
    assert outcomes(result) == {0.2: "Completed", 0.5: "Completed", 0.9: outcome}
    assert described(result)["BestTrainingJob"]["TunedHyperParameters"] == {"rate": "0.9"}
    assert result.attempts[0]["hyperparameters"] == {"rate": "0.5", "then": then}
    assert result.model_data == describe_job(job_of(result))["ModelArtifacts"]["S3ModelArtifacts"]


@pytest.mark.parametrize("may_stop", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_trial_that_diverges_is_stopped_if_aws_allows_that(cloud, may_stop):
    stays = [faults.Prints("loss=1\nloss=nan"), faults.Silence(3600)]
    cloud.inject(*stays, *([] if may_stop else [faults.TrialStopRefused()]))
    result = run(pipeline([0.6, 0.2]))
    (diverged,) = (each for each in result.trials if each["outcome"] == "ExplodingLoss")
    assert describe_job(diverged["job_name"])["TrainingJobStatus"] == ("Stopped" if may_stop else "Completed")
    assert ("could not be stopped" in (result.tuning["note"] or "")) != may_stop
    assert result.attempts[0]["metrics"]["accuracy"] == 0.2


def test_the_winner_is_the_best_trial_that_passes_the_gate_and_can_be_released_again(cloud):
    gated = pipeline(gate=Gate("cost", maximum=30))
    result = run(gated)
    assert outcomes(result) == {0.2: "Completed", 0.5: "GateMissed", 0.9: "ExplodingLoss"}
    assert [(each["value"], each["passed"]) for each in result.gate] == [(20, True)]

    jobs = {each["outcome"]: each["job_name"] for each in result.trials}
    again = run(gated, from_job=jobs["Completed"])
    assert (again.model_data, again.trials, again.gate) == (result.model_data, [], result.gate)
    assert run(gated, from_job=jobs["GateMissed"]).error == "GateFailed"
    refused = run(gated, from_job=jobs["ExplodingLoss"])
    assert (refused.status, refused.model_data) == ("FAILED", None)


def test_a_trial_whose_last_score_was_nan_cannot_be_released_by_name(cloud):
    (trial,) = run(searching := pipeline([0.9]), hyperparameters={"then": "nan score"}).trials
    refused = run(searching, from_job=trial["job_name"])
    assert (refused.error, refused.model_data) == ("TrainingFailed", None)
    assert "the last accuracy was 'nan'" in refused.cause


def test_with_no_sound_trial_the_cause_names_the_faults_and_the_range(cloud):
    result = run(pipeline([0.2, 0.8, 0.9], gate=Gate("accuracy", minimum=0.6)))
    assert (result.error, result.model_data, result.gate[0]["value"]) == ("GateFailed", None, 0.2)
    for part in ("ExplodingLoss: 2", "GateMissed: 1", "Narrow the range of rate to below 0.8"):
        assert part in result.cause


def test_trials_that_crash_end_the_search_early_with_a_traceback(cloud):
    tuning = Tuning({"rate": Range(0.7, 1.0)}, maximize="accuracy", trials=50)
    result = run(pipeline(tuning=tuning), hyperparameters={"then": "crash"})
    assert (result.error, len(result.trials) < 10) == ("TrainingFailed", True)
    assert "No training job succeeded" in result.cause
    assert "AssertionError: the trial broke" in result.cause.partition("The log ends")[2]


def test_a_runs_hyperparameters_leave_the_search(cloud):
    space = {"rate": [0.2, 0.5], "kind": ["a", "b"]}
    searching = pipeline(tuning=Tuning(space, minimize="cost", strategy="Grid", trials=4))
    one = run(searching, hyperparameters={"kind": "c"})
    assert sorted(each["hyperparameters"]["rate"] for each in one.trials) == ["0.2", "0.5"]
    assert one.attempts[0]["hyperparameters"] == {"rate": "0.2", "kind": "c"}
    both = run(searching, hyperparameters={"kind": "c", "rate": 0.3})
    assert (len(both.trials), both.attempts[0]["hyperparameters"]) == (1, {"rate": "0.3", "kind": "c"})


def test_a_seed_repeats_a_search_of_spot_trials(cloud):
    space = {"rate": Range(0.1, 0.6, log=True), "depth": Range(2, 9)}
    tuning = Tuning(space, maximize="accuracy", trials=2, strategy="Random", seed=0)
    first, second = (run(pipeline(tuning=tuning, job={"spot": True})) for _ in range(2))
    assert outcomes(first) == outcomes(second)
    assert first.attempts[0]["spot"]
    assert 2 <= int(first.attempts[0]["hyperparameters"]["depth"]) <= 9


def test_early_stopping_ends_a_trial_that_trails(cloud):
    space = {"rate": [0.5, 0.6, 0.01]}
    tuning = Tuning(space, maximize="accuracy", strategy="Grid", parallel=1, early_stopping=True)
    result = run(pipeline(tuning=tuning), hyperparameters={"linger": 100})
    assert outcomes(result) == {0.5: "Completed", 0.6: "Completed", 0.01: "Stopped"}


def test_a_search_that_aws_fails_midway_keeps_its_sound_trials(cloud):
    cloud.inject(faults.TuningFails(trials=1))
    result = run(
        pipeline(tuning=Tuning({"rate": [0.2, 0.5]}, maximize="accuracy", strategy="Grid", parallel=1))
    )
    assert (result.error, outcomes(result)) == (None, {0.2: "Completed"})
    assert "InternalServerError" in result.tuning["note"]


@pytest.mark.slow
def test_the_budget_stops_the_search(cloud):
    cloud.inject(faults.Silence(3600, times=None))
    tuning = Tuning({"rate": Range(0.1, 0.6)}, maximize="accuracy", trials=9, parallel=1)
    result = run(pipeline(tuning=tuning, max_billable_seconds=4000))
    assert (result.error, list(outcomes(result).values())) == (None, ["Completed", "Stopped"])


@pytest.mark.parametrize(("by", "error"), [("abort", "Aborted"), ("person", "TrainingStopped")])
def test_a_stop_leaves_nothing_running(cloud, by, error):
    (searching := pipeline([0.01, 0.02, 0.03, 0.04])).create()
    execution = searching.execute(hyperparameters={"linger": 100})
    eventually(lambda: names_of("TrainingJob"))
    if by == "abort":
        boto3.client("stepfunctions").stop_execution(executionArn=execution.execution_arn)
    else:
        (name,) = names_of("HyperParameterTuningJob")
        boto3.client("sagemaker").stop_hyper_parameter_tuning_job(HyperParameterTuningJobName=name)
    assert execution.wait(check=False).error == error
    eventually(lambda: names_of("HyperParameterTuningJob", StatusEquals="Stopped"))
    assert len(names_of("TrainingJob")) == len(names_of("TrainingJob", StatusEquals="Stopped")) == 3


def test_a_time_out_stops_the_search(cloud):
    cloud.inject(faults.Silence(7200, times=None))
    (searching := pipeline([0.2, 0.3])).create()
    machines, machine = (
        boto3.client("stepfunctions"),
        {"stateMachineArn": searching.workflow.state_machine_arn},
    )
    definition = json.loads(machines.describe_state_machine(**machine)["definition"])
    machines.update_state_machine(**machine, definition=json.dumps(definition | {"TimeoutSeconds": 60}))
    assert searching.workflow.execute().wait(check=False).status == "TIMED_OUT"
    eventually(lambda: names_of("HyperParameterTuningJob", StatusEquals="Stopped"))
    assert len(names_of("TrainingJob", StatusEquals="Stopped")) == 2


def test_the_winner_serves_and_the_search_is_shown(cloud):
    tuning = Tuning({"learning_rate": [0.1, 0.5, 2], "<b>": ["<i>"]}, maximize="accuracy", strategy="Grid")
    (served := RetrainingPipeline(toy_job(), tuning=tuning, pipeline_name="tuned")).create()
    result = (execution := served.execute()).wait()
    assert (ask("tuned"), result.attempts[0]["metrics"]) == (job_of(result), {"accuracy": 0.95})

    progress = ProgressFormatter()
    lines = [line.text.strip() for event in history(execution) for line in progress.news(event)]
    assert lines.count("3 of 3 trials done, best accuracy 0.95") == 1
    assert any(line.startswith("trial 3: ExplodingLoss") for line in lines)
    page = report_html(boto3.client, execution.execution_arn)
    for part in (
        "accuracy by trial",
        "accuracy by learning_rate",
        "accuracy by &lt;b&gt;",
        "Completed, the best",
        "Instance time",
    ):
        assert part in page
