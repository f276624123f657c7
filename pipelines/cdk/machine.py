"""The state machine, with its logs and traces."""

from typing import Any

import aws_cdk as cdk
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from pipelines.cdk.definition import definition_text
from pipelines.cdk.definition_file import DefinitionFile
from pipelines.cdk.nag import explain_role_dependency, explain_wildcards
from pipelines.cdk.storage import Retention


def new_machine(
    scope: Construct,
    name: str,
    definition: Any,
    *,
    role: iam.IRole | None,
    retention: Retention,
    logging: bool,
    tracing: bool,
) -> sfn.StateMachine:
    stack = cdk.Stack.of(scope)
    of_stack = stack.tags.tag_values()  # Later it may also hold those that were removed from this pipeline.

    machine = sfn.StateMachine(
        scope,
        "StateMachine",
        state_machine_name=name,
        definition_body=sfn.DefinitionBody.from_string("{}"),
        role=role,
        logs=_log_options(scope, name, retention) if logging else None,
        tracing_enabled=tracing,
    )
    resource = machine.node.default_child
    assert isinstance(resource, sfn.CfnStateMachine)
    file = DefinitionFile(
        scope, lambda: definition_text(stack, definition, {**of_stack, **resource.tags.tag_values()})
    )
    # It replaces the empty definition above, after every other aspect has had its turn.
    cdk.Aspects.of(resource).add(file, priority=cdk.AspectPriority.READONLY)
    explain_role_dependency(machine)
    if logging or tracing:
        explain_wildcards(machine.role, ["logs:CreateLogDelivery", "xray:PutTraceSegments"], ["*"])
    return machine


def _log_options(scope: Construct, name: str, retention: Retention) -> sfn.LogOptions:
    # Outside /aws/vendedlogs/, each group takes room in a policy that the whole account shares. The stack's
    # id keeps a group that was retained from blocking the next stack of the same name.
    stack_id = cdk.Fn.select(2, cdk.Fn.split("/", cdk.Stack.of(scope).stack_id))
    group = logs.LogGroup(
        scope,
        "Logs",
        log_group_name=f"/aws/vendedlogs/states/{name}/{stack_id}",
        retention=retention.logs,
        removal_policy=retention.removal_policy,
    )
    return sfn.LogOptions(destination=group, level=sfn.LogLevel.ALL, include_execution_data=False)
