"""The local cloud accepts no field of a SageMaker request that it then ignores."""

import re
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from pipelines.local.sagemaker import fields
from pipelines.specs.aws.shapes import service_model
from pipelines.specs.jobs.transform import transform_request
from tests.containers.sagemaker_calls import BUCKET, MACHINE, ROLE, unique

ECHO = """
    def model_fn(folder): return None
    def transform_fn(model, body, content_type, accept, context):
        return str(context.get_request_header(0, "X-Amzn-SageMaker-Custom-Attributes"))
"""
VARIANT = {"VariantName": "a", "ModelName": "m", "InstanceType": "ml.m5.large", "InitialInstanceCount": 1}
PACKAGE = "arn:aws:sagemaker:us-east-1:123456789012:model-package/group/1"
CONFIG = {"EndpointConfigName": "c", "ProductionVariants": [VARIANT]}
MODEL = {"ModelName": "m", "ExecutionRoleArn": ROLE}


@pytest.mark.parametrize(
    ("call", "sent", "field"),
    [
        (
            "create_endpoint_config",
            CONFIG
            | {
                "AsyncInferenceConfig": {
                    "OutputConfig": {
                        "NotificationConfig": {"ErrorTopic": "arn:aws:sns:us-east-1:123456789012:t"}
                    }
                }
            },
            "AsyncInferenceConfig.OutputConfig.NotificationConfig",
        ),
        (
            "create_endpoint_config",
            CONFIG | {"ShadowProductionVariants": [VARIANT]},
            "ShadowProductionVariants",
        ),
        (
            "create_model",
            MODEL | {"Containers": [{"ModelPackageName": PACKAGE}]},
            "Containers.ModelPackageName",
        ),
        (
            "create_model",
            MODEL | {"PrimaryContainer": {"Mode": "MultiModel"}},
            "PrimaryContainer.Mode=MultiModel",
        ),
        ("list_model_packages", {"CreationTimeAfter": "2026-01-01"}, "CreationTimeAfter"),
    ],
)
def test_a_field_that_would_change_nothing_is_refused(aws, call, sent, field):
    with pytest.raises(ClientError, match=f"UnsupportedOperation.* does not support {field} in "):
        getattr(aws.sagemaker, call)(**sent)


def test_an_entrypoint_that_would_not_run_is_refused(aws):
    job = aws.train("", algorithm={"ContainerEntrypoint": ["python", "other.py"]})
    assert "cannot run this job. On AWS its ContainerEntrypoint would run" in job["FailureReason"]


def test_the_options_of_an_invocation_are_honoured_or_refused(aws):
    endpoint = aws.deploy(aws.container(ECHO, framework="pytorch"))
    assert aws.ask(endpoint, "1", CustomAttributes="trace=7", TargetVariant="a")[1] == b"trace=7"
    with pytest.raises(ClientError, match="Variant b not found"):
        aws.ask(endpoint, "1", TargetVariant="b")
    with pytest.raises(ClientError, match="does not support TargetModel"):
        aws.ask(endpoint, "1", TargetModel="other.tar.gz")
    with pytest.raises(ClientError, match="does not support this inference type"):
        aws.runtime.invoke_endpoint_async(
            EndpointName=endpoint["EndpointName"], InputLocation=f"s3://{BUCKET}/a"
        )


def test_an_update_of_a_version_changes_its_metadata(aws):
    aws.sagemaker.create_model_package_group(ModelPackageGroupName=(group := unique()))
    arn = aws.sagemaker.create_model_package(
        ModelPackageGroupName=group, CustomerMetadataProperties={"a": "1", "b": "2"}
    )["ModelPackageArn"]
    aws.sagemaker.update_model_package(
        ModelPackageArn=arn, CustomerMetadataProperties={"c": "3"}, CustomerMetadataPropertiesToRemove=["a"]
    )
    found = aws.sagemaker.describe_model_package(ModelPackageName=arn)
    assert found["CustomerMetadataProperties"] == {"b": "2", "c": "3"}


def test_uncompressed_model_data_serves_neither_a_transform_nor_a_serverless_endpoint(aws):
    source = {"S3Uri": aws.put({"a": "1"}), "S3DataType": "S3Prefix", "CompressionType": "None"}
    model = aws.model({"Image": "image", "ModelDataSource": {"S3DataSource": source}})
    serverless = {"MemorySizeInMB": 1024, "MaxConcurrency": 1}
    with pytest.raises(ClientError, match="serverless endpoint cannot use"):
        aws.sagemaker.create_endpoint_config(
            EndpointConfigName=model,
            ProductionVariants=[{"VariantName": "a", "ModelName": model, "ServerlessConfig": serverless}],
        )
    request = transform_request(model, source["S3Uri"], source["S3Uri"], MACHINE, "text/csv", "text/csv")
    with pytest.raises(ClientError, match="transform job cannot use"):
        aws.sagemaker.create_transform_job(TransformJobName=model, **request)


def test_a_serverless_endpoint_has_whole_gigabytes(aws):
    model = aws.model({"Image": "image"})
    serverless = {"MemorySizeInMB": 1500, "MaxConcurrency": 1}
    with pytest.raises(ClientError, match="multiple of 1024"):
        aws.sagemaker.create_endpoint_config(
            EndpointConfigName=model,
            ProductionVariants=[{"VariantName": "a", "ModelName": model, "ServerlessConfig": serverless}],
        )


def test_the_tables_name_only_fields_that_exist():
    models = map(service_model, ("sagemaker", "sagemaker-runtime", "application-autoscaling"))
    shapes = [model.shape_for(name) for model in models for name in model.shape_names]
    known = {(shape.name, name) for shape in shapes for name in getattr(shape, "members", ())}
    assert {(shape, name) for shape, names in fields.HONOURED.items() for name in names} <= known
    assert set().union(*fields.NO_LOCAL_MEANING.values()) <= {name for _, name in known}


def test_the_manual_lists_each_field_that_has_no_local_meaning():
    page = (Path(__file__).parents[2] / "docs/local-cloud.md").read_text()
    for topic, names in fields.NO_LOCAL_MEANING.items():
        assert set(re.findall(r"`(\w+)`", re.search(rf"^\| {topic} \|.*", page, re.MULTILINE)[0])) == names
