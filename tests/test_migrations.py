"""What earlier releases stored is read in today's shape."""

import json

import boto3
import pytest
from botocore.exceptions import ClientError

from pipelines import RetrainingPipeline, migrations
from pipelines.local import LocalCloud
from pipelines.runs import history
from tests.support.runs import toy_job

METRICS = [{"Name": "auc", "Regex": "auc=(.+)"}]


def recipe(image, **defaults):
    algorithm = {"TrainingImage": image, "MetricDefinitions": METRICS}
    return {"defaults": {"request": {"AlgorithmSpecification": algorithm}, **defaults}, "serving": None}


def test_a_folder_that_names_its_functions_by_module_opens_and_calls_them(tmp_path):
    with LocalCloud(tmp_path):
        pass
    functions = {"old-clean": {"module": "clean_up", "timeout": 60}}
    table = {"role": "Releases", "name": "old-releases", "keeps_data": False}
    stored = {
        "name": "old",
        "bucket": "pipelines-local",
        "functions": functions,
        "rules": {},
        "tables": [table],
    }
    (tmp_path / "deployments").mkdir(exist_ok=True)
    (path := tmp_path / "deployments/old.json").write_text(json.dumps(stored))

    with LocalCloud(tmp_path):
        reply = json.load(boto3.client("lambda").invoke(FunctionName="old-clean", Payload=b"{}")["Payload"])
    assert "functions/clean_up.py" in "".join(reply["stackTrace"])
    assert json.loads(path.read_text()) == stored


def test_a_deployment_of_today_is_unchanged():
    function = {"handler": "mine.handler", "timeout": 5, "user_code": {"mine": "..."}}
    stored = {
        "name": "new",
        "functions": {"f": function},
        "tables": [],
        "triggers": {"machine": "arn"},
        "machine_format": 3,
    }
    assert migrations.local_deployment(stored) == stored


def test_a_stopped_run_of_format_1_has_a_result_and_its_jobs():
    attempt = {"job_name": "old-1", "outcome": "InProgress", "hyperparameters": {}}
    variables = {"run": {"name": "old"}, "attempt": attempt, "release": {"deployed": False, "note": "kept"}}
    assigned = {name: json.dumps(value) for name, value in variables.items()}
    events = [{"stateExitedEventDetails": {"assignedVariables": assigned}}]

    result = history.result({"status": "ABORTED", "name": "old"}, events)
    assert (result.steps, result.note, result.attempts[0]["outcome"]) == ([], "kept", "Aborted")
    assert [name for name, _ in history.logged_jobs(history.last_values(events))] == ["old-1"]


def test_a_recipe_with_metrics_only_in_its_request_gains_them():
    defaults = migrations.recipe_variables(recipe("ecr/sagemaker-scikit-learn:1.2-1"))["defaults"]
    assert defaults["metrics"] == {"auc": "auc=(.+)"}
    assert defaults["request"]["AlgorithmSpecification"]["MetricDefinitions"] == METRICS


def test_an_xgboost_recipe_sends_no_metric_definitions():
    defaults = migrations.recipe_variables(recipe("ecr/sagemaker-xgboost:1.7-1"))["defaults"]
    assert defaults["metrics"] == {"auc": "auc=(.+)"}
    assert "MetricDefinitions" not in defaults["request"]["AlgorithmSpecification"]


def test_a_recipe_of_today_is_unchanged():
    stored = recipe("ecr/pytorch-training:2.1", metrics={"f1": "f1=(.+)"})
    assert migrations.recipe_variables(stored) == stored


def test_a_release_with_no_answers_gets_what_its_jobs_log_showed():
    def record(stored):
        return migrations.release_record("a", stored, lambda _: "job", lambda _: {"training_loss": 1, "m": 0})

    assert record({}) == {"run": "a", "job": "job", "metrics": {"training_loss": 1, "m": 0}, "answers": {}}
    assert record({"job": "own", "metrics": {"m": 2}})["metrics"] == {"training_loss": 1, "m": 2}
    assert record({"answers": {}, "metrics": {}}) == {"answers": {}, "metrics": {}}


def test_a_machine_of_an_earlier_release_is_deployed_again_before_it_runs(cloud):
    arn = (pipeline := RetrainingPipeline(toy_job(), pipeline_name="old", deploy=False)).create()
    (path,) = (cloud.root / "deployments").iterdir()
    stored = json.loads(path.read_text())
    del stored["machine_format"]
    path.write_text(json.dumps(stored))
    with pytest.raises(ClientError, match="An earlier version of the library deployed old"):
        boto3.client("stepfunctions").start_execution(stateMachineArn=arn)
    assert pipeline.execute().wait().model_data


def test_a_stopped_run_of_format_2_has_its_steps():
    step = {"name": "split", "job_name": "old-split", "outcome": "InProgress", "cached": False, "outputs": {}}
    variables = {"run": {"name": "old", "format": 2}, "release": {"deployed": False, "steps": [step]}}
    assigned = {name: json.dumps(value) for name, value in variables.items()}
    events = [{"stateExitedEventDetails": {"assignedVariables": assigned}}]

    result = history.result({"status": "ABORTED", "name": "old"}, events)
    assert result.steps == [step | {"outcome": "Aborted"}]
    assert [job for job, _ in history.logged_jobs(history.last_values(events))] == ["old-split"]
