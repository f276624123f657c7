"""Holds the calls of a user's own function against its statements. Conditions are not evaluated."""

import re
import threading
from collections.abc import Mapping, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from pipelines.local.api import ACCOUNT
from pipelines.resource_kinds import KINDS, MODEL

Permission = tuple[str, str | None]
"""An action and its resource, which is None if it is not known here."""

_ACTIONS = {
    **dict.fromkeys(["s3:HeadObject", "s3:SelectObjectContent"], "s3:GetObject"),
    **dict.fromkeys(["s3:HeadBucket", "s3:ListObjects", "s3:ListObjectsV2"], "s3:ListBucket"),
    **dict.fromkeys(
        ["s3:CompleteMultipartUpload", "s3:CreateMultipartUpload", "s3:UploadPart"], "s3:PutObject"
    ),
    "s3:DeleteObjects": "s3:DeleteObject",
    "s3:ListBuckets": "s3:ListAllMyBuckets",
    "s3:ListMultipartUploads": "s3:ListBucketMultipartUploads",
    "s3:ListObjectVersions": "s3:ListBucketVersions",
    "s3:ListParts": "s3:ListMultipartUploadParts",
    "lambda:Invoke": "lambda:InvokeFunction",
    "sns:PublishBatch": "sns:Publish",
    **{
        f"sqs:{name}Batch": f"sqs:{name}"
        for name in ("ChangeMessageVisibility", "DeleteMessage", "SendMessage")
    },
}
"""The calls whose action has another name."""
_UNCHECKED = re.compile(r"sts:GetCallerIdentity|dynamodb:(Transact|.*Execute).*|s3:(Get|Put|Delete)Bucket.+")
"""These need no permission, or others than their names say."""
_SAGEMAKER_NAMES = {
    **{kind.name_field: f"{kind.arn_type}/{{}}" for kind in KINDS.values() if kind is not MODEL},
    "ModelPackageGroupName": "model-package-group/{}",
}


@dataclass(frozen=True)
class Role:
    function: str
    statements: Sequence[Mapping[str, Any]]

    def check(self, client: Any, operation: str, request: Mapping[str, Any]) -> None:
        for action, resource in permissions_for(client, operation, request):
            if not allows(self.statements, action, resource):
                message = (
                    f"The function {self.function} is not authorized to perform: {action}"
                    f"{f' on resource: {resource}' if resource else ''}. Add that to its statements."
                )
                code = "AccessDenied" if action.startswith("s3:") else "AccessDeniedException"
                reply = {
                    "Error": {"Code": code, "Message": message},
                    "ResponseMetadata": {"HTTPStatusCode": 403},
                }
                raise ClientError(reply, operation)


ROLE: ContextVar[Role | None] = ContextVar("role", default=None)
"""That of the user's function which this thread runs."""


def pass_on_role(thread: threading.Thread) -> None:
    """A thread that a function is about to start has the function's role."""
    if ROLE.get():
        thread.run = partial(copy_context().run, thread.run)  # type: ignore[method-assign]


def assume_role(client: Any) -> None:
    """A client that a function makes keeps its role."""
    if role := ROLE.get():

        def check(params: Mapping[str, Any], model: Any, **_: object) -> None:
            (ROLE.get() or role).check(client, model.name, params)

        client.meta.events.register_first("provide-client-params", check)


def allows(statements: Sequence[Mapping[str, Any]], action: str, resource: str | None) -> bool:
    return any(
        any(matches(each.lower(), action.lower()) for each in statement["Action"])
        and (resource is None or any(matches(each, resource) for each in statement["Resource"]))
        for statement in statements
    )


def matches(pattern: str, text: str) -> bool:
    return bool(re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), text, re.DOTALL))


def permissions_for(client: Any, operation: str, request: Mapping[str, Any]) -> list[Permission]:
    """What IAM would be asked about."""
    signed_for = client.meta.service_model.signing_name
    service = "cloudwatch" if signed_for == "monitoring" else signed_for
    here = f"arn:{client.meta.partition}:{service}:{client.meta.region_name}:{ACCOUNT}:"
    action = _ACTIONS.get(f"{service}:{operation}", f"{service}:{operation}")
    match service, request:
        case _ if _UNCHECKED.fullmatch(action):
            return []
        case "sagemaker", _:
            return _for_sagemaker(action, request, here)
        case "s3", {"Bucket": _}:
            return _for_s3(action, request, f"arn:{client.meta.partition}:s3:::")
        case "logs", {"logGroupName": group}:
            return [(action, f"{here}log-group:{group}:log-stream:{request.get('logStreamName', '')}")]
        case "application-autoscaling", _ if not operation.startswith("Describe"):
            # Auto Scaling tries the caller's rights on CloudWatch, and names no alarm.
            tried = ("DeleteAlarms", "DescribeAlarms", "PutMetricAlarm") * (
                operation == "RegisterScalableTarget"
            )
            return [(action, f"{here}scalable-target/id"), *((f"cloudwatch:{each}", "*") for each in tried)]
        case "cloudwatch", {"AlarmName": alarm} | {"AlarmNames": [alarm]}:
            return [(action, f"{here}alarm:{alarm}")]
        case "dynamodb", {"TableName": table}:
            return [(action, table if table.startswith("arn:") else f"{here}table/{table}")]
        case "sqs", {"QueueUrl": url}:
            return [(action, here + url.rpartition("/")[2])]
        case _, {"TopicArn": arn} | {"FunctionName": arn} | {"executionArn": arn} | {"stateMachineArn": arn}:
            return [(action, arn if arn.startswith("arn:") else None)]
    return [(action, None)]


def _for_s3(action: str, request: Mapping[str, Any], objects: str) -> list[Permission]:
    bucket = objects + request["Bucket"]
    if source := request.get("CopySource"):
        read = objects + (
            source.lstrip("/") if isinstance(source, str) else f"{source['Bucket']}/{source['Key']}"
        )
        annotates = action == "s3:CopyObject" and request.get("AnnotationDirective") != "EXCLUDE"
        return [
            ("s3:GetObject", read),
            ("s3:PutObject", f"{bucket}/{request['Key']}"),
            *([("s3:GetObjectAnnotation", read)] if annotates else []),
        ]
    keys = [each["Key"] for each in request.get("Delete", {}).get("Objects", [request]) if "Key" in each]
    return [(action, f"{bucket}/{key}") for key in keys] or [(action, bucket)]


def _for_sagemaker(action: str, request: Mapping[str, Any], here: str) -> list[Permission]:
    arns: list[Any] = [
        here + form.format(request[key]) for key, form in _SAGEMAKER_NAMES.items() if key in request
    ]
    arns += [request[key] for key in ("ResourceArn", "ModelPackageArn", "ModelPackageName") if key in request]
    if action in ("sagemaker:CreateModelPackage", "sagemaker:ListModelPackages"):
        arns = [f"{here}model-package/{request.get('ModelPackageGroupName')}/1"]
    arns = arns or [f"{here}model/{request['ModelName']}" if "ModelName" in request else None]
    job = request.get("TrainingJobDefinition", request)
    return [
        *((action, arn) for arn in arns),
        *([("sagemaker:AddTags", arns[0])] if request.get("Tags") else []),
        *(("iam:PassRole", job[key]) for key in ("RoleArn", "ExecutionRoleArn") if key in job),
    ]
