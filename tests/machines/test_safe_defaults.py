"""A pipeline with only a job, its inputs and a name keeps a good model live."""

import json
import re
from pathlib import Path

import boto3
import pytest

from pipelines import (
    Autoscaling,
    Batch,
    DataCapture,
    Evaluation,
    Gate,
    RetrainingPipeline,
    Serving,
    SmokeTest,
    TrainingJob,
    TrainingPipeline,
)
from pipelines.local import faults
from pipelines.runs.progress import summary
from tests.support.fault_injector import FaultInjector
from tests.support.runs import (
    SKLEARN,
    ask,
    files_in,
    job_of,
    names_of,
    outcomes,
    put,
    run,
    split_job,
    toy_job,
)

SIGN = Path(__file__).parents[1] / "support/sign.py"
ROWS = "label,x\n" + "".join(f"{int(n > 0)},{n}\n" for n in range(-20, 21) if n)
DATA = {"train": "s3://lake/train/"}


@pytest.fixture(autouse=True)
def _rows(cloud):
    put("s3://lake/train/rows.csv", ROWS)


def sign_pipeline(template=RetrainingPipeline, **options):
    job = TrainingJob.from_script(SIGN, hyperparameters={"flaw": "none", "log": "ready"}, **SKLEARN)
    return template(job, **{"inputs": DATA, "pipeline_name": "live"} | options)


def toy_pipeline(**options):
    return TrainingPipeline(
        toy_job(), **{"inputs": DATA, "pipeline_name": "live", "serving": Serving("ml.m5.large")} | options
    )


def live_config():
    return boto3.client("sagemaker").describe_endpoint(EndpointName="live")["EndpointConfigName"]


def status_of(result):
    version = boto3.client("sagemaker").describe_model_package(ModelPackageName=result.model_package)
    return version["ModelApprovalStatus"]


@pytest.mark.parametrize("options", [{}, {"serving": Serving("ml.m5.large"), "rules": []}])
def test_a_loss_that_ends_as_nan_fails_the_run(options):
    result = run(sign_pipeline(TrainingPipeline, **options), hyperparameters={"log": "loss=0.5;loss=nan"})
    assert (result.error, names_of("Endpoint")) == ("TrainingFailed", [])
    assert re.search("loss (of|was) nan", result.cause)


@pytest.mark.slow
def test_no_flaw_of_a_silent_script_replaces_a_good_model(tmp_path):
    (data := tmp_path / "my rows.csv").write_text(ROWS)
    pipeline = sign_pipeline(inputs={"train": data})
    good = run(pipeline)
    assert (good.deployed, good.verdict["called"]) == (True, True)
    for flaw, error, said in [
        ("raises", "SmokeTestFailed", "the request that the live model answered"),
        ("nan", "SmokeTestFailed", "not finite"),
        ("many", "SmokeTestFailed", "a list is needed"),
        ("constant", None, "fit its training rows"),
    ]:
        result = run(pipeline, hyperparameters={"flaw": flaw})
        assert (result.error, result.deployed, live_config()) == (error, False, good.model_name)
        assert said in (result.cause or result.note)
    assert names_of("Endpoint") == ["live"]


@pytest.mark.slow
def test_a_first_model_that_answers_nothing_is_told_with_its_error():
    said = summary(run(sign_pipeline(), hyperparameters={"flaw": "raises"}))
    assert "but the model has answered no request" in said
    assert "the shapes do not match" in said


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"serving": Batch("ml.m5.large")}])
def test_the_logs_of_a_failed_staging_test_have_the_models_error(options):
    run(pipeline := sign_pipeline(**options))
    execution = pipeline.execute(hyperparameters={"flaw": "raises"})
    assert execution.wait(check=False).error == "SmokeTestFailed"
    assert "RuntimeError: the shapes do not match" in execution.logs()


@pytest.mark.slow
def test_a_worse_model_stays_out_until_the_notes_command_is_given():
    pipeline = sign_pipeline()
    run(pipeline, hyperparameters={"log": "{'eval_loss': 0.82, 'eval_f1': 0.70}"})
    worse = run(pipeline, hyperparameters={"log": "{'eval_loss': 1.19, 'eval_f1': 0.17}"})
    assert (worse.status, worse.deployed, worse.verdict["reason"]) == ("SUCCEEDED", False, "validation_score")
    assert worse.verdict["evidence"] == [
        {"metric": "validation_f1", "candidate": 0.17, "live": 0.7, "passed": False}
    ]
    assert "0.7, and the new model's is 0.17" in worse.note
    assert run(pipeline, **json.loads(re.search(r"\{.*\}", worse.note)[0])).deployed


