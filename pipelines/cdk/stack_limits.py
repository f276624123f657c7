"""Keeps many pipelines within what one CloudFormation stack can hold."""

from collections import Counter

import aws_cdk as cdk
import jsii
from constructs import IValidation

from pipelines.plan import Plan

_PIPELINES_WITH_OWN_FUNCTIONS = 4
_MAX_RESOURCES = 500
_MAX_OTHERS = 200


def nests_functions(plan: Plan, earlier_pipelines: int) -> bool:
    """Whether a pipeline's functions, of four resources each, go into a nested stack.

    Nested functions have other names, so that CloudFormation can move them when pipelines are added or
    removed. A role that the template names was written for the usual names, so its functions stay.
    """
    return (
        earlier_pipelines >= _PIPELINES_WITH_OWN_FUNCTIONS and len(plan.functions) > 1 and plan.role is None
    )


@jsii.implements(IValidation)
class StackLimits:
    """CDK checks only the number of resources, and does not say what to do about it."""

    def __init__(self, stack: cdk.Stack) -> None:
        self._stack = stack

    def validate(self) -> list[str]:
        stack = self._stack
        custom = stack.node.try_get_context("@aws-cdk/core:stackResourceLimit")
        limits = {
            "resources": _MAX_RESOURCES if custom is None else int(custom),
            "outputs": _MAX_OTHERS,
            "mappings": _MAX_OTHERS,
        }
        kinds = {"resources": cdk.CfnResource, "outputs": cdk.CfnOutput, "mappings": cdk.CfnMapping}
        counts = Counter(
            name
            for each in stack.node.find_all()
            for name, kind in kinds.items()
            if isinstance(each, kind) and each.stack is stack
        )
        return [
            f"The stack {stack.node.path} has {counts[name]} {name}, and CloudFormation allows {limit}. Put the "
            "pipelines that you have added last into another Stack."
            for name, limit in limits.items()
            if 0 < limit < counts[name]
        ]
