"""Groups of the Model Registry, and what it takes to promote a model from one account to another."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.permissions import Statement, arn
from pipelines.specs.aws.placeholders import ACCOUNT, PARTITION, REGION, derive, is_deferred, join
from pipelines.specs.names import name_problem
from pipelines.specs.values import listed

_GROUP_ARN = re.compile(r"arn:[a-z-]+:sagemaker:([a-z0-9-]+):(\d{12}):model-package-group/(.+)")


@dataclass(frozen=True)
class ModelGroup:
    name: str
    region: str = REGION
    account: str = ACCOUNT

    @classmethod
    def of(cls, given: str) -> "ModelGroup":
        """From the name of a group in the pipeline's own account, or from any group's ARN."""
        found = _GROUP_ARN.fullmatch(given)
        if name_problem("accept_from", found[3] if found else given):
            raise InvalidTemplate(
                f"accept_from has {given!r}. Give the name of a model package group, or its ARN, as in "
                "arn:aws:sagemaker:us-east-1:111111111111:model-package-group/churn-dev."
            )
        return cls(found[3].lower(), found[1], found[2]) if found else cls(given.lower())

    @property
    def version_prefix(self) -> str:
        """The ARN of each of its versions, without the number."""
        return self._arn("sagemaker", f"model-package/{self.name}/")

    def to_copy_from(self) -> list[Statement]:
        """Only a version knows its bucket and its key. In another account, their own policies narrow this."""
        archives = join("arn:", PARTITION, ":s3:::*/*.tar.gz")
        through_s3 = {"StringLike": {"kms:ViaService": "s3.*.amazonaws.com"}}
        return [
            Statement(["sagemaker:DescribeModelPackage"], [join(self.version_prefix, "*")]),
            Statement(["s3:GetObject"], [archives], {"StringEquals": {"s3:ResourceAccount": self.account}}),
            Statement(["kms:Decrypt"], [self._arn("kms", "key/*")], through_s3),
        ]

    def _arn(self, service: str, resource: str) -> str:
        return join("arn:", PARTITION, f":{service}:", self.region, ":", self.account, ":", resource)


def checked_accounts(share_with: str | Sequence[str]) -> list[str]:
    accounts: list[str] = listed("share_with", share_with, str, "an account's id")
    for each in accounts:
        if not (is_deferred(each) or re.fullmatch(r"\d{12}", each, re.ASCII)):
            raise InvalidTemplate(f"share_with has {each!r}. Give an AWS account's id, of 12 digits.")
    return accounts


def group_policy(group: str, accounts: Sequence[str]) -> str:
    """Lets the accounts read the group's versions. They can neither approve one nor serve it where it lies."""

    def document(partition: str, *resources: str) -> str:
        statement = {
            "Effect": "Allow",
            "Principal": {"AWS": [f"arn:{partition}:iam::{each}:root" for each in accounts]},
            "Action": [
                "sagemaker:DescribeModelPackage",
                "sagemaker:DescribeModelPackageGroup",
                "sagemaker:ListModelPackages",
            ],
            "Resource": resources,
        }
        return json.dumps({"Version": "2012-10-17", "Statement": [statement]})

    arns = (arn("sagemaker", f"model-package-group/{group}"), arn("sagemaker", f"model-package/{group}/*"))
    return derive(document, PARTITION, *arns)
