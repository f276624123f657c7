"""An estimator's settings and a run's input reach the job, the model and the endpoint."""

import json

import boto3
import pytest
from sagemaker.estimator import Estimator
from sagemaker.sklearn import SKLearn

from pipelines import (
    MANAGED_ROLE,
    InferencePipeline,
    InvalidInput,
    RetrainingPipeline,
    Serving,
    TrainingPipeline,
)
from pipelines.local import faults
from pipelines.pictures import Picture
from pipelines.rules import ExplodingLoss, Scale
from tests.support.runs import TOY, ask, describe_job, job_of, names_of, run, toy_job

LASTING = {"pipeline_name": "live", "serving": Serving("ml.m5.large")}


def estimator(script=TOY, **arguments):
    defaults = {"role": MANAGED_ROLE, "framework_version": "1.2-1", "instance_type": "ml.m5.large"}
    return SKLearn(str(script), **defaults | arguments)


def sent(result):
    return describe_job(job_of(result))


def model_of(result):
    return boto3.client("sagemaker").describe_model(ModelName=result.model_name)


def with_data(*keys):
    (s3 := boto3.client("s3")).create_bucket(Bucket="lake")
    for key in keys:
        s3.put_object(Bucket="lake", Key=f"{key}/rows.csv", Body=b"1\n")
    return [f"s3://lake/{key}/" for key in keys]


def test_hyperparameters_merge_for_one_run_only(cloud):
    pipeline = TrainingPipeline(estimator(hyperparameters={"a": 1}), deploy=False)
    first, second = (
        sent(run(pipeline, **given))["HyperParameters"] for given in ({"hyperparameters": {"b": 2}}, {})
    )
    assert (first["a"], first["b"], first["sagemaker_program"]) == ("1", "2", '"toy.py"')
    assert "b" not in second


def test_spot_keeps_its_checkpoints(cloud):
    spot = estimator(use_spot_instances=True, max_wait=90_000, checkpoint_s3_uri=with_data("kept")[0])
    assert sent(run(TrainingPipeline(spot, deploy=False)))["CheckpointConfig"] == {"S3Uri": "s3://lake/kept/"}


def test_environment_isolation_and_encryption_reach_the_job_and_the_model(cloud):
    guarded = estimator(
        environment={"A": "1"}, enable_network_isolation=True, encrypt_inter_container_traffic=True
    )
    job = sent(result := run(TrainingPipeline(guarded)))
    assert (job["Environment"], job["EnableNetworkIsolation"]) == ({"A": "1"}, True)
    assert job["EnableInterContainerTrafficEncryption"]
    assert model_of(result)["EnableNetworkIsolation"]
    assert ask(result.endpoint_name) == job_of(result)


def test_serving_has_its_own_hardware(cloud):
    big = {
        "framework": "xgboost",
        "version": "1.7-1",
        "instance_type": "ml.p4d.24xlarge",
        "instance_count": 2,
    }
    result = run(TrainingPipeline(toy_job(job=big), **LASTING))
    config = boto3.client("sagemaker").describe_endpoint_config(EndpointConfigName=result.model_name)
    (variant,) = config["ProductionVariants"]
    assert (variant["InstanceType"], variant["InitialInstanceCount"]) == ("ml.m5.large", 1)


def test_each_attempt_knows_its_own_name(cloud, tmp_path):
    (script := tmp_path / "named.py").write_text(
        "import json, os\nprint('I am', json.loads(os.environ['SM_TRAINING_ENV'])['job_name'])\n"
        "print('loss=' + ('nan' if float(os.environ['SM_HP_LR']) > 1 else '1'))"
    )
    rules = [ExplodingLoss(Scale("lr", 0.1))]
    (
        pipeline := RetrainingPipeline(
            estimator(script, hyperparameters={"lr": 5}), rules=rules, deploy=False
        )
    ).create()
    execution = pipeline.execute()
    names = [each["job_name"] for each in execution.wait().attempts]
    assert [f"I am {name}\n" in execution.logs(n) for n, name in enumerate(names, 1)] == [True, True]
    assert [
        json.loads(describe_job(name)["HyperParameters"]["sagemaker_job_name"]) for name in names
    ] == names


@pytest.mark.parametrize("template", [TrainingPipeline, RetrainingPipeline])
@pytest.mark.parametrize("fault", [faults.Throttle, faults.LostReply])
def test_a_repeated_create_makes_one_job(cloud, template, fault):
    cloud.inject(fault("CreateTrainingJob"))
    result = run(template(toy_job(), deploy=False))
    assert (result.status, names_of("TrainingJob")) == ("SUCCEEDED", [job_of(result)])


