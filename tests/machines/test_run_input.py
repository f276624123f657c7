"""What a run's input may say, and that all of a user's text stays text."""

import json

import pytest

from pipelines import (
    InvalidInput,
    InvalidTemplate,
    RetrainingPipeline,
    Serving,
    SmokeTest,
    TrainingJob,
    TrainingPipeline,
)
from tests.support.runs import TOY, describe_job, job_of, names_of, put, run, toy_estimator, toy_job

ODD_TEXTS = [
    "{% $states.context.Execution.Id %}",
    "${Bucket}",
    "$.input",
    "{{resolve:ssm:secret}}",
    "a\"b'c\\d <<text>> é😀 $1",
]
BAD_INPUTS = [
    ([], "must be a JSON object"),
    ("text", "must be a JSON object"),
    ({"hyperparamters": {}}, 'unknown key "hyperparamters"'),
    ({"job_name": "linear_learner"}, "job_name is linear_learner"),
    ({"job_name": "x" * 70}, "Use 1 to"),
    ({"job_name": "fine\n"}, "job_name is fine"),
    ({"job_name": 7}, "job_name is 7"),
    ({"hyperparameters": "lr=1"}, "Give an object"),
    ({"hyperparameters": {"sagemaker_program": "mine.py"}}, '"sagemaker_program"'),
    ({"hyperparameters": {"notes": "x" * 2501}}, 'refuse the hyperparameter "notes"'),
    ({"hyperparameters": {f"h{n}": n for n in range(100)}}, "more than 100"),
    ({"inputs": "s3://b/new/"}, "Give an object"),
    ({"inputs": {"test": "s3://b/new/"}}, 'no S3 channel "test". It has: train.'),
    ({"inputs": {"model": "s3://b/new/"}}, "carries code or a model"),
    ({"inputs": {"train": "/tmp/data"}}, 'no S3 URI for the channel "train"'),
    ({"instance_type": "m5.large"}, "such as ml.m5.large"),
    ({"instance_type": "ml.g5.xlarge"}, "image for CPU instances only"),
    ({"instance_count": 0}, "1 or more"),
    ({"instance_count": 1.5}, "whole number"),
    ({"spot": "maybe"}, "true or false"),
    ({"spot": None}, "true or false"),
    ({"rollback": True}, 'unknown key "rollback"'),
    ({"from_job": "earlier", "spot": True}, 'cannot use "spot"'),
]


def start(pipeline, run_input):
    machines = (workflow := pipeline.workflow).client
    arn = machines.start_execution(stateMachineArn=workflow.state_machine_arn, input=json.dumps(run_input))
    (execution,) = [each for each in workflow.list_executions() if each.execution_arn == arn["executionArn"]]
    return execution.wait(check=False)


def test_bad_input_fails_the_run_before_anything_is_created(cloud):
    job = TrainingJob.from_script(TOY, image="123456789012.dkr.ecr.us-east-1.amazonaws.com/mine:1")
    inputs = {"train": "s3://lake/train/", "model": "s3://lake/model/"}
    (pipeline := TrainingPipeline(job, inputs=inputs, pipeline_name="strict")).create()
    for run_input, words in BAD_INPUTS:
        result = start(pipeline, run_input)
        assert (result.error, result.attempts) == ("InvalidInput", []), run_input
        assert words in result.cause
    assert names_of("TrainingJob") == []


def test_values_typed_in_the_console_reach_the_script_as_typed(cloud):
    (pipeline := TrainingPipeline(toy_job(), pipeline_name="typed", deploy=False)).create()
    typed = {"learning_rate": 0.02, "epochs": 3, "version": "1.10", "flag": True, "word": "adam", "n": "5"}
    result = start(pipeline, {"hyperparameters": typed, "spot": "false", "instance_count": "2"})

    job = describe_job(result.attempts[0]["job_name"])
    assert {name: json.loads(job["HyperParameters"][name]) for name in typed} == typed | {"n": 5}
    assert not job.get("EnableManagedSpotTraining")
    assert job["ResourceConfig"]["InstanceCount"] == 2