def test_a_batch_model_answers_in_a_transform_first(calls):
    pipeline = sign_pipeline(serving=Batch("ml.m5.large"))
    assert run(pipeline).verdict["called"]
    assert calls.allows("live", "FindRequests", "s3:GetObject", "arn:aws:s3:::lake/train/rows.csv")
    result = run(pipeline, hyperparameters={"flaw": "raises"})
    assert (result.error, result.deployed, names_of("Endpoint")) == ("SmokeTestFailed", False, [])
    assert "the shapes do not match" in result.cause


@pytest.mark.slow
def test_captured_traffic_comes_before_the_live_releases_request(capsys):
    pipeline = sign_pipeline(serving=Serving("ml.m5.large", data_capture=DataCapture()))
    run(pipeline)
    boto3.client("sagemaker-runtime").invoke_endpoint(
        EndpointName="live", ContentType="text/csv", Body="1000"
    )
    result = run(pipeline, hyperparameters={"flaw": "overflows"})
    assert (result.error, "a captured request" in result.cause) == ("SmokeTestFailed", True)
    notified = capsys.readouterr().err
    assert ["shapes do not match" in text for text in (result.cause, notified)] == [True, False]
    assert "a captured request" in notified


def test_a_smoke_test_that_expects_nothing_still_refuses_nan():
    result = run(toy_pipeline(serving=Serving("ml.m5.large", smoke_test=SmokeTest("say,NaN", "text/csv"))))
    assert (result.error, names_of("Endpoint")) == ("SmokeTestFailed", [])


def test_a_model_with_no_known_request_bakes_under_an_alarm(cloud, calls):
    pipeline, alarms, make_call = toy_pipeline(inputs=None), [], calls.around
    first = run(pipeline)
    assert (first.verdict["called"], "was not called" in first.note) == (False, True)

    def ring(caller, operation, call):
        if operation == "UpdateEndpoint":
            alarms.extend(boto3.client("cloudwatch").describe_alarms()["MetricAlarms"])
            cloud.inject(faults.AlarmFires(alarms[0]["AlarmName"]))
        return make_call(caller, operation, call)

    calls.around = ring
    calls.granted.clear()  # The test's own call comes from within the machine's.
    second = pipeline.execute().wait(check=False)
    cloud.settle()
    assert (second.error, live_config()) == ("DeployFailed", first.model_name)
    assert {"Name": "EndpointConfigName", "Value": second.run} in alarms[0]["Dimensions"]
    assert boto3.client("cloudwatch").describe_alarms()["MetricAlarms"] == []


@pytest.mark.slow
def test_a_floor_on_an_evaluation_also_keeps_a_clearly_worse_model_out():
    gate = Gate(Evaluation("s3://lake/test/", "label").metric("accuracy"), minimum=0.3)
    put(
        "s3://lake/test/rows.csv",
        "label,x\n" + "".join(f"{int(n > 0)},{n + 0.5}\n" for n in range(-20, 21) if n),
    )
    pipeline = sign_pipeline(gate=gate)
    run(pipeline)
    result = run(pipeline, hyperparameters={"flaw": "constant"})
    assert (result.status, result.deployed, result.verdict["reason"]) == ("SUCCEEDED", False, "evaluation")


@pytest.mark.slow
def test_what_was_rolled_back_stays_out_and_is_rejected():
    pipeline = toy_pipeline(register=True, cache=True)
    first = run(pipeline)
    put("s3://lake/train/more.csv", "1,5\n")
    second = run(pipeline)
    assert (status_of(second), pipeline.rollback().model_name) == ("Approved", first.model_name)
    assert (status_of(first), status_of(second)) == ("Approved", "Rejected")
    for arguments in ({}, {"cache": False}):
        again = run(pipeline, **arguments)
        assert (again.deployed, again.verdict["reason"]) == (False, "rolled_back")
    assert run(pipeline, from_job=job_of(second)).deployed


@pytest.mark.slow
@pytest.mark.parametrize("state", ["Register Model", "Update Endpoint"])
def test_a_stopped_run_leaves_neither_an_approved_version_nor_its_model(cloud, calls, state):
    pipeline = toy_pipeline(register=True, inputs=None)
    first = run(pipeline)
    calls.around = FaultInjector("abort", state)
    assert run(pipeline).error == "Aborted"
    cloud.settle()
    versions = boto3.client("sagemaker").list_model_packages(ModelPackageGroupName="live")[
        "ModelPackageSummaryList"
    ]
    assert [each["ModelApprovalStatus"] for each in versions] == ["Rejected", "Approved"]
    assert ask("live") == job_of(first)


def test_a_first_release_that_is_stopped_during_the_switch_leaves_no_endpoint(cloud, calls):
    calls.around = FaultInjector("abort", "Create Endpoint")
    assert run(toy_pipeline(inputs=None)).error == "Aborted"
    cloud.settle()
    assert names_of("Endpoint") == []


