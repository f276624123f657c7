"""A search compares attempts and releases the best, unless the live model is clearly better."""

from pathlib import Path

import boto3
import pytest

from pipelines import Gate, InvalidTemplate, RetrainingPipeline, TrainingJob
from pipelines.rules import ExplodingLoss, Scale
from pipelines.runs.progress import summary
from pipelines.runs.report import report_html
from tests.support.runs import SKLEARN, job_of, outcomes, run


def searching(rate, **options):
    job = TrainingJob.from_script(
        str(Path(__file__).with_name("search_script.py")),
        framework="sklearn",
        version="1.2-1",
        hyperparameters={"learning_rate": rate, "floor": 0.5, "crash_below": 0, "lines": 20},
        metrics={"loss": r" loss=(\S+)"},
    )
    return RetrainingPipeline(job, pipeline_name="search", **options)


def rates(result):
    return [float(each["hyperparameters"]["learning_rate"]) for each in result.attempts]


@pytest.mark.slow
def test_the_best_attempt_is_released_and_a_trial_that_cannot_catch_up_is_stopped(cloud):
    pipeline = searching(50, max_attempts=4, deploy=False)
    pipeline.create()
    result = (execution := pipeline.execute()).wait(timeout=120)
    assert rates(result) == [50, 0.01, 0.001, 0.0001]
    assert outcomes(result) == ["ExplodingLoss", "Completed", "Completed", "FellBehind"]
    best = result.attempts[2]["job_name"]
    assert f"/{best}/" in result.model_data
    assert result.kept["job_name"] == best
    assert best in result.note
    page = report_html(boto3.client, execution.execution_arn)
    assert page.count("3: rate 0.001, kept") == 2
    assert (
        "Attempt 3 was kept. Of the attempts on which no rule fired, it has the best validation loss" in page
    )


@pytest.mark.slow
def test_a_repair_starts_from_the_last_good_rate_and_does_not_replace_a_better_model(cloud):
    pipeline = searching(0.0025, max_attempts=2, cache=True)
    assert run(pipeline).deployed
    for is_cached in (False, True):
        worse = run(pipeline, hyperparameters={"learning_rate": 50, "floor": 1.2})
        assert rates(worse) == ([0.0025] if is_cached else [50, 0.0025])
        assert (worse.status, worse.deployed) == ("SUCCEEDED", False)
        assert "The live model stays: its validation_loss is 0.659" in worse.note
    assert not run(pipeline, from_job=job_of(worse)).deployed
    assert run(pipeline, from_job=job_of(worse), compare=False).deployed


@pytest.mark.slow
def test_a_flat_first_attempt_keeps_its_model_but_does_not_replace_a_better_one(cloud):
    pipeline = searching(0.001, max_attempts=2)
    assert run(pipeline).deployed
    flat = run(pipeline, hyperparameters={"learning_rate": 1e-8, "floor": 3, "lines": 3})
    assert (flat.status, outcomes(flat), flat.deployed) == ("SUCCEEDED", ["Completed"] * 2, False)
    assert f"/{flat.attempts[0]['job_name']}/" in flat.model_data


@pytest.mark.slow
def test_an_only_attempt_that_is_in_doubt_does_not_replace_a_better_model(cloud):
    pipeline = searching(0.001, max_attempts=1)
    assert run(pipeline).deployed
    result = run(pipeline, hyperparameters={"learning_rate": 1})
    assert result.attempts[0]["detail"].startswith("in doubt: learning_rate is 1")
    assert (result.status, result.deployed) == ("SUCCEEDED", False)


def test_a_model_that_trails_the_last_good_one_is_trained_again_at_that_ones_rate(cloud):
    pipeline = searching(0.001, deploy=False)
    first = run(pipeline)
    assert (rates(first), "kept" in first.to_dict()) == ([0.001], False)
    assert first.attempts[0]["measures"] == {"loss": 0.5, "validation_loss": 0.5}
    second = run(pipeline, hyperparameters={"learning_rate": 0.02})
    assert (rates(second), outcomes(second)) == ([0.02, 0.001], ["Completed"] * 2)
    assert f"/{job_of(second)}/" in second.model_data


def test_a_model_whose_single_loss_cannot_be_checked_does_not_replace_a_better_one(cloud):
    pipeline = searching(0.001)
    assert run(pipeline).deployed
    assert "The live model stays" in run(pipeline, hyperparameters={"lines": 1}).note


def test_when_no_attempt_learned_anything_the_run_fails(cloud):
    result = run(searching(50, max_attempts=2), hyperparameters={"floor": 3, "lines": 3})
    assert (result.error, outcomes(result)) == ("RepairsExhausted", ["ExplodingLoss", "Completed"])
    assert "No attempt has learned anything" in result.cause
    assert (result.deployed, result.model_data) == (False, None)


def test_a_single_loss_is_called_unchecked_in_the_result_the_terminal_and_the_notification(cloud):
    pipeline, lines = searching(0.001, deploy=False), []
    pipeline.create()
    result = pipeline.execute(hyperparameters={"lines": 1}).wait(timeout=120, on_progress=lines.append)
    said = "unchecked: the log has a single loss. If the fit has epochs, print one for each"
    assert said in result.attempts[0]["detail"]
    assert said in result.note
    notifications = [line for line in lines if "notification:" in line]
    assert [line.count(said) for line in notifications] == [1]
    assert "".join([*(line for line in lines if line not in notifications), summary(result)]).count(said) == 1
    assert any(line.startswith("    completed  ") and "=" in line for line in lines)


def test_a_gated_fit_with_no_loss_is_not_called_unchecked(cloud, tmp_path):
    (script := tmp_path / "fit.py").write_text(
        "import os\nopen(os.environ['SM_MODEL_DIR'] + '/model', 'w').close()\nprint('accuracy=0.9')"
    )
    job = TrainingJob.from_script(script, metrics={"accuracy": r"accuracy=(\S+)"}, **SKLEARN)
    results = [
        run(RetrainingPipeline(job, pipeline_name="fit", deploy=False, gate=gate))
        for gate in (None, Gate("accuracy", minimum=0.5))
    ]
    assert ["unchecked" in (each.note or "") for each in results] == [True, False]


def test_a_ladder_of_your_own_ends_at_the_first_sound_attempt(cloud):
    rules, gate = [ExplodingLoss(Scale("learning_rate", 0.1))], Gate("loss", beat_live="lower")
    assert rates(run(searching(5, rules=rules, gate=gate))) == [5, 0.5]


def test_a_trial_on_doubt_that_crashes_does_not_cost_the_model(cloud):
    result = run(searching(1, search_on="doubt", deploy=False), hyperparameters={"crash_below": 0.5})
    assert (result.status, outcomes(result)) == ("SUCCEEDED", ["Completed", "Failed"])
    assert f"/{result.attempts[0]['job_name']}/" in result.model_data


def test_search_on_is_checked():
    with pytest.raises(InvalidTemplate, match='"fault" or "doubt"'):
        searching(0.1, search_on="always")