def test_a_run_reads_new_data_and_the_rest_stays(cloud):
    old, test, new = with_data("old", "test", "new")
    pipeline = TrainingPipeline(
        toy_job(),
        inputs={"train": {"DataSource": old, "ContentType": "text/csv"}, "test": test},
        deploy=False,
    )
    channels = sent(run(pipeline, inputs={"train": new}))["InputDataConfig"]
    assert [each["DataSource"]["S3DataSource"]["S3Uri"] for each in channels] == [new, test]
    assert channels[0]["ContentType"] == "text/csv"


def test_tags_in_lower_case_are_taken_and_an_update_sends_none(cloud):
    pipeline = TrainingPipeline(toy_job(), tags=[{"key": "a", "value": "b"}], **LASTING)
    # The local cloud refuses an UpdateEndpoint with Tags, as AWS does.
    assert [run(pipeline).deployed for _ in range(2)] == [True, True]
    arn = boto3.client("sagemaker").describe_endpoint(EndpointName="live")["EndpointArn"]
    assert {"Key": "a", "Value": "b"} in boto3.client("sagemaker").list_tags(ResourceArn=arn)["Tags"]


def test_create_again_deploys_a_change_to_the_estimator(cloud):
    run(pipeline := TrainingPipeline(mine := estimator(), deploy=False))
    mine.set_hyperparameters(epochs=7)
    assert run(pipeline).attempts[0]["hyperparameters"]["epochs"] == "7"


def test_a_separate_script_serves(cloud, tmp_path):
    (script := tmp_path / "inference.py").write_text(
        "def model_fn(folder): return 1\ndef transform_fn(*_): return 'separate', 'text/plain'"
    )
    run(
        TrainingPipeline(
            estimator(), pipeline_name="live", serving=Serving("ml.m5.large", entry_point=script)
        )
    )
    assert ask("live") == "separate"


def test_an_uncompressed_artifact_is_served_as_it_is(cloud):
    result = run(TrainingPipeline(estimator(disable_output_compression=True)))
    source = model_of(result)["PrimaryContainer"]["ModelDataSource"]["S3DataSource"]
    assert (source["CompressionType"], source["S3Uri"].rstrip("/")) == ("None", result.model_data.rstrip("/"))
    assert ask(result.endpoint_name) == job_of(result)


def test_the_graph_needs_no_notebook_and_no_network():
    pipeline = TrainingPipeline(toy_job())
    html = pipeline.render_graph()._repr_html_()
    assert "Training" in html
    assert "Configure Endpoint" in Picture(pipeline.to_asl(), states=True).svg
    assert [word for word in ("<script", "src=", "https:") if word in html] == []


def test_an_inference_pipeline_takes_bare_estimators_and_a_string(cloud):
    pipeline = InferencePipeline(estimator(debugger_hook_config=False), estimator(), with_data("raw")[0])
    assert run(pipeline).deployed
    generic = Estimator("123456789012.dkr.ecr.us-east-1.amazonaws.com/mine:1", MANAGED_ROLE, 1, "ml.m5.large")
    assert "Training" in InferencePipeline(estimator(), generic, "s3://lake/raw/").to_asl()["States"]


def test_runs_in_one_second_are_two_and_success_means_serving(cloud):
    (pipeline := TrainingPipeline(toy_job())).create()
    results = [each.wait() for each in [pipeline.execute(), pipeline.execute()]]
    assert [ask(each.endpoint_name) for each in results] == [job_of(each) for each in results]
    assert results[0].run != results[1].run


@pytest.mark.parametrize("name", ["linear_learner", "x" * 70])
def test_a_bad_job_name_is_refused_before_anything_starts(cloud, name):
    (pipeline := TrainingPipeline(toy_job())).create()
    with pytest.raises(InvalidInput, match="letters, digits and hyphens"):
        pipeline.execute(job_name=name)
    assert list(pipeline.workflow.list_executions()) == []


def test_a_fall_back_to_on_demand_drops_the_wait(cloud):
    cloud.inject(faults.SpotUnavailable())
    result = run(RetrainingPipeline(estimator(use_spot_instances=True, max_wait=90_000), deploy=False))
    assert (result.status, sent(result)["StoppingCondition"]) == (
        "SUCCEEDED",
        {"MaxRuntimeInSeconds": 86_400},
    )
