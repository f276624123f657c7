"""An estimator's settings reach the job, the model and the endpoint."""

import json

import boto3

from pipelines import (
    RetrainingPipeline,
    TrainingPipeline,
)
from pipelines.rules import ExplodingLoss, Scale
from tests.support.runs import ask, describe_job, job_of, put, run, toy_estimator


def model_of(result):
    return boto3.client("sagemaker").describe_model(ModelName=result.model_name)


def test_spot_keeps_its_checkpoints(cloud):
    put("s3://lake/kept/rows.csv", "1")
    spot = toy_estimator(use_spot_instances=True, max_wait=90_000, checkpoint_s3_uri="s3://lake/kept/")
    assert describe_job(job_of(run(TrainingPipeline(spot, deploy=False))))["CheckpointConfig"] == {
        "S3Uri": "s3://lake/kept/"
    }


def test_environment_isolation_and_encryption_reach_the_job_and_the_model(cloud):
    guarded = toy_estimator(
        environment={"A": "1"}, enable_network_isolation=True, encrypt_inter_container_traffic=True
    )
    job = describe_job(job_of(result := run(TrainingPipeline(guarded))))
    assert (job["Environment"], job["EnableNetworkIsolation"]) == ({"A": "1"}, True)
    assert job["EnableInterContainerTrafficEncryption"]
    assert model_of(result)["EnableNetworkIsolation"]
    assert ask(result.endpoint_name) == job_of(result)


def test_each_attempt_knows_its_own_name(cloud, tmp_path):
    (script := tmp_path / "named.py").write_text(
        "import json, os\nprint('I am', json.loads(os.environ['SM_TRAINING_ENV'])['job_name'])\n"
        "print('loss=' + ('nan' if float(os.environ['SM_HP_LR']) > 1 else '1'))"
    )
    rules = [ExplodingLoss(Scale("lr", 0.1))]
    (
        pipeline := RetrainingPipeline(
            toy_estimator(script, hyperparameters={"lr": 5}), rules=rules, deploy=False
        )
    ).create()
    execution = pipeline.execute()
    names = [each["job_name"] for each in execution.wait().attempts]
    assert [f"I am {name}\n" in execution.logs(n) for n, name in enumerate(names, 1)] == [True, True]
    assert [
        json.loads(describe_job(name)["HyperParameters"]["sagemaker_job_name"]) for name in names
    ] == names


def test_create_again_deploys_a_change_to_the_estimator(cloud):
    run(pipeline := TrainingPipeline(mine := toy_estimator(), deploy=False))
    mine.set_hyperparameters(epochs=7)
    assert run(pipeline).attempts[0]["hyperparameters"]["epochs"] == "7"


def test_an_uncompressed_artifact_is_served_as_it_is(cloud):
    result = run(TrainingPipeline(toy_estimator(disable_output_compression=True)))
    source = model_of(result)["PrimaryContainer"]["ModelDataSource"]["S3DataSource"]
    assert (source["CompressionType"], source["S3Uri"].rstrip("/")) == ("None", result.model_data.rstrip("/"))
    assert ask(result.endpoint_name) == job_of(result)
