"""What follows from a job's request: how it can be started, and what its role must reach."""

from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.specs.aws.permissions import Statement, arn, s3_access
from pipelines.specs.aws.placeholders import PARTITION, join
from pipelines.specs.jobs.addresses import code_of, known_data
from pipelines.specs.jobs.training_job import TrainingJob

# The optimized integration checks a request against a schema of its own, which trails the API and can
# fail a run uncatchably. These are the fields that others are known to have sent through it.
TRAINING_FIELDS: Mapping[str, Any] = {
    "AlgorithmSpecification": dict.fromkeys(
        ["AlgorithmName", "MetricDefinitions", "TrainingImage", "TrainingInputMode"]
    ),
    "InputDataConfig": {
        "DataSource": {
            "S3DataSource": dict.fromkeys(["AttributeNames", "S3DataDistributionType", "S3DataType", "S3Uri"])
        },
        **dict.fromkeys(
            [
                "ChannelName",
                "CompressionType",
                "ContentType",
                "InputMode",
                "RecordWrapperType",
                "ShuffleConfig",
            ]
        ),
    },
    "OutputDataConfig": dict.fromkeys(["KmsKeyId", "S3OutputPath"]),
    "ResourceConfig": dict.fromkeys(["InstanceCount", "InstanceType", "VolumeKmsKeyId", "VolumeSizeInGB"]),
    "StoppingCondition": dict.fromkeys(["MaxRuntimeInSeconds", "MaxWaitTimeInSeconds"]),
    **dict.fromkeys(["CheckpointConfig", "DebugHookConfig", "DebugRuleConfigurations", "ExperimentConfig"]),
    **dict.fromkeys(
        ["EnableManagedSpotTraining", "EnableNetworkIsolation", "Environment", "HyperParameters"]
    ),
    **dict.fromkeys(["RoleArn", "Tags", "VpcConfig"]),
}
_S3_INPUT = ["LocalPath", "S3CompressionType", "S3DataDistributionType", "S3DataType", "S3InputMode", "S3Uri"]
PROCESSING_FIELDS: Mapping[str, Any] = {
    "AppSpecification": dict.fromkeys(["ContainerArguments", "ContainerEntrypoint", "ImageUri"]),
    "ProcessingInputs": {"AppManaged": None, "InputName": None, "S3Input": dict.fromkeys(_S3_INPUT)},
    "ProcessingOutputConfig": {
        "KmsKeyId": None,
        "Outputs": dict.fromkeys(["AppManaged", "OutputName", "S3Output"]),
    },
    "ProcessingResources": {"ClusterConfig": TRAINING_FIELDS["ResourceConfig"]},
    **dict.fromkeys(
        ["Environment", "ExperimentConfig", "NetworkConfig", "RoleArn", "StoppingCondition", "Tags"]
    ),
}


def can_sync(request: object, known: Mapping[str, Any] | None = TRAINING_FIELDS) -> bool:
    """Whether the `.sync` integration is known to accept every field of the request."""
    if isinstance(request, list):
        return all(can_sync(item, known) for item in request)
    if known is None or not isinstance(request, dict):
        return True
    return all(key in known and can_sync(value, known[key]) for key, value in request.items())


def sagemaker_statements(job: TrainingJob) -> list[Statement]:
    """What the role that SageMaker assumes needs, to train the job and to serve its model."""
    request = job.request
    writes = [request["OutputDataConfig"]["S3OutputPath"]]
    for field in ("CheckpointConfig", "DebugHookConfig", "ProfilerConfig", "TensorBoardOutputConfig"):
        config = request.get(field, {})
        if (uri := config.get("S3Uri") or config.get("S3OutputPath")) and uri not in writes:
            writes.append(uri)
    return container_statements([*known_data(job), *code_of(job)], writes)


def container_statements(reads: Sequence[str], writes: Sequence[str]) -> list[Statement]:
    """What any job's role needs: its data, its logs and its image."""
    return [
        *s3_access(["s3:GetObject"], reads),
        *s3_access(["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"], writes),
        Statement(
            ["logs:CreateLogGroup", "logs:CreateLogStream", "logs:DescribeLogStreams", "logs:PutLogEvents"],
            [arn("logs", "log-group:/aws/sagemaker/*")],
        ),
        # AWS's images live in other accounts.
        Statement(
            ["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"],
            [join("arn:", PARTITION, ":ecr:*:*:repository/*")],
        ),
        Statement(["cloudwatch:PutMetricData", "ecr:GetAuthorizationToken"], ["*"]),
    ]
