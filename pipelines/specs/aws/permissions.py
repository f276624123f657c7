"""IAM statements, and the ARNs that they are scoped to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.placeholders import (
    ACCOUNT,
    PARTITION,
    REGION,
    Placeholder,
    derive,
    is_deferred,
    join,
)


@dataclass(frozen=True)
class Statement:
    """Allows `actions` on `resources`, which may hold placeholders."""

    actions: Sequence[str]
    resources: Sequence[str]
    condition: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        for name in ("actions", "resources"):
            if isinstance(given := getattr(self, name), str):
                object.__setattr__(self, name, [given])
        for each in self.resources:
            if "://" in each and not each.startswith("arn:") and not is_deferred(each):
                raise InvalidTemplate(
                    f"Statement: the resource {each!r} is an address, and IAM takes an ARN. Make one with "
                    "arn(service, resource), or use s3_access(actions, uris)."
                )

    def to_dict(self) -> dict[str, Any]:
        statement = {"Effect": "Allow", "Action": list(self.actions), "Resource": list(self.resources)}
        return {**statement, "Condition": self.condition} if self.condition else statement


def arn(service: str, resource: str) -> str:
    return join("arn:", PARTITION, f":{service}:", REGION, ":", ACCOUNT, ":", resource)


def machine_arn(pipeline: str) -> str:
    return arn("states", f"stateMachine:{pipeline}")


def executions_arn(pipeline: str) -> str:
    return arn("states", f"execution:{pipeline}:*")


def history_access(pipeline: str) -> Statement:
    return Statement(["states:GetExecutionHistory"], [executions_arn(pipeline)])


def run_access(pipeline: str) -> Statement:
    """To read its runs' inputs and histories."""
    return Statement(["states:DescribeExecution", "states:GetExecutionHistory"], [executions_arn(pipeline)])


def sync_access(rule: str) -> Statement:
    """A `.sync` Task learns of its job's end by this managed EventBridge rule."""
    actions = ["events:DescribeRule", "events:PutRule", "events:PutTargets"]
    return Statement(actions, [arn("events", f"rule/{rule}")])


@dataclass(frozen=True)
class LogStreams:
    """Both names may hold wildcards. IAM can scope reading to streams, but listing only to their group."""

    group: str
    stream: str = "*"

    @property
    def group_arn(self) -> str:
        return arn("logs", f"log-group:{self.group}:*")

    @property
    def arn(self) -> str:
        return arn("logs", f"log-group:{self.group}:log-stream:{self.stream}")


def pass_role(role: str) -> Statement:
    return Statement(
        ["iam:PassRole"], [role], {"StringEquals": {"iam:PassedToService": "sagemaker.amazonaws.com"}}
    )


def on_key(key: str, actions: Sequence[str], condition: dict[str, Any] | None = None) -> Statement:
    """SageMaker takes a KMS key's ARN, id or alias. IAM takes only the ARN. A CDK token may be either."""
    before, is_alias, alias = key.partition("alias/")
    if is_alias:
        by_alias = {"ForAnyValue:StringEquals": {"kms:ResourceAliases": f"alias/{alias}"}}
        return Statement(
            actions, [f"{before}key/*" if before else arn("kms", "key/*")], by_alias | (condition or {})
        )
    return Statement(
        actions, [key if key.startswith("arn:") or is_deferred(key) else arn("kms", f"key/{key}")], condition
    )


def endpoint_key_access(key: str) -> list[Statement]:
    """CreateEndpoint and UpdateEndpoint make a grant on the volumes' key, with the caller's rights."""
    for_aws = {"Bool": {"kms:GrantIsForAWSResource": "true"}}
    return [on_key(key, ["kms:CreateGrant"], for_aws), on_key(key, ["kms:DescribeKey"])]


def image_access(images: Sequence[str] | None) -> list[Statement]:
    """CreateModelPackage reads an image of the user's own with the caller's rights. None means any in the account."""

    def repository(partition: str, image: str) -> str:
        if found := re.match(r"(.+?)\.dkr\.ecr(?:-fips)?\.(.+?)\.[^/]+/([^:@]+)", image):
            return f"arn:{partition}:ecr:{found[2]}:{found[1]}:repository/{found[3]}"
        return ""

    own = [derive(repository, PARTITION, each) for each in images or () if not isinstance(each, Placeholder)]
    any_other = images is None or any(
        is_deferred(each) and not isinstance(each, Placeholder) for each in images
    )
    repositories = [arn("ecr", "repository/*")] if any_other else list(filter(None, own))
    return [Statement(["ecr:BatchGetImage", "ecr:DescribeImages"], repositories)] if repositories else []


def s3_access(actions: Sequence[str], uris: Sequence[str]) -> list[Statement]:
    """Allows `actions` on the objects under each URI, and listing their buckets."""
    objects = [
        derive(lambda p, uri: f"arn:{p}:s3:::{uri.removeprefix('s3://')}*", PARTITION, u) for u in uris
    ]
    buckets = [derive(lambda p, uri: f"arn:{p}:s3:::{_bucket_of(uri)}", PARTITION, u) for u in uris]
    return [Statement(actions, objects), Statement(["s3:ListBucket"], buckets)] if uris else []


def _bucket_of(uri: str) -> str:
    return uri.removeprefix("s3://").partition("/")[0]
