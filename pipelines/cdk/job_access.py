"""What SageMaker's role needs for the keys, networks and file systems that a definition's requests name."""

from typing import Any

from pipelines.cdk.definition import values_of
from pipelines.specs.aws.deployment_defaults import FILE_SYSTEM_ACCESS, NETWORK_ACCESS
from pipelines.specs.aws.permissions import Statement, on_key

_OUTPUT_KEY = ["kms:Decrypt", "kms:DescribeKey", "kms:Encrypt", "kms:GenerateDataKey"]


def job_access(definition: Any) -> list[Statement]:
    """`definition` holds no placeholders. A stage declares the access for values that it computes at run time."""

    def named(*keys: str) -> list[Any]:
        return [value for value in values_of(definition, *keys) if not str(value).startswith("{%")]

    statements = [NETWORK_ACCESS] if named("VpcConfig") else []
    statements += [FILE_SYSTEM_ACCESS[kind] for kind in named("FileSystemType")]
    statements += [on_key(key, _OUTPUT_KEY) for key in named("KmsKeyId", "VolumeKmsKeyId")]
    for key in named("VolumeKmsKeyId"):
        statements.append(on_key(key, ["kms:CreateGrant"]))
    return statements
