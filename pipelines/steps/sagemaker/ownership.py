"""Tags tell what a run or a pipeline made. They make a create call safe to repeat."""

from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Assign, Route, Task
from pipelines.constants import EXECUTION_TAG, RUN_TAG
from pipelines.graph.calls import CAUSE, REPLY
from pipelines.graph.machine import Machine
from pipelines.graph.variables import API_ERROR, RUN
from pipelines.resource_kinds import ResourceKind
from pipelines.specs.aws.permissions import Statement


def tag_value(key: str) -> Expr:
    """After `read_tags`: the value of one tag, or an empty string."""
    return Expr("$join([$states.result.Tags[Key = <<key>>].Value])", key=key)


OWN_RUNS = Expr('":execution:" & $states.context.StateMachine.Name & ":"')
"""What the ARN of each of this machine's executions holds."""
MADE_BY_THIS_PIPELINE = Expr("$contains(<<tag>>, <<own>>)", tag=tag_value(EXECUTION_TAG), own=OWN_RUNS)
"""After `read_tags`."""


def read_tags(
    flow: Machine, name: str, arn: Expr, *, on: Sequence[str], assign: Assign, **options: Any
) -> Task:
    """One page holds all of them: it has room for 100, and a resource for 50."""
    arguments = {"ResourceArn": arn, "MaxResults": 100}
    return flow.call(name, "sagemaker:listTags", arguments, on=on, assign=assign, **options)


def adopt_if_ours(
    flow: Machine,
    create: Task,
    noun: str,
    kind: ResourceKind,
    name: Expr,
    *,
    on: Sequence[str],
    otherwise: Route,
) -> None:
    """If `create` fails, carry on where the resource exists and is this run's: an earlier try lost its reply.

    `otherwise` finds the call's error in `API_ERROR`. `noun` stands in the states' names.
    """
    found = flow.variable(f"found {noun}")
    create.on_any_error((failed := flow.label()).assigning({API_ERROR: CAUSE}))
    with flow.branch(failed):
        call, assign = f"sagemaker:describe{kind.name}", {found: REPLY.get(f"{kind.name}Arn")}
        flow.call(f"Find {noun}", call, {kind.name_field: name}, on=on, assign=assign).on_any_error(otherwise)
        read_tags(flow, f"Read {noun} Tags", found, on=on, assign={found: tag_value(RUN_TAG)}).on_any_error(
            otherwise
        )
        is_ours = flow.choice(f"Is the {noun.lower()} ours?")
        is_ours.when(found.equals(RUN.id), flow.next(create.assign), "yes")
        is_ours.otherwise(otherwise)


def create_once(
    flow: Machine,
    state: str,
    kind: ResourceKind,
    name: Expr,
    arguments: Mapping[str, Any] | Expr,
    *,
    noun: str | None = None,
    error: str = "DeployFailed",
    assign: Assign | None = None,
    also: Sequence[Statement] = (),
    sagemaker_statements: Sequence[Statement] = (),
) -> None:
    """Create a model or an endpoint config. `assign` cannot read the reply, which may be lost."""
    noun, arns = noun or kind.arn_type.replace("-", " ").title(), flow.arns(kind)
    flow.clean_up.covers(kind, arns)
    create = flow.call(
        state,
        f"sagemaker:create{kind.name}",
        arguments,
        on=arns,
        assign=assign,
        also=[Statement(["sagemaker:AddTags"], arns), *also],
        sagemaker_statements=sagemaker_statements,
    )
    refused = flow.fail(error, f"The {noun.lower()} ", name, " could not be created: ", API_ERROR)
    adopt_if_ours(flow, create, noun, kind, name, on=arns, otherwise=refused)
