"""Creates and updates a plan's state machine, on any target."""

import json
from collections.abc import Mapping
from typing import Any

from pipelines.errors import TargetError
from pipelines.plan import Plan
from pipelines.targets.stack import OWNER, OWNER_TAG, stack_name
from pipelines.targets.staleness import Fingerprint
from pipelines.targets.target import Target

_CLOUDFORMATION_TAG = "aws:cloudformation:stack-name"


def deploy_machine(target: Target, plan: Plan, more_tags: Mapping[str, str] | None = None) -> str:
    """Upload code and data, then create or update the machine. All that can be refused is refused first."""
    target.prepare(plan)
    definition = Fingerprint.of(plan).added_to(target.resolve(plan.definition))
    wanted = {
        "roleArn": target.machine_role(plan),
        "definition": json.dumps(definition, separators=(",", ":")),
    }
    current = own_machine(target, "overwrite")
    target.upload_all(plan.definition)
    for table in plan.tables:
        target.ensure_table(table)

    client = target.client("stepfunctions")
    by_key = {tag["Key"]: tag["Value"] for tag in plan.tags} | {OWNER_TAG: OWNER, **(more_tags or {})}
    tags = [{"key": key, "value": value} for key, value in by_key.items()]
    if current is None:
        client.create_state_machine(name=target.name, tags=tags, **wanted)
        return target.machine_arn
    # A repeated CreateStateMachine would succeed and ignore a new role or new tags.
    client.tag_resource(resourceArn=target.machine_arn, tags=tags)
    if any(current[key] != value for key, value in wanted.items()):
        client.update_state_machine(stateMachineArn=target.machine_arn, **wanted)
        target.after_update()
    return target.machine_arn


def stack_of(target: Target) -> str | None:
    """The CloudFormation stack that owns the machine, if it exists and that is not the stack of `create()`."""
    stack = machine_tags(target).get(_CLOUDFORMATION_TAG) if describe_machine(target) else None
    return None if stack == stack_name(target.name) else stack


def machine_tags(target: Target) -> dict[str, str]:
    reply = target.client("stepfunctions").list_tags_for_resource(resourceArn=target.machine_arn)
    return {tag["key"]: tag["value"] for tag in reply.get("tags", [])}


def describe_machine(target: Target) -> dict[str, Any] | None:
    """The machine of the target's name, however it was deployed."""
    client = target.client("stepfunctions")
    try:
        machine: dict[str, Any] = client.describe_state_machine(stateMachineArn=target.machine_arn)
    except client.exceptions.StateMachineDoesNotExist:
        return None
    return machine


def own_machine(target: Target, verb: str) -> dict[str, Any] | None:
    machine = describe_machine(target)
    if machine is None:
        return None
    tags = machine_tags(target)
    stack = tags.get(_CLOUDFORMATION_TAG)
    if stack == stack_name(target.name):
        return machine
    if stack is not None:
        raise TargetError(
            f"Will not {verb} {target.name}: it belongs to the CloudFormation stack {stack}. "
            "Use `cdk deploy` or `cdk destroy`."
        )
    if tags.get(OWNER_TAG) != OWNER:
        raise TargetError(
            f"Will not {verb} {target.name}: a state machine of that name exists, and create() did not make "
            "it. Choose another pipeline_name or stage, or delete that machine yourself."
        )
    return machine
