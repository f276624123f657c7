"""What functions need to exchange files with jobs."""

from pipelines.graph.machine import Machine
from pipelines.specs.aws.permissions import Statement, on_key, s3_access


def to_read(flow: Machine, prefix: str) -> list[Statement]:
    """What jobs have written there, under the pipeline's key. Only who may list is told that a file is missing."""
    key = flow.defaults.kms_key
    return [*s3_access(["s3:GetObject"], [prefix]), *([on_key(key, ["kms:Decrypt"])] if key else [])]


def to_write(prefix: str, key: str | None) -> list[Statement]:
    return [
        s3_access(["s3:PutObject"], [prefix])[0],
        *([on_key(key, ["kms:GenerateDataKey"])] if key else []),
    ]
