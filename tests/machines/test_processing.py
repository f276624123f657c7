"""Processing jobs feed training and each other."""

import boto3
import pytest

from pipelines import ProcessingJob, RetrainingPipeline, TrainingPipeline, WorkflowTemplate
from pipelines.asl.sdk import states
from pipelines.runs.report import report_html
from pipelines.stages import Process, Stage, Training
from tests.support.fault_injector import FaultInjector
from tests.support.runs import (
    SKLEARN,
    describe_job,
    eventually,
    job_of,
    names_of,
    put,
    read,
    run,
    split_job,
    toy_job,
)

RAW = {"raw": "s3://lake/raw/"}


@pytest.fixture(autouse=True)
def _lake(cloud):
    put("s3://lake/raw/rows.csv", "a\n")


def trains_on(output, template=TrainingPipeline, **options):
    return template(toy_job(), inputs={"train": output}, **{"pipeline_name": "p", "deploy": False} | options)


def data_of(job_name, channel="train"):
    channels = {each["ChannelName"]: each for each in describe_job(job_name)["InputDataConfig"]}
    return channels[channel]["DataSource"]["S3DataSource"]["S3Uri"]


@pytest.mark.slow
def test_jobs_run_once_in_the_order_of_their_references_and_a_retrain_reuses_them():
    first = split_job("first", RAW, ["left", "right"], ["--tag", "1"])
    left = split_job("left", {"rows": first.output("left")}, ["rows"], ["--tag", "L"])
    join = split_job("join", {"a": left.output("rows"), "b": first.output("right")}, arguments=["--tag", "J"])
    pipeline = trains_on(join.output("train"), RetrainingPipeline, tags={"team": "ml"})
    pipeline.create()
    said = []
    execution = pipeline.execute(hyperparameters={"learning_rate": 5})
    result = execution.wait(on_progress=said.append)

    assert [(step["name"], step["outcome"]) for step in result.steps] == [
        (name, "Completed") for name in ("first", "left", "join")
    ]
    assert len(names_of("ProcessingJob")) == 3 < 2 + len(result.attempts)
    (data,) = {data_of(each["job_name"]) for each in result.attempts}
    assert (data, read(f"{data}rows.csv")) == (result.steps[2]["outputs"]["train"], "a1LJ\na1J\n")
    sagemaker = boto3.client("sagemaker")
    arn = sagemaker.describe_processing_job(ProcessingJobName=result.steps[0]["job_name"])["ProcessingJobArn"]
    assert {"Key": "team", "Value": "ml"} in sagemaker.list_tags(ResourceArn=arn)["Tags"]
    assert f"Step join: {result.steps[2]['job_name']}" in said
    assert "read 2 lines" in execution.logs()
    assert result.steps[1]["job_name"] in report_html(boto3.client, execution.execution_arn)


def test_a_runs_inputs_reach_a_processing_job_and_from_job_skips_it(tmp_path):
    pipeline = trains_on(split_job("split", RAW).output("train"))
    assert pipeline.plan().functions == []
    (tmp_path / "new.csv").write_text("new\n")
    result = run(pipeline, inputs={"raw": tmp_path / "new.csv"})
    assert read(f"{data_of(job_of(result))}rows.csv") == "new\n"
    assert run(pipeline, from_job=job_of(result)).steps == []
    for name in ("train", "code"):
        assert "It has: raw." in run(pipeline, inputs={name: "s3://lake/raw/"}).cause


@pytest.mark.parametrize(
    ("data", "arguments", "words"),
    [
        ("s3://lake/crash/", [], "ZeroDivisionError: the split broke"),
        ("s3://lake/nothing/", [], 'The input "raw" is empty.'),
        ("s3://lake/raw/", ["--skip", "train"], 'left its output "train" empty'),
    ],
)
def test_a_failed_job_ends_the_run_before_any_training(data, arguments, words):
    put("s3://lake/crash/rows.csv", "crash\n")
    result = run(trains_on(split_job("split", {"raw": data}, ["train", "unused"], arguments).output("train")))
    assert (result.error, names_of("TrainingJob")) == ("ProcessingFailed", [])
    assert result.cause.startswith("The step split in job ")
    assert words in result.cause
    assert ("failed: its script ended with exit code 1\n" in result.cause) == ("crash" in data)


