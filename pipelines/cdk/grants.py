"""A plan's statements, as IAM policies."""

import json
from collections.abc import Iterable
from typing import Any

from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms

from pipelines.cdk.nag import explain_wildcards
from pipelines.specs.aws.permissions import Statement


def grant(role: iam.IRole, statements: Iterable[Statement]) -> None:
    """Add statements that hold no placeholders. Those on the same resources become one, to fit IAM's limit."""
    merged: dict[tuple[Any, ...], tuple[Statement, set[str]]] = {}
    for each in statements:
        key = (frozenset(each.resources), json.dumps(each.condition, sort_keys=True))
        merged.setdefault(key, (each, set()))[1].update(each.actions)
    for first, actions in merged.values():
        explain_wildcards(role, sorted(actions), list(dict.fromkeys(first.resources)))
        role.add_to_principal_policy(
            iam.PolicyStatement(
                actions=sorted(actions),
                resources=list(dict.fromkeys(first.resources)),
                conditions=first.condition,
            )
        )


def key_use(key: kms.IKey | None, *, writes: bool) -> list[Statement]:
    """What S3 and SNS need of a caller, where they encrypt with `key`."""
    actions = ["kms:Decrypt", "kms:GenerateDataKey"] if writes else ["kms:Decrypt"]
    return [Statement(actions, [key.key_arn])] if key else []
