"""IAM statements, and the ARNs that they are scoped to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.specs.aws.placeholders import ACCOUNT, PARTITION, REGION, derive, join


@dataclass(frozen=True)
class Statement:
    """Allows `actions` on `resources`, which may hold placeholders."""

    actions: Sequence[str]
    resources: Sequence[str]
    condition: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        statement = {"Effect": "Allow", "Action": list(self.actions), "Resource": list(self.resources)}
        return {**statement, "Condition": self.condition} if self.condition else statement


def arn(service: str, resource: str) -> str:
    return join("arn:", PARTITION, f":{service}:", REGION, ":", ACCOUNT, ":", resource)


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


def s3_access(actions: Sequence[str], uris: Sequence[str]) -> list[Statement]:
    """Allows `actions` on the objects under each URI, and listing their buckets."""
    objects = [
        derive(lambda p, uri: f"arn:{p}:s3:::{uri.removeprefix('s3://')}*", PARTITION, u) for u in uris
    ]
    buckets = [derive(lambda p, uri: f"arn:{p}:s3:::{_bucket_of(uri)}", PARTITION, u) for u in uris]
    return [Statement(actions, objects), Statement(["s3:ListBucket"], buckets)] if uris else []


def _bucket_of(uri: str) -> str:
    return uri.removeprefix("s3://").partition("/")[0]