@pytest.mark.slow
def test_a_rollback_brings_back_the_model_and_not_its_capture():
    capture = DataCapture(s3_uri="s3://lake/captured/")
    first = run(toy_pipeline(inputs=None, serving=Serving("ml.m5.large", data_capture=capture)))
    run(pipeline := toy_pipeline(inputs=None))
    pipeline.rollback()
    assert (ask("live"), files_in("s3://lake/captured/")) == (job_of(first), {})


def test_autoscaling_that_is_dropped_from_the_template_is_removed():
    run(toy_pipeline(inputs=None, serving=Serving("ml.m5.large", autoscaling=Autoscaling(2, 4))))
    assert run(toy_pipeline(inputs=None, serving=Serving("ml.c5.large"))).deployed
    targets = boto3.client("application-autoscaling").describe_scalable_targets(ServiceNamespace="sagemaker")
    (variant,) = boto3.client("sagemaker").describe_endpoint(EndpointName="live")["ProductionVariants"]
    assert (targets["ScalableTargets"], variant["CurrentInstanceCount"]) == ([], 1)


@pytest.mark.slow
def test_from_job_is_judged_on_the_inputs_and_the_split_of_its_own_run():
    put("s3://lake/new/rows.csv", ROWS)
    split = split_job("split", {"raw": "s3://lake/train/"}, outputs=("train", "test"))
    script = Evaluation.from_script(
        SIGN.with_name("threshold.py"), inputs={"test": split.output("test")}, metrics=["column"], **SKLEARN
    )
    gate = Gate(script.metric("column"), minimum=-1e9)
    pipeline = toy_pipeline(inputs={"train": split.output("train")}, gate=gate, deploy=False, serving=None)
    trained = run(pipeline, inputs={"raw": "s3://lake/new/"})
    again = run(pipeline, from_job=job_of(trained))
    assert (outcomes(again), again.steps[0]["outputs"]) == (["Completed"], trained.steps[0]["outputs"])
    assert again.lineage["data"]["raw"]["uri"] == "s3://lake/new/"
    afresh = run(pipeline, from_job=job_of(trained), inputs={"raw": "s3://lake/train/"})
    assert afresh.steps[0]["outputs"] != trained.steps[0]["outputs"]


@pytest.mark.parametrize(
    ("trained_on", "served_on"),
    [
        ("ml.p4d.24xlarge", "ml.g5.xlarge"),
        ("ml.g4dn.12xlarge", "ml.g4dn.xlarge"),
        ("ml.c5.xlarge", "ml.c5.xlarge"),
    ],
)
def test_an_endpoint_that_nobody_described_has_one_instance_with_at_most_one_gpu(trained_on, served_on):
    job = toy_job(
        job={"framework": "pytorch", "version": "2.6.0", "instance_type": trained_on, "instance_count": 2}
    )
    variant = TrainingPipeline(job).to_asl()["States"]["Prepare"]["Assign"]["serving"]["variant"]
    assert (variant["InstanceType"], variant["InitialInstanceCount"]) == (served_on, 1)


TICKETS = """
import argparse, csv, json, os, pathlib

def model_fn(folder):
    return json.loads(pathlib.Path(folder, "teams.json").read_text())

def input_fn(body, content_type):
    return json.loads(body)["texts"]

def predict_fn(texts, teams):
    return [teams.get(text.split()[0], "billing") for text in texts]

if __name__ == "__main__":
    rows = csv.DictReader(open(os.environ["SM_CHANNEL_TRAIN"] + "/rows.csv"))
    teams = {row["text"].split()[0]: row["team"] for row in rows}
    pathlib.Path(os.environ["SM_MODEL_DIR"], "teams.json").write_text(json.dumps(teams))
"""


@pytest.mark.slow
def test_a_model_that_takes_json_of_its_own_is_called_and_held_against_the_live_ones_rows(tmp_path):
    def released(source, teams):
        rows = (f"{n},{team}! it is about number {n},{team}\n" for n in range(30) for team in teams)
        put("s3://lake/train/rows.csv", "id,text,team\n" + "".join(rows))
        (script := tmp_path / "tickets.py").write_text(source)
        return run(
            RetrainingPipeline(TrainingJob.from_script(script, **SKLEARN), inputs=DATA, pipeline_name="live")
        )

    teams = ["billing", "shipping", "tech"]
    good = released(TICKETS, teams)
    assert (good.deployed, good.verdict["called"]) == (True, True)
    typo = released(TICKETS.replace("text.split()[0], ", "txet, "), teams)
    assert (typo.error, "Correct its serving code" in typo.cause) == ("SmokeTestFailed", True)
    partial = released(TICKETS, ["billing", "tech"])
    assert (partial.deployed, "the class 'shipping'" in partial.note) == (False, True)
    assert live_config() == good.model_name
