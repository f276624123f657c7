"""IAM policy documents, for those who bring their own roles."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.specs.aws.permissions import Statement
from pipelines.specs.aws.placeholders import (
    ACCOUNT,
    BUCKET,
    PARTITION,
    REGION,
    NamedRole,
    Placeholder,
    resolve,
)
from pipelines.specs.aws.uploads import Upload


def policy_document(
    statements: Sequence[Statement],
    *,
    wildcards: Mapping[str, str],
    pipeline: str,
    partition: str,
    region: str,
    account: str,
    bucket: str | None,
) -> dict[str, Any]:
    """Build a policy with no call to AWS. Values that only a deployment knows stay as `${Name}`.

    `wildcards` maps names in the resources to the patterns that take their place.
    """
    facts = {
        str(PARTITION): partition,
        str(REGION): region,
        str(ACCOUNT): account,
        str(BUCKET): bucket or BUCKET,
    }

    def supply(placeholder: Placeholder) -> str:
        match placeholder:
            case NamedRole():
                return f"arn:{partition}:iam::{account}:role/{placeholder.name}"
            case Upload():
                return f"s3://{facts[BUCKET]}/{pipeline}/"
        return str(facts.get(placeholder, placeholder))

    merged: dict[str, dict[str, Any]] = {}
    for statement in resolve([each.to_dict() for each in statements], supply):
        for name, pattern in wildcards.items():
            statement["Resource"] = [
                each.replace(name, pattern).replace("**", "*") for each in statement["Resource"]
            ]
        statement["Resource"] = sorted(set(statement["Resource"]))
        same = merged.setdefault(json.dumps(statement | {"Action": None}), statement)
        same["Action"] = sorted({*same["Action"], *statement["Action"]})
    return {"Version": "2012-10-17", "Statement": list(merged.values())}
