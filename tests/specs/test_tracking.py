import pytest

from pipelines import InvalidTemplate, MLflow, TrainingPipeline
from pipelines.functions.lib.mlflow_api import MLflowError, key_for, request_for
from tests.support.runs import toy_job

ARN = "arn:aws:sagemaker:eu-west-1:123456789012:{}/team"


@pytest.mark.parametrize(
    "uri", ["", None, "localhost:5000", "sqlite:///mlflow.db", "./mlruns", "http://a b", ARN.format("model")]
)
def test_a_uri_is_a_server_or_sagemakers_arn(uri):
    with pytest.raises(InvalidTemplate, match="Give a server's URL"):
        MLflow(uri)


def test_a_password_is_refused_and_not_repeated():
    with pytest.raises(InvalidTemplate, match="has a user or a password") as error:
        MLflow("https://me:hunter2@mlflow.example")
    assert "hunter2" not in str(error.value)


def test_tracking_is_an_mlflow():
    with pytest.raises(InvalidTemplate, match="an MLflow"):
        TrainingPipeline(toy_job(), tracking="http://127.0.0.1:5000")


@pytest.mark.parametrize(
    ("kind", "host"),
    [
        ("mlflow-tracking-server", "eu-west-1.experiments.sagemaker.aws"),
        ("mlflow-app", "mlflow.sagemaker.eu-west-1.app.aws"),
    ],
)
def test_an_arn_has_its_host_which_the_local_cloud_never_calls(monkeypatch, kind, host):
    request = request_for(ARN.format(kind), "experiments/get-by-name", {"experiment_name": "a b"}, "GET")
    assert request.full_url == f"https://{host}/api/2.0/mlflow/experiments/get-by-name?experiment_name=a%20b"
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    with pytest.raises(MLflowError, match="never calls AWS"):
        request_for(ARN.format(kind), "runs/search", {})


def test_any_name_becomes_a_key_that_mlflow_takes():
    names = ["ndcg@10", "eval/loss", "validation:auc", "../a", "a//b"]
    assert list(map(key_for, names)) == ["ndcg_10", "eval/loss", "validation_auc", "_._a", "a__b"]
