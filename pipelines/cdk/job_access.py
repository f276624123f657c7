"""What SageMaker's role needs for the keys, networks and file systems that a definition's requests name."""

from collections.abc import Sequence
from typing import Any

import aws_cdk as cdk
from aws_cdk import aws_kms as kms

from pipelines.cdk.definition import values_of
from pipelines.specs.aws.deployment_defaults import FILE_SYSTEM_ACCESS, NETWORK_ACCESS
from pipelines.specs.aws.permissions import Statement

_OUTPUT_KEY = ["kms:Decrypt", "kms:DescribeKey", "kms:Encrypt", "kms:GenerateDataKey"]


def job_access(stack: cdk.Stack, definition: Any) -> list[Statement]:
    """`definition` holds no placeholders. A stage declares the access for values that it computes at run time."""

    def named(*keys: str) -> list[Any]:
        return [value for value in values_of(definition, *keys) if not str(value).startswith("{%")]

    statements = [NETWORK_ACCESS] if named("VpcConfig") else []
    statements += [FILE_SYSTEM_ACCESS[kind] for kind in named("FileSystemType")]
    statements += [_on_key(stack, key, _OUTPUT_KEY) for key in named("KmsKeyId", "VolumeKmsKeyId")]
    for key in named("VolumeKmsKeyId"):
        statements.append(_on_key(stack, key, ["kms:CreateGrant"]))
    return statements


def _on_key(stack: cdk.Stack, key: str, actions: Sequence[str]) -> Statement:
    """SageMaker takes a key's ARN, id or alias. IAM takes only the ARN."""
    if key.startswith("alias/") or ":alias/" in key:
        before, _, alias = key.partition("alias/")
        keys = f"{before}key/*" if before else stack.format_arn(service="kms", resource="key/*")
        return Statement(
            actions, [keys], {"ForAnyValue:StringEquals": {"kms:ResourceAliases": f"alias/{alias}"}}
        )
    is_arn = key.startswith("arn:") or (cdk.Token.is_unresolved(key) and not _is_key_id(key))
    return Statement(actions, [key if is_arn else stack.format_arn(service="kms", resource=f"key/{key}")])


def _is_key_id(token: str) -> bool:
    source = cdk.Tokenization.reverse_string(token).first_token
    if not isinstance(source, cdk.Reference):
        return False
    return kms.CfnKey.is_cfn_key(source.target) and source.display_name != "Arn"
