"""What a deployment adds to every job, model and endpoint of a template."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement
from pipelines.specs.aws.tags import merge_tags
from pipelines.specs.jobs.training_job import TrainingJob

BUCKET_TAG = "pipelines:bucket"
"""On a machine that CDK deployed: the name of its bucket. Jobs may read `<pipeline>/data/` there."""

NETWORK_ACCESS = Statement(
    [
        "ec2:CreateNetworkInterface",
        "ec2:CreateNetworkInterfacePermission",
        "ec2:DeleteNetworkInterface",
        "ec2:DeleteNetworkInterfacePermission",
        "ec2:DescribeDhcpOptions",
        "ec2:DescribeNetworkInterfaces",
        "ec2:DescribeSecurityGroups",
        "ec2:DescribeSubnets",
        "ec2:DescribeVpcs",
    ],
    ["*"],
)
"""What SageMaker's role needs for a job or a model with a `VpcConfig`."""

FILE_SYSTEM_ACCESS = {
    "EFS": Statement(
        ["elasticfilesystem:DescribeFileSystems", "elasticfilesystem:DescribeMountTargets"], ["*"]
    ),
    "FSxLustre": Statement(["fsx:DescribeFileSystems"], ["*"]),
}
"""What it needs for a channel of each `FileSystemType`."""

_MAX_FUNCTION_NAME = 64


def function_name(pipeline: str, function: Function) -> str:
    """A function's deployed name. It is fixed, so that a role can be written before the first deployment."""
    name = f"{pipeline}-{function.name}"
    if len(name) <= _MAX_FUNCTION_NAME:
        return name
    end = f"-{hashlib.sha256(pipeline.encode()).hexdigest()[:6]}-{function.name}"
    return pipeline[: _MAX_FUNCTION_NAME - len(end)] + end


@dataclass(frozen=True)
class DeploymentDefaults:
    """Each applies only where the template says nothing of its own."""

    tags: Mapping[str, str] = field(default_factory=dict)
    kms_key: str | None = None
    """Encrypts what jobs write to S3."""
    subnets: Sequence[str] = ()
    security_groups: Sequence[str] = ()

    @property
    def vpc_config(self) -> dict[str, list[str]] | None:
        return (
            {"Subnets": list(self.subnets), "SecurityGroupIds": list(self.security_groups)}
            if self.subnets
            else None
        )

    def around(self, job: TrainingJob) -> TrainingJob:
        request = copy.deepcopy(job.request)
        request["Tags"] = merge_tags(self.tags, request.get("Tags"))
        if self.kms_key:
            request["OutputDataConfig"].setdefault("KmsKeyId", self.kms_key)
        if self.vpc_config:
            request.setdefault("VpcConfig", self.vpc_config)
        return TrainingJob(request, traits=job.traits)
