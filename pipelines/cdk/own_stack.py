"""The stack that `create()` deploys: the `Pipeline` construct, around whatever the account has already."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import aws_cdk as cdk
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_stepfunctions as sfn

from pipelines.cdk.pipeline import Pipeline
from pipelines.cdk.resolver import Parts, StackResolver
from pipelines.cdk.storage import Retention, new_bucket
from pipelines.plan import Plan, Plannable
from pipelines.specs.aws.resources import Table
from pipelines.specs.aws.uploads import Upload
from pipelines.targets.stack import OWNER, OWNER_TAG, STACK_TAG, stack_name
from pipelines.targets.target import Target

_CONTEXT = {"@aws-cdk/aws-iam:minimizePolicies": True, "@aws-cdk/core:explicitStackTags": True}
# IAM allows a managed policy 6,144 characters. The rest is room for tokens to grow.
_POLICY_CHARACTERS = 5200


@dataclass(frozen=True)
class Surroundings:
    """What the stack uses and does not make."""

    has_bucket: bool
    has_machine: bool
    """One that boto3 made. CloudFormation could only replace it, and its runs would be lost."""
    tables: Collection[str]
    training_role: str | None
    grants_training_role: bool
    """Whether that role gets this pipeline's statements."""


def synthesize(template: Plannable, target: Target, given: Surroundings, folder: Path) -> None:
    app = cdk.App(outdir=str(folder), context=_CONTEXT, analytics_reporting=False)
    stack = cdk.Stack(
        app,
        stack_name(target.name),
        description=f"The pipeline {target.name}. Its create() updates this stack, and its delete() removes it.",
        env=cdk.Environment(account=target.account(), region=target.region),
        tags={OWNER_TAG: OWNER},
    )
    _OwnPipeline(stack, template, target, given)
    app.synth()


class _OwnPipeline(Pipeline):
    def __init__(self, stack: cdk.Stack, template: Plannable, target: Target, given: Surroundings) -> None:
        self._target, self._given = target, given
        self._borrowed: list[iam.IRole] = []
        bucket: s3.IBucket | None = None
        if not given.has_bucket:
            kept = Retention(logs.RetentionDays.THREE_MONTHS, cdk.RemovalPolicy.RETAIN)
            bucket = new_bucket(stack, None, kept, auto_delete=False, name=target.bucket())
        elif not template.s3_bucket:
            bucket = s3.Bucket.from_bucket_name(stack, "Bucket", target.bucket())
        role = None
        if given.training_role:
            role = self._borrow(stack, "TrainingRole", given.training_role, given.grants_training_role)
        super().__init__(stack, "Pipeline", template=template, bucket=bucket, training_role=role)

        if machine := self.state_machine.node.default_child:
            cdk.Tags.of(machine).add(STACK_TAG, stack.stack_name)
        for each in self._borrowed:
            _as_managed_policies(stack, each)
        outputs = {
            "MachineRole": self._machine_role.role_arn,
            "TrainingRole": self._training_role and self._training_role.role_arn,
            "Topic": self.topic and self.topic.topic_arn,
        }
        for name, value in outputs.items():
            if value:
                cdk.CfnOutput(stack, f"{name}Arn", value=value)

    @staticmethod
    def _check_template(template: Plannable) -> None:
        """A template with no `pipeline_name` will do: the object that creates it also runs it."""

    def _borrow(self, stack: cdk.Stack, id: str, arn: str, is_granted: bool) -> iam.IRole:
        role = iam.Role.from_role_arn(stack, id, arn, mutable=is_granted, default_policy_name="Inline")
        self._borrowed.append(role)
        return role

    def _named_role(self) -> iam.IRole | None:
        """It was written before the stack had functions to call."""
        if self._plan.role is None:
            return None
        return self._borrow(cdk.Stack.of(self), "MachineRole", self._target.machine_role(self._plan), True)

    def _new_table(self, table: Table) -> dynamodb.Table:
        if table.name in self._given.tables:
            return cast(
                dynamodb.Table, dynamodb.Table.from_table_name(self, f"{table.role}Table", table.name)
            )
        return super()._new_table(table)

    def _new_resolver(self, parts: Parts) -> StackResolver:
        return _OwnResolver(self, self._plan, parts, self._target)

    def _new_machine(
        self, definition: Any, role: iam.IRole | None, *, logging: bool, tracing: bool
    ) -> tuple[sfn.StateMachine, iam.IRole]:
        if not self._given.has_machine:
            return super()._new_machine(definition, role, logging=logging, tracing=tracing)
        machine = sfn.StateMachine.from_state_machine_name(self, "StateMachine", self.pipeline_name)
        role = role or iam.Role(self, "Role", assumed_by=iam.ServicePrincipal("states.amazonaws.com"))
        return cast(sfn.StateMachine, machine), role


class _OwnResolver(StackResolver):
    """Code and data go to the pipeline's bucket, where a user's own role may read them and `cdk gc` cannot."""

    def __init__(self, scope: Pipeline, plan: Plan, parts: Parts, target: Target) -> None:
        super().__init__(scope, plan, parts)
        self._target = target

    def address(self, upload: Upload) -> str:
        return self._target.address(upload)

    def named_role(self, name: str) -> str:
        return self._target.named_role(name)


def _as_managed_policies(stack: cdk.Stack, role: iam.IRole) -> None:
    """A role's inline policies share 10 KB, of which its owner's own may take most."""
    if (inline := role.node.try_find_child("Inline")) is None:
        return
    assert isinstance(inline, iam.Policy)
    statements = stack.resolve(inline.document)["Statement"]
    role.node.try_remove_child("Inline")
    for number, some in enumerate(_fitting(statements), 1):
        document = {"Version": "2012-10-17", "Statement": some}
        iam.CfnManagedPolicy(
            stack, f"{role.node.id}Policy{number}", policy_document=document, roles=[role.role_name]
        )


def _fitting(statements: Sequence[Any]) -> Iterator[list[Any]]:
    some: list[Any] = []
    for statement in statements:
        if some and len(json.dumps([*some, statement], separators=(",", ":"))) > _POLICY_CHARACTERS:
            yield some
            some = []
        some.append(statement)
    yield some
