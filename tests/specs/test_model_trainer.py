"""A sagemaker 3 `ModelTrainer`. tests/package runs these in an environment that has version 3."""

import json
import shutil

import boto3
import pytest

pytest.importorskip("sagemaker.train", reason="needs sagemaker 3")

from sagemaker.core.helper.session_helper import Session
from sagemaker.core.training.configs import (
    Compute,
    InputData,
    MetricDefinition,
    Networking,
    OutputDataConfig,
    SourceCode,
    StoppingCondition,
)
from sagemaker.train import ModelTrainer

from pipelines import MANAGED_ROLE, Gate, InferencePipeline, RetrainingPipeline, TrainingPipeline
from pipelines.local import faults
from pipelines.specs.jobs.trainer import MANAGED_OUTPUT
from tests.support.runs import TOY, ask, describe_job, job_of, outcomes, run

IMAGE = "683313688378.dkr.ecr.us-east-1.amazonaws.com/sagemaker-scikit-learn:1.2-1-cpu-py3"


@pytest.fixture
def trainer(cloud, tmp_path, monkeypatch):
    monkeypatch.setenv("SAGEMAKER_VALIDATE_ROLE", "false")
    (code := tmp_path / "code").mkdir()
    shutil.copy(TOY, code)

    def build(**arguments):
        usual = {
            "training_image": IMAGE,
            "role": MANAGED_ROLE,
            "source_code": SourceCode(source_dir=str(code), entry_script="toy.py"),
            "compute": Compute(instance_type="ml.m5.large", instance_count=1),
            "output_data_config": OutputDataConfig(s3_output_path=MANAGED_OUTPUT),
            "hyperparameters": {"learning_rate": 0.1},
        }
        return ModelTrainer(**usual | arguments)

    return build


def test_it_is_repaired_gated_and_served(trainer):
    mine = trainer(hyperparameters={"learning_rate": 50})
    mine.with_metric_definitions([MetricDefinition(name="accuracy", regex=r"accuracy=(\S+)")])
    result = run(RetrainingPipeline(mine, pipeline_name="three", gate=Gate("accuracy", minimum=0.9)))
    assert outcomes(result) == ["ExplodingLoss", "Completed"]
    assert (ask("three"), mine.hyperparameters) == (job_of(result), {"learning_rate": 50})


def test_the_request_is_the_one_that_train_sends(cloud, trainer):
    (s3 := boto3.client("s3")).create_bucket(Bucket="lake")
    s3.put_object(Bucket="lake", Key="train/rows.csv", Body=b"1")
    mine = trainer(
        role="arn:aws:iam::123456789012:role/trainer",
        sagemaker_session=Session(default_bucket="lake"),
        output_data_config=OutputDataConfig(s3_output_path="s3://lake/out", kms_key_id="alias/key"),
        compute=Compute(instance_type="ml.m5.large", instance_count=2, keep_alive_period_in_seconds=60),
        networking=Networking(
            subnets=["subnet-1"], security_group_ids=["sg-1"], enable_network_isolation=True
        ),
        stopping_condition=StoppingCondition(max_runtime_in_seconds=600),
        environment={"A": "1"},
    )
    inputs = [InputData(channel_name="train", data_source="s3://lake/train/", content_type="text/csv")]
    cloud.inject(faults.JobFails("ClientError: Only the request matters.", times=None))
    ours = describe_job(job_of(run(TrainingPipeline(mine, inputs=inputs, deploy=False))))

    # What train() sends, without the telemetry that it would send too.
    request = mine._create_training_job_args(input_data_config=inputs, boto3=True)
    boto3.client("sagemaker").create_training_job(**request)
    theirs = describe_job(request["TrainingJobName"])
    for job in (ours, theirs):
        job["InputDataConfig"] = {each.pop("ChannelName"): each for each in job["InputDataConfig"]}
        for name in ("code", "sm_drivers"):
            del job["InputDataConfig"][name]["DataSource"]["S3DataSource"]["S3Uri"]
    fields = request.keys() - {"TrainingJobName", "Tags"}
    assert len(fields) > 8
    assert {key: ours.get(key) for key in fields} == {key: theirs.get(key) for key in fields}


def test_local_input_data_reaches_the_script_and_a_run_cannot_replace_its_code(trainer, tmp_path):
    (data := tmp_path / "rows.csv").write_text("the rows")
    (tmp_path / "code" / "read.py").write_text(
        "import os, sys\nprint(sys.argv[1:], open(os.environ['SM_CHANNEL_TRAIN'] + '/rows.csv').read())"
    )
    mine = trainer(source_code=SourceCode(source_dir=str(tmp_path / "code"), entry_script="read.py"))
    pipeline = TrainingPipeline(
        mine, inputs=InputData(channel_name="train", data_source=str(data)), deploy=False
    )
    pipeline.create()
    (execution := pipeline.execute(hyperparameters={"word": "a b"})).wait()
    assert "['--learning_rate', '0.1', '--word', 'a b'] the rows" in execution.logs()
    for channel in ("code", "sm_drivers"):
        assert run(pipeline, inputs={channel: "s3://lake/mine/"}).error == "InvalidInput"


def test_it_works_as_a_preprocessor(trainer, tmp_path):
    (data := tmp_path / "rows.csv").write_text("1\n")
    pipeline = InferencePipeline(trainer(), trainer(), {"train": data})
    assert ask((result := run(pipeline)).endpoint_name) == job_of(result)
    assert "pipelines_managed" not in json.dumps(pipeline.to_asl())
