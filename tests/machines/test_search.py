"""A search compares attempts and releases the best, unless the live model is clearly better."""

from pathlib import Path

import boto3
import pytest

from pipelines import InvalidTemplate, RetrainingPipeline, TrainingJob
from pipelines.runs.report import report_html
from tests.support.runs import outcomes, run


def searching(rate, **options):
    job = TrainingJob.from_script(
        str(Path(__file__).with_name("search_script.py")),
        framework="sklearn",
        version="1.2-1",
        hyperparameters={"learning_rate": rate, "floor": 0.5, "crash_below": 0},
    )
    return RetrainingPipeline(job, pipeline_name="search", **options)


def rates(result):
    return [float(each["hyperparameters"]["learning_rate"]) for each in result.attempts]


def test_the_best_attempt_is_released_and_a_worse_repair_does_not_replace_it(cloud):
    pipeline = searching(50, max_attempts=4)
    pipeline.create()
    result = (execution := pipeline.execute()).wait(timeout=120)
    assert rates(result) == [50, 0.03, 0.003, 0.0003]
    best = result.attempts[2]["job_name"]
    assert result.deployed
    assert f"/{best}/" in result.model_data
    assert best in result.note
    assert report_html(boto3.client, execution.execution_arn).count("3: rate 0.003, kept") == 2

    worse = run(pipeline, hyperparameters={"floor": 1.2})
    assert (worse.status, worse.deployed) == ("SUCCEEDED", False)
    assert "its validation_loss is 0.5" in worse.note


def test_a_trial_on_doubt_that_crashes_does_not_cost_the_model(cloud):
    result = run(searching(1, search_on="doubt", deploy=False), hyperparameters={"crash_below": 0.5})
    assert (result.status, outcomes(result)) == ("SUCCEEDED", ["Completed", "Failed"])
    assert f"/{result.attempts[0]['job_name']}/" in result.model_data


def test_search_on_is_checked():
    with pytest.raises(InvalidTemplate, match='"fault" or "doubt"'):
        searching(0.1, search_on="always")