def test_a_stage_of_the_users_runs_a_job_on_the_model_also_for_from_job():
    split = split_job("split", RAW, ["train", "test"])

    class Sign(Stage):
        def add_to(self, flow, model):
            job = split_job("sign", {"rows": split.output("test")}, ["signature"])
            flow.result(
                "signature", flow.run_job("Sign", job, inputs={"model": model.artifact}).output("signature")
            )
            return model

    pipeline = trains_on(split.output("train"), after_training=[Sign()])
    first = run(pipeline)
    again = run(pipeline, from_job=job_of(first))
    assert [step["name"] for step in again.steps] == ["split", "Sign"]
    assert again.to_dict()["signature"] == again.signature != first.signature
    assert read(f"{again.signature}rows.csv").endswith("a\n")


class TwoOfEach(WorkflowTemplate):
    def stages(self, job):
        clean = split_job("clean", RAW)
        split = split_job("split", {"clean": clean.output("train")})

        class Student(Stage):
            def add_to(self, flow, model):
                inputs = {"train": split.output("train"), "teacher": model.artifact}
                return flow.add_stage(Training(toy_job(), inputs, name="Student"), model)

        return [Process(clean), Training(toy_job(), RAW, name="Teacher"), Student()]


def test_a_template_with_two_processing_jobs_and_two_training_stages():
    result = run(TwoOfEach(pipeline_name="two"))
    teacher, student = (each["job_name"] for each in result.attempts)
    assert ([step["name"] for step in result.steps], result.status) == (["clean", "split"], "SUCCEEDED")
    assert data_of(student, "teacher") == describe_job(teacher)["ModelArtifacts"]["S3ModelArtifacts"]
    assert result.model_data == describe_job(student)["ModelArtifacts"]["S3ModelArtifacts"]


@pytest.mark.slow
def test_an_abort_at_any_call_of_such_a_template_leaves_nothing_running(cloud, calls):
    pipeline, aborted = TwoOfEach(pipeline_name="two"), 0
    for task in pipeline.plan().tasks:
        if not task.state_id.split(": ")[-1].startswith(("Find", "Read")):
            calls.around = FaultInjector("abort", task.state_id)
            assert run(pipeline).error == "Aborted"
            cloud.settle()
            assert [name for kind in ("ProcessingJob", "TrainingJob") for name in running(kind)] == []
            aborted += 1
    assert aborted == 10


def running(kind):
    return names_of(kind, StatusEquals="InProgress")


def test_stopping_a_run_stops_its_processing_job():
    put("s3://lake/raw/rows.csv", "sleep\n")
    (pipeline := trains_on(split_job("split", RAW).output("train"))).create()
    execution = pipeline.execute()
    eventually(lambda: "read 1 lines" in execution.logs())
    execution.stop()
    eventually(lambda: names_of("ProcessingJob", StatusEquals="Stopped"))
    assert execution.wait(check=False).steps[0]["outcome"] == "Aborted"
    assert "KeyboardInterrupt" in execution.logs()


def test_a_users_own_sync_step_runs_and_pip_changes_nothing():
    command = (
        "pip uninstall --yes pytest && python -m pip install nothing && echo $0 > /opt/ml/processing/out/x"
    )
    output = {"S3Uri": "s3://lake/out", "LocalPath": "/opt/ml/processing/out", "S3UploadMode": "EndOfJob"}
    request = ProcessingJob(
        {
            "AppSpecification": {"ImageUri": "image", "ContainerEntrypoint": ["sh", "-c", command, "hello"]},
            "ProcessingResources": {
                "ClusterConfig": {"InstanceType": "ml.m5.large", "InstanceCount": 1, "VolumeSizeInGB": 1}
            },
            "ProcessingOutputConfig": {"Outputs": [{"OutputName": "out", "S3Output": output}]},
            "RoleArn": "arn:aws:iam::123456789012:role/own",
        }
    ).request
    step = states.Task(
        "Own",
        resource="arn:aws:states:::sagemaker:createProcessingJob.sync",
        parameters=request | {"ProcessingJobName": "own"},
    )
    assert run(trains_on("s3://lake/raw/", before_training=step)).status == "SUCCEEDED"
    assert read("s3://lake/out/x") == "hello\n"


def test_a_changed_helper_module_is_not_run_from_old_bytecode(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path / "bytecode"))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    (code := tmp_path / "code").mkdir()
    (code / "main.py").write_text("import helper; print('limit', helper.LIMIT)")

    class Once(WorkflowTemplate):
        def stages(self, _):
            return [Process(ProcessingJob.from_script("main.py", source_dir=code, **SKLEARN))]

    for limit in (10, 20):
        (code / "helper.py").write_text(f"LIMIT = {limit}")
        (pipeline := Once(pipeline_name="once")).create()
        (execution := pipeline.execute()).wait()
        assert f"limit {limit}" in execution.logs()
