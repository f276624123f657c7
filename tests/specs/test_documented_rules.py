"""What botocore's documentation strings forbid is refused when a template is built."""

import copy

import pytest

from pipelines import (
    Batch,
    InvalidTemplate,
    ProcessingJob,
    Serverless,
    Serving,
    TrainingJob,
    TrainingPipeline,
)
from pipelines.specs.aws.deployment_defaults import DeploymentDefaults
from pipelines.specs.aws.shapes import request_problems
from tests.support.runs import split_job, toy_job

RULE = {"RuleConfigurationName": "a", "RuleEvaluatorImage": "image"}
PREFERRED = [{"InstanceType": "ml.g5.xlarge"}]


def channel(kind="S3Prefix", **fields):
    source = {"S3DataSource": {"S3DataType": kind, "S3Uri": "s3://lake/train"}}
    return {"InputDataConfig": [{"ChannelName": "train", "DataSource": source, **fields}]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"AlgorithmSpecification": {"AlgorithmName": "a"}},
            "exactly one of TrainingImage and AlgorithmName",
        ),
        (
            {"ResourceConfig": {"InstanceType": "ml.g5.xlarge", "VolumeKmsKeyId": "k"}},
            "cannot have a VolumeKmsKeyId",
        ),
        ({"ResourceConfig": {"InstanceCount": 0}}, "InstanceCount is 0"),
        ({"ResourceConfig": {"VolumeSizeInGB": 0}}, "needs a VolumeSizeInGB"),
        (
            {"ResourceConfig": {"InstancePreferences": PREFERRED}},
            "InstancePreferences or InstanceType, not both",
        ),
        ({"ResourceConfig": {"SelectedInstanceCount": 1}}, "read-only"),
        ({"StoppingCondition": {"MaxRuntimeInSeconds": 29 * 86_400}}, "28 days"),
        ({"StoppingCondition": {"MaxWaitTimeInSeconds": 60}}, "greater than or equal to MaxRuntimeInSeconds"),
        (channel(CompressionType="Gzip"), "CompressionType Gzip, which needs Pipe mode"),
        (channel(RecordWrapperType="RecordIO"), "RecordWrapperType RecordIO, which needs Pipe mode"),
        (channel("AugmentedManifestFile"), "AugmentedManifestFile, which needs Pipe mode"),
        ({"OutputDataConfig": {"S3OutputPath": "s3://a--use1-az4--x-s3/", "KmsKeyId": "k"}}, "S3 Express"),
        ({"DebugRuleConfigurations": [RULE, RULE]}, "RuleConfigurationName a is given 2 times"),
    ],
)
def test_a_training_job_is_refused(change, message):
    request = toy_job().request
    with pytest.raises(InvalidTemplate, match=message):
        TrainingJob(
            request | {key: request[key] | each if key in request else each for key, each in change.items()}
        )


def test_a_channel_in_pipe_mode_may_be_compressed():
    assert TrainingJob(toy_job().request | channel(CompressionType="Gzip", InputMode="Pipe")).request


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda each: each["S3Input"].update(LocalPath="/opt/ml/processing/../input"),
            "below /opt/ml/processing/",
        ),
        (lambda each: each["S3Input"].update(S3CompressionType="Gzip"), "Gzip, which needs Pipe mode"),
        (lambda each: each.update(DatasetDefinition={}), "exactly one of S3Input and DatasetDefinition"),
    ],
)
def test_a_processing_input_is_refused(change, message):
    request = copy.deepcopy(split_job("split", {"raw": "s3://lake/raw/"}).request)
    change(request["ProcessingInputs"][-1])
    with pytest.raises(InvalidTemplate, match=message):
        ProcessingJob(request, name="split")


@pytest.mark.parametrize(
    ("environment", "message"),
    [({"A": "é" * 600}, "A has 1,200 bytes"), ({f"V{n}": "x" * 1000 for n in range(40)}, "may have 32,768")],
)
def test_a_models_environment_is_measured_in_bytes(environment, message):
    with pytest.raises(InvalidTemplate, match=message):
        TrainingPipeline(toy_job(), serving=Serving("ml.m5.large", environment=environment))


def test_the_registry_takes_at_most_16_variables():
    serving = Serving("ml.m5.large", environment={f"V{n}": "1" for n in range(13)})
    with pytest.raises(InvalidTemplate, match="17 environment variables, and the registry takes 16"):
        TrainingPipeline(toy_job(), pipeline_name="p", serving=serving, register=True)


def test_a_serverless_endpoint_takes_no_uncompressed_model():
    job = toy_job()
    job.request["OutputDataConfig"] = {"CompressionType": "NONE"}
    with pytest.raises(InvalidTemplate, match="serverless endpoint takes no uncompressed model"):
        TrainingPipeline(job, serving=Serving(serverless=Serverless()))


def test_a_transform_has_at_most_100_instances():
    with pytest.raises(InvalidTemplate, match="may have 100 instances"):
        Batch("ml.m5.large", 101)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"CanarySize": {"Type": "CAPACITY_PERCENT", "Value": 60}}, "CanarySize is 60%"),
        ({"WaitIntervalInSeconds": 600}, "must be larger than the waits"),
    ],
)
def test_an_update_is_refused(policy, message):
    routing = {"Type": "CANARY", "WaitIntervalInSeconds": 0} | policy
    blue_green = {"TrafficRoutingConfiguration": routing, "MaximumExecutionTimeoutInSeconds": 600}
    request = {
        "EndpointName": "a",
        "EndpointConfigName": "a",
        "DeploymentConfig": {"BlueGreenUpdatePolicy": blue_green},
    }
    (problem,) = request_problems("sagemaker", "UpdateEndpoint", request)
    assert message in problem


def test_an_xgboost_script_in_a_deployments_vpc_is_installed_without_a_package_index():
    job = TrainingPipeline(toy_job(job={"framework": "xgboost", "version": "3.2-0"}), deploy=False).job()
    in_vpc = DeploymentDefaults(subnets=["subnet-1"], security_groups=["sg-1"]).around(job)
    assert ("Environment" in job.request, in_vpc.request["Environment"]["PIP_NO_BUILD_ISOLATION"]) == (
        False,
        "0",
    )