def test_spot_is_switched_on_for_one_run(cloud):
    result = run(
        TrainingPipeline(toy_job(job={"max_run": 600}), pipeline_name="spot", deploy=False), spot=True
    )
    job = describe_job(result.attempts[0]["job_name"])
    assert job["EnableManagedSpotTraining"]
    assert job["StoppingCondition"] == {"MaxRuntimeInSeconds": 600, "MaxWaitTimeInSeconds": 4200}
    assert job["CheckpointConfig"]["S3Uri"].endswith(f"/{job['TrainingJobName']}/checkpoints/")


def test_a_move_to_a_gpu_gets_the_gpu_image(cloud):
    job = toy_job(job={"framework": "pytorch", "version": "2.3.0"})
    result = run(TrainingPipeline(job, pipeline_name="gpu", deploy=False), instance_type="ml.g5.xlarge")
    assert describe_job(result.attempts[0]["job_name"])["AlgorithmSpecification"]["TrainingImage"].endswith(
        "gpu"
    )


def test_a_volume_key_keeps_a_job_off_instances_with_local_storage(cloud):
    job = toy_job(job={"framework": "pytorch", "version": "2.3.0"})
    job.request["ResourceConfig"]["VolumeKmsKeyId"] = "alias/key"
    assert "local storage" in run(TrainingPipeline(job, deploy=False), instance_type="ml.g5.xlarge").cause
    with pytest.raises(InvalidTemplate, match="local storage"):
        TrainingPipeline(job, fallback_instance_types=["ml.g5.xlarge"])


def test_execute_refuses_what_it_can_before_the_run_starts(cloud):
    (pipeline := TrainingPipeline(toy_job(), pipeline_name="early")).create()
    with pytest.raises(InvalidInput, match="no-such-folder"):
        pipeline.execute(inputs={"train": "no-such-folder"})
    with pytest.raises(InvalidInput, match="hyperparameters"):
        pipeline.execute(hyperparameters="lr=1")
    assert list(pipeline.workflow.list_executions()) == []


def test_text_that_looks_like_an_expression_stays_text(cloud):
    built = {f"built{n}": text for n, text in enumerate(ODD_TEXTS)}
    given = {f"given{n}": text for n, text in enumerate(ODD_TEXTS)}
    tests = [SmokeTest(text, "text/plain", expect=r"ok|{% 1 %}|\$\{x\}") for text in ODD_TEXTS]
    pipeline = RetrainingPipeline(
        toy_job(job={"environment": built}, learning_rate=100, **built),
        pipeline_name="odd",
        serving=Serving("ml.m5.large", environment=built, smoke_test=tests),
    )
    result = run(pipeline, hyperparameters=given)

    assert (result.deployed, len(result.attempts) > 1) == (True, True)
    job = describe_job(result.attempts[-1]["job_name"])
    assert {name: json.loads(job["HyperParameters"][name]) for name in built | given} == built | given
    assert job["Environment"] == built
    assert result.attempts[-1]["hyperparameters"].items() >= (built | given).items()


def test_hyperparameters_merge_for_one_run_only(cloud):
    pipeline = TrainingPipeline(toy_estimator(hyperparameters={"a": 1}), deploy=False)
    first, second = (
        describe_job(job_of(run(pipeline, **given)))["HyperParameters"]
        for given in ({"hyperparameters": {"b": 2}}, {})
    )
    assert (first["a"], first["b"], first["sagemaker_program"]) == ("1", "2", '"toy.py"')
    assert "b" not in second


def test_a_run_reads_new_data_and_the_rest_stays(cloud):
    old, test, new = folders = [f"s3://lake/{name}/" for name in ("old", "test", "new")]
    for folder in folders:
        put(f"{folder}rows.csv", "1")
    pipeline = TrainingPipeline(
        toy_job(),
        inputs={"train": {"DataSource": old, "ContentType": "text/csv"}, "test": test},
        deploy=False,
    )
    channels = describe_job(job_of(run(pipeline, inputs={"train": new})))["InputDataConfig"]
    assert [each["DataSource"]["S3DataSource"]["S3Uri"] for each in channels] == [new, test]
    assert channels[0]["ContentType"] == "text/csv"


@pytest.mark.parametrize("name", ["linear_learner", "x" * 70])
def test_a_bad_job_name_is_refused_before_anything_starts(cloud, name):
    (pipeline := TrainingPipeline(toy_job())).create()
    with pytest.raises(InvalidInput, match="letters, digits and hyphens"):
        pipeline.execute(job_name=name)
    assert list(pipeline.workflow.list_executions()) == []
