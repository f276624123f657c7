"""Gives a plan's placeholders their values in a stack."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import aws_cdk as cdk
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns
from constructs import Construct

from pipelines.cdk.assets import Uploads
from pipelines.cdk.definition import values_of
from pipelines.cdk.grants import key_use
from pipelines.plan import Plan
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement
from pipelines.specs.aws.placeholders import TOPIC, Placeholder, placeholders_in
from pipelines.specs.aws.uploads import Upload
from pipelines.specs.jobs.images import FrameworkImage
from pipelines.targets.target import Resolver


@dataclass(frozen=True)
class Parts:
    """The constructs that placeholders stand for. One is None only if the plan does not ask for it."""

    bucket: s3.IBucket
    training_role: iam.IRole | None
    topic: sns.ITopic | None
    functions: Mapping[str, lambda_.IFunction] = field(default_factory=dict)


class StackResolver(Resolver):
    def __init__(self, scope: Construct, plan: Plan, parts: Parts) -> None:
        self._scope, self._plan, self._parts = scope, plan, parts
        self._stack = cdk.Stack.of(scope)
        self.region, self.partition = self._stack.region, self._stack.partition
        self.uploads = Uploads(scope, plan.name)
        self._s3_uris = list(values_of(plan.definition, "S3Uri", "S3OutputPath"))
        self._known: dict[Any, tuple[Placeholder, str]] = {}

    def account(self) -> str:
        return self._stack.account

    def bucket(self) -> str:
        return self._parts.bucket.bucket_name

    def training_role(self) -> str:
        assert self._parts.training_role is not None
        return self._parts.training_role.role_arn

    def topic(self) -> str:
        assert self._parts.topic is not None
        return self._parts.topic.topic_arn

    def named_role(self, name: str) -> str:
        if "/" not in name:
            cdk.Annotations.of(self._scope).add_warning_v2(
                "pipelines:roleByName",
                f"The role {name} is given by name, so its ARN is taken to have no path. If it has one, "
                "such as service-role/, give its ARN.",
            )
        return f"arn:{self.partition}:iam::{self.account()}:role/{name.lstrip('/')}"

    def image(self, image: FrameworkImage) -> str:
        if not cdk.Token.is_unresolved(self.region):
            return image.uri(self.region)
        mapping = cdk.CfnMapping(
            self._scope,
            f"Image-{image.framework}-{image.version}-{image.scope}-{image.kind}",
            mapping={region: {"uri": image.uri(region)} for region in image.regions()},
        )
        return mapping.find_in_map(self.region, "uri")

    def function(self, function: Function) -> str:
        return self._parts.functions[function.name].function_arn

    def address(self, upload: Upload) -> str:
        return self.uploads.address(upload)

    def statements(self, statements: Iterable[Statement]) -> list[Statement]:
        """Resolve the statements, and add KMS access where they reach an encrypted bucket or topic."""
        resolved = []
        for each in statements:
            resources = [self._with_whole_uris(resource) for resource in self.resolve(each.resources)]
            if each.actions[0].startswith("kms:"):
                resources = [self._key_arn(key) for key in resources]
            resolved.append(Statement(each.actions, resources, self.resolve(each.condition)))
            if self._parts.topic and TOPIC in placeholders_in(each.resources):
                resolved += key_use(self._parts.topic.master_key, writes=True)
            if any(f":s3:::{self.bucket()}/" in resource for resource in resources):
                resolved += key_use(self._parts.bucket.encryption_key, writes="s3:PutObject" in each.actions)
        return resolved

    def _supply(self, placeholder: Placeholder) -> str:
        """Cached, so that equal placeholders get one token. Uploads go by identity, as two may have one text."""
        key = id(placeholder) if isinstance(placeholder, Upload) else str(placeholder)
        if key not in self._known:
            self._known[key] = placeholder, super()._supply(placeholder)
        return self._known[key][1]

    def _key_arn(self, key: str) -> str:
        """A token may stand for a key's id, which SageMaker takes and IAM does not."""
        source = cdk.Tokenization.reverse_string(key).first_token
        is_id = (
            isinstance(source, cdk.Reference)
            and kms.CfnKey.is_cfn_key(source.target)
            and source.display_name != "Arn"
        )
        return f"arn:{self.partition}:kms:{self.region}:{self.account()}:key/{key}" if is_id else key

    def _with_whole_uris(self, resource: str) -> str:
        """Where a token stands for a whole S3 URI, have CloudFormation strip its `s3://` for the ARN."""
        before, is_s3, path = resource.partition(":s3:::")
        for uri in self._s3_uris if is_s3 else ():
            if isinstance(uri, Placeholder) or not uri.startswith("${Token["):
                continue
            if path == f"{uri}*":
                return f"{before}:s3:::{cdk.Fn.select(1, cdk.Fn.split('s3://', uri))}*"
            if path == uri.partition("/")[0]:
                return f"{before}:s3:::{cdk.Fn.select(2, cdk.Fn.split('/', uri))}"
        return resource
