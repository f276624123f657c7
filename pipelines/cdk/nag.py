"""Tells cdk-nag and cfn-lint, for those who run them, why a finding is intended. It depends on neither."""

import json
from collections.abc import Sequence
from typing import Any

import aws_cdk as cdk
import jsii
from constructs import IConstruct, IValidation

_UNSCOPED = {
    "application-autoscaling:Describe": "Auto Scaling's Describe actions take no resource.",
    **dict.fromkeys(
        ["cloudwatch:DeleteAlarms", "cloudwatch:DescribeAlarms", "cloudwatch:PutMetricAlarm"],
        "RegisterScalableTarget tries the caller's rights on alarms, and names none.",
    ),
    "cloudwatch:GetMetricData": "CloudWatch's metrics have no ARNs.",
    "cloudwatch:PutMetricData": "CloudWatch's metrics have no ARNs.",
    "ec2:CreateNetworkInterface": "SageMaker makes network interfaces whose ids are not known beforehand.",
    "ec2:DeleteNetworkInterface": "SageMaker makes network interfaces whose ids are not known beforehand.",
    "ec2:Describe": "EC2's Describe actions take no resource.",
    "ecr:GetAuthorizationToken": "Signing in to ECR takes no resource.",
    "elasticfilesystem:Describe": "A file system is looked up among all of them.",
    "fsx:DescribeFileSystems": "A file system is looked up among all of them.",
    "logs:CreateLogDelivery": "Step Functions' log delivery takes no resource.",
    "sagemaker:List": "SageMaker's List actions take no resource.",
    "xray:": "X-Ray's actions take no resource.",
}
_PATTERNS = {
    "application-autoscaling": "AWS chooses the ARN of a scalable target.",
    "cloudwatch": "A run names its own alarm. The rollback alarms are the user's, and are only read.",
    "dynamodb": "The indexes of this pipeline's own table.",
    "ecr": "Read only. AWS's images are in other accounts, which differ by region.",
    "iam": "Auto Scaling's own service-linked role, which its first use creates.",
    "kms": "The key is named by an alias or by a model's version, and a condition narrows its use.",
    "logs": "SageMaker names the log groups and streams of jobs and endpoints.",
    "s3": "The objects under one prefix, or the model archives of an account in accept_from.",
    "sagemaker": "Names are made when a run starts. The pattern covers the names that it may be given.",
    "states": "The executions of this pipeline's own machine.",
}


def acknowledge(scope: IConstruct, rule: str, reason: str) -> None:
    cdk.Validations.of(scope).acknowledge(cdk.Acknowledgment(id=f"AwsSolutions-{rule}", reason=reason))


def explain_role_dependency(construct: IConstruct) -> None:
    resource = construct.node.default_child
    if isinstance(resource, cdk.CfnResource):
        reason = "CDK makes this wait for its role's policy, and lists the role with it."
        resource.add_metadata("cfn-lint", {"config": {"ignore_checks": ["W3005"]}, "reason": reason})


def explain_wildcards(role: IConstruct, actions: Sequence[str], resources: Sequence[str]) -> None:
    """Acknowledge the wildcards of one statement that have a known reason. Any other stays a finding."""
    for resource in resources:
        if reason := _reason(actions, resource):
            role.node.add_validation(_Wildcard(role, resource, reason))


def _reason(actions: Sequence[str], resource: str) -> str | None:
    if resource != "*":
        return _PATTERNS.get(actions[0].partition(":")[0]) if "*" in resource else None
    reasons = [next((why for start, why in _UNSCOPED.items() if a.startswith(start)), "") for a in actions]
    return " ".join(dict.fromkeys(reasons)) if all(reasons) else None


@jsii.implements(IValidation)
class _Wildcard:
    """A finding's id spells out its resource, and one from another stack is not final before validation."""

    def __init__(self, role: IConstruct, resource: str, reason: str) -> None:
        self._role, self._resource, self._reason = role, resource, reason

    def validate(self) -> list[str]:
        resource = _flat(cdk.Stack.of(self._role).resolve(self._resource))
        # Not through `acknowledge`, which refuses an id whose S3 prefix has a space or a lone bracket.
        self._role.node.add_metadata(
            cdk.Validations.ACKNOWLEDGED_RULES_METADATA_KEY,
            {f"Annotation::AwsSolutions-IAM5[Resource::{resource}]": self._reason},
        )
        return []


def _flat(value: Any) -> str:
    """A CloudFormation value as cdk-nag writes it."""
    match value:
        case str():
            return value.replace("${", "<").replace("}", ">")
        case {"Fn::Join": [str(separator), list(parts)]}:
            return separator.join(map(_flat, parts))
        case {"Fn::Sub": inner} | {"Fn::ImportValue": inner}:
            return _flat(inner)
        case {"Fn::GetAtt": [name, attribute]}:
            return f"<{name}.{attribute}>"
        case {"Ref": name}:
            return f"<{name}>"
    return json.dumps(value, separators=(",", ":"))
