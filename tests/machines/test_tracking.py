"""`tracking=MLflow(...)`, against a real server."""

import hashlib
import math
import socket
from collections import Counter

import pytest

from pipelines import (
    Evaluation,
    Gate,
    GraphPipeline,
    MLflow,
    Release,
    RetrainingPipeline,
    Train,
    TrainingJob,
    TrainingPipeline,
    Tuning,
)
from pipelines.runs.progress import summary
from tests.support.mlflow_server import curve, mlflow_server, proxy, quiet_mlflow, runs_in
from tests.support.runs import describe_job, eventually, job_of, outcomes, put, run, toy_job

slow = pytest.mark.slow
ARN = "arn:aws:sagemaker:eu-west-1:123456789012:{}/team"
LOGS_FOR_ITSELF = """
import mlflow, os
with mlflow.start_run():
    mlflow.log_param("learning_rate", "1e-1")
    for step, loss in enumerate([2, 1, 0.5]):
        mlflow.log_metric("loss", loss, step=step)
        print(f"epoch {step} loss={loss}")
open(os.environ["SM_MODEL_DIR"] + "/model", "w").close()
"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("mlflow")) as url:
        yield url


def family(url, experiment, result):
    """The parent run, and its children by name."""
    runs = runs_in(url, experiment)
    parent = runs.pop(result.run)
    assert {each["tags"]["mlflow.parentRunId"] for each in runs.values()} == {parent["run_id"]}
    return parent, runs


def test_a_server_that_is_out_of_reach_fails_no_run_and_the_script_is_not_sent_to_it(cloud):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        tracking = MLflow(f"http://127.0.0.1:{deaf.getsockname()[1]}")
        result = run(RetrainingPipeline(toy_job(), pipeline_name="toy", deploy=False, tracking=tracking))
    assert (result.status, outcomes(result)) == ("SUCCEEDED", ["Completed"])
    assert "got no reply" in result.tracking["problem"]
    assert "MLflow could not be reached" in summary(result)
    assert "Environment" not in describe_job(job_of(result))


@slow
def test_a_graph_has_a_parent_with_its_decision_and_a_child_with_each_attempts_curves(cloud, url):
    put("s3://lake/test/rows.csv", "label,order,p\n" + "1,say,0.9\n0,say,0.1\n" * 4)
    put("s3://lake/train/rows.csv", "1\n")
    job = toy_job(learning_rate=2, hub_token="hidden")
    model = Train(job, {"train": "s3://lake/train/"}, name="model", max_attempts=2)
    gate = Gate(Evaluation("s3://lake/test/", "label").metric("accuracy"), minimum=0.5)
    beside = Train(toy_job(), name="beside")
    result = run(
        GraphPipeline(Release(model, gate=gate), beside, pipeline_name="graph", tracking=MLflow(url))
    )
    parent, children = family(url, "graph", result)

    assert (parent["status"], parent["run_id"]) == ("FINISHED", result.tracking["run_id"])
    assert parent["tags"]["endpoint_name"] == result.endpoint_name == "graph"
    assert (parent["tags"]["deployed"], parent["tags"]["verdict.reason"]) == ("true", "no_live_model")
    assert parent["tags"]["lineage.data.train.fingerprint"] == result.lineage["data"]["train"]["fingerprint"]
    assert parent["metrics"]["evaluation.metrics.accuracy.candidate"] == 1
    assert children.keys() == {each["job_name"] for each in result.attempts}
    bad, good = (children[each["job_name"]] for each in result.attempts if each["step"] == "model")
    assert (bad["status"], bad["tags"]["pipelines.outcome"], good["status"]) == (
        "FAILED",
        "ExplodingLoss",
        "FINISHED",
    )
    assert bad["params"] == {"learning_rate": "2", "hub_token": "***"}
    assert math.isnan(float(curve(url, bad, "loss")[2]))
    assert curve(url, good, "loss") == [round(2.3 / step, 4) for step in range(1, 41)]
    assert good["metrics"]["accuracy"] == parent["metrics"]["accuracy"] == 0.95


@slow
def test_a_script_that_logs_for_itself_lands_in_its_attempts_run(cloud, url, tmp_path):
    (script := tmp_path / "own.py").write_text(LOGS_FOR_ITSELF)
    job = TrainingJob.from_script(
        script, hyperparameters={"learning_rate": 0.1}, environment=quiet_mlflow(), image="mine:1"
    )
    result = run(TrainingPipeline(job, pipeline_name="own", deploy=False, tracking=MLflow(url, "by-name")))
    (child,) = family(url, "by-name", result)[1].values()
    assert (child["params"], curve(url, child, "loss")) == ({"learning_rate": "1e-1"}, [2, 1, 0.5])
    assert child["tags"]["pipelines.outcome"] == "Completed"


@slow
def test_a_script_that_sets_another_experiment_is_not_made_to_fail(cloud, url, tmp_path):
    (script := tmp_path / "own.py").write_text(
        LOGS_FOR_ITSELF.replace("with ", "mlflow.set_experiment('its')\nwith ")
    )
    job = TrainingJob.from_script(script, environment=quiet_mlflow(), image="mine:1")
    result = run(TrainingPipeline(job, pipeline_name="elsewhere", deploy=False, tracking=MLflow(url)))
    child, (its,) = family(url, "elsewhere", result)[1][job_of(result)], runs_in(url, "its").values()
    assert (result.status, its["tags"]["mlflow.parentRunId"]) == ("SUCCEEDED", child["run_id"])
    assert curve(url, child, "loss") == [2, 1, 0.5]


@slow
def test_lost_replies_make_no_second_run_and_no_second_point(cloud, url):
    with proxy(url) as server:
        seen = Counter()
        server.fault = lambda path: (
            seen.update([path]) or ("lost" if "create" in path or seen[path] == 2 else None)
        )
        result = run(
            RetrainingPipeline(toy_job(), pipeline_name="lost", deploy=False, tracking=MLflow(server.url))
        )
    parent, children = family(url, "lost", result)
    assert (parent["status"], len(curve(url, children[job_of(result)], "loss"))) == ("FINISHED", 40)
    assert seen["/api/2.0/mlflow/runs/create"] == 2


@slow
def test_a_server_that_comes_back_gets_all_and_curves_show_while_the_job_runs_until_an_abort(cloud, url):
    with proxy(url) as server:
        server.fault = lambda path: "down"
        late = RetrainingPipeline(
            toy_job(sleep=100), pipeline_name="late", deploy=False, tracking=MLflow(server.url)
        )
        late.create()
        execution = late.execute()
        eventually(lambda: len(server.requests) > 6)
        server.fault = lambda path: None
        eventually(lambda: sum("log-batch" in each[1] for each in server.requests) > 2)
        (running,) = runs_in(url, "late").values()
        assert (running["status"], len(curve(url, running, "loss"))) == ("RUNNING", 40)
        execution.stop()
        result = execution.wait(check=False)
        cloud.settle()
    parent, children = family(url, "late", result)
    assert [each["status"] for each in (parent, *children.values())] == ["KILLED", "KILLED"]


@slow
def test_each_trial_is_a_child(cloud, url):
    tuning = Tuning({"learning_rate": [0.1, 0.5, 2]}, maximize="accuracy", strategy="Grid")
    result = run(
        TrainingPipeline(toy_job(), tuning=tuning, pipeline_name="tuned", deploy=False, tracking=MLflow(url))
    )
    children = family(url, "tuned", result)[1].values()
    assert {each["params"]["learning_rate"]: each["status"] for each in children} == {
        "0.1": "FINISHED",
        "0.5": "FINISHED",
        "2": "FAILED",
    }
    assert all(len(curve(url, each, "loss")) == 40 for each in children)


@slow
@pytest.mark.parametrize(
    ("kind", "service", "header"),
    [
        ("mlflow-tracking-server", "sagemaker-mlflow", "x-mlflow-sm-tracking-server-arn"),
        ("mlflow-app", "sagemaker", "x-sm-mlflow-app-arn"),
    ],
)
def test_with_an_arn_our_calls_and_the_plugins_are_signed_alike_and_allowed(
    cloud, url, tmp_path, monkeypatch, kind, service, header
):
    (script := tmp_path / "own.py").write_text(LOGS_FOR_ITSELF)
    job = TrainingJob.from_script(script, environment=quiet_mlflow(), image="mine:1")
    pipeline = TrainingPipeline(job, pipeline_name=kind, deploy=False, tracking=MLflow(ARN.format(kind)))
    with proxy(url) as server:
        monkeypatch.setenv("SAGEMAKER_MLFLOW_CUSTOM_ENDPOINT", server.url)
        result = run(pipeline)
    assert curve(url, family(url, kind, result)[1][job_of(result)], "loss") == [2, 1, 0.5]

    plan, called = pipeline.plan(), {True: set(), False: set()}
    for _, path, headers, body in server.requests:
        assert (headers[header], f"/eu-west-1/{service}/aws4_request" in headers["Authorization"]) == (
            ARN.format(kind),
            True,
        )
        assert headers["X-Amz-Content-SHA256"] == hashlib.sha256(body or b"").hexdigest()
        called["urllib" in headers["User-Agent"]].add(action_of(kind, path))
    track = next(each for each in plan.functions if each.name == "Track")
    ours, scripts = (
        {action for each in statements if each.resources == [ARN.format(kind)] for action in each.actions}
        for statements in (track.statements, plan.sagemaker_statements)
    )
    assert called[True] == ours
    assert set() < called[False] <= scripts


def action_of(kind, path):
    call = path.partition("/mlflow/")[2].partition("?")[0]
    names = {
        "experiments/get-by-name": "GetExperimentByName",
        "experiments/get": "GetExperiment",
        "experiments/create": "CreateExperiment",
        "runs/search": "SearchRuns",
        "runs/log-parameter": "LogParam",
        **{f"runs/{verb}": f"{verb.title()}Run" for verb in ("create", "get", "update")},
        **{f"runs/{verb}": verb.title().replace("-", "") for verb in ("log-batch", "log-metric", "set-tag")},
    }
    return "sagemaker:CallMlflowAppApi" if kind == "mlflow-app" else f"sagemaker-mlflow:{names[call]}"
