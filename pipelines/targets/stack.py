"""The CloudFormation stack that `create()` keeps for a pipeline, as boto3 sees it."""

import time
from dataclasses import dataclass, field
from typing import Any, Self

from botocore.exceptions import ClientError

from pipelines.errors import TargetError
from pipelines.specs.names import Naming
from pipelines.targets.target import Target

OWNER_TAG, OWNER = "pipelines:owner", "create"
"""On the machines and stacks that `create()` may change."""
STACK_TAG = "pipelines:stack"
"""On a machine for which `create()` keeps a stack: that stack's name."""

# Lambda, IAM and EventBridge take minutes at most.
_DELETION_SECONDS = 3600


def stack_name(pipeline: str) -> str:
    """The hash tells `a_b` from `a-b`, since a stack's name takes no underscore."""
    return f"pipelines-{Naming(pipeline, original_names=False, retries=False).prefix}"


@dataclass(frozen=True)
class Stack:
    """It holds nothing if it does not exist."""

    name: str
    id: str | None = None
    outputs: dict[str, str] = field(default_factory=dict)
    resources: frozenset[tuple[str, str]] = frozenset()
    """The type and the physical id of each."""

    @classmethod
    def of(cls, target: Target, pipeline: str) -> Self:
        name, client = stack_name(pipeline), target.client("cloudformation")
        if (found := _describe(client, name)) is None:
            return cls(name)
        # A stack gets its tags when its first change set is executed.
        is_empty = found["StackStatus"] == "REVIEW_IN_PROGRESS"
        if not is_empty and {"Key": OWNER_TAG, "Value": OWNER} not in found.get("Tags", ()):
            raise TargetError(
                f"A CloudFormation stack called {name} exists, and create() did not make it. Choose another "
                "pipeline_name or stage, or delete that stack yourself."
            )
        pages = client.get_paginator("list_stack_resources").paginate(StackName=name)
        resources = frozenset(
            (each["ResourceType"], each.get("PhysicalResourceId", ""))
            for each in pages.search("StackResourceSummaries[]")
            if each and each["ResourceStatus"] not in ("CREATE_FAILED", "DELETE_COMPLETE", "DELETE_SKIPPED")
        )
        outputs = {each["OutputKey"]: each["OutputValue"] for each in found.get("Outputs", ())}
        return cls(name, found["StackId"], outputs, resources)

    @property
    def has_machine(self) -> bool:
        return any(kind == "AWS::StepFunctions::StateMachine" for kind, _ in self.resources)

    def delete(self, target: Target) -> None:
        """CloudFormation uses the role that deployed the stack, so this needs no CDK."""
        if self.id is None:
            return
        client, deadline = target.client("cloudformation"), time.monotonic() + _DELETION_SECONDS
        client.delete_stack(StackName=self.id)
        while (found := _describe(client, self.id)) is not None:
            if found["StackStatus"] == "DELETE_FAILED" or time.monotonic() > deadline:
                raise TargetError(
                    f"The stack {self.name} was not deleted, and is {found['StackStatus']}. "
                    f"{found.get('StackStatusReason', '')} Its events in CloudFormation's console say more."
                )
            time.sleep(target.poll_seconds)


def _describe(client: Any, name_or_id: str) -> dict[str, Any] | None:
    try:
        stack: dict[str, Any] = client.describe_stacks(StackName=name_or_id)["Stacks"][0]
    except ClientError as error:
        if "does not exist" in error.response["Error"].get("Message", ""):
            return None
        raise
    return None if stack["StackStatus"] == "DELETE_COMPLETE" else stack
