"""Tasks that call AWS, with the retries that every call gets."""

from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.asl.checks import pascal_case
from pipelines.asl.expressions import Expr
from pipelines.asl.states import Assign, Retry, Task
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement
from pipelines.specs.aws.placeholders import PARTITION, join
from pipelines.specs.aws.resources import Table

# Throttling, "not found" and "already exists" all arrive under one error name, so all are retried. Where
# an error is an expected answer, few retries keep it quick, and the states around the call try again.
DEFAULT_RETRIES = 8
FEW_RETRIES = 2

REPLY = Expr("$states.result")
"""In the `assign` of a call: its reply."""
PAYLOAD = REPLY.get("Payload")
"""In the `assign` of a function's Task: what the handler returned."""

CAUSE = Expr("$exists($states.errorOutput.Cause) ? $states.errorOutput.Cause : $states.errorOutput.Error")
"""In a Catch: what went wrong. A time-out has no cause."""

FUNCTION_ERROR = Expr(
    """($cause := <<cause>>;
    $contains($cause, /^\\{.*"errorMessage"/) ? $parse($cause).errorMessage : $cause)""",
    cause=CAUSE,
)
"""In the Catch of a function's Task: the message of its exception."""

_ERROR_PREFIXES = {
    "applicationautoscaling": "ApplicationAutoScaling",
    "cloudwatch": "CloudWatch",
    "cloudwatchlogs": "CloudWatchLogs",
    "eventbridge": "EventBridge",
    "dynamodb": "DynamoDb",
    "sagemaker": "SageMaker",
}
"""The services whose errors do not start with just their name, capitalized."""
# Transient errors that a service declares, and that so have names of their own.
_DECLARED = {
    "dynamodb": ["InternalServerError", "ProvisionedThroughputExceeded", "RequestLimitExceeded"],
    "sns": ["InternalError"],
}
_IAM_PREFIXES = {
    "applicationautoscaling": "application-autoscaling",
    "cloudwatchlogs": "logs",
    "emr": "elasticmapreduce",
    "emrcontainers": "emr-containers",
    "emrserverless": "emr-serverless",
    "eventbridge": "events",
    "rdsdata": "rds-data",
    "redshiftdata": "redshift-data",
    "sagemakerruntime": "sagemaker",
    "sfn": "states",
}
_IAM_ACTIONS = {"s3:HeadObject": "s3:GetObject", "s3:ListObjectsV2": "s3:ListBucket"}
_LAMBDA_ERRORS = [
    "Lambda.AWSLambdaException",
    "Lambda.ClientExecutionTimeoutException",
    "Lambda.SdkClientException",
    "Lambda.ServiceException",
    "Lambda.TooManyRequestsException",
    "ServiceBusy",
]
_TIME_OUTS = ["Lambda.Unknown", "Sandbox.Timedout"]
_LONGEST_REPEATED = 120
"""A function that may take longer than this, and still runs out of time, has too much to do: it is not retried."""


def integration(name: str) -> str:
    return join("arn:", PARTITION, f":states:::{name}")


def sdk_action(call: str) -> str:
    """IAM's name for a call of the SDK integrations."""
    service, _, action = call.partition(".")[0].partition(":")
    allowed = f"{_IAM_PREFIXES.get(service, service)}:{pascal_case(action)}"
    return _IAM_ACTIONS.get(allowed, allowed)


def sdk_call(
    name: str,
    call: str,
    arguments: Mapping[str, Any] | Expr,
    *,
    on: Sequence[str],
    retries: int = DEFAULT_RETRIES,
    assign: Assign | None = None,
    also: Sequence[Statement] = (),
    sagemaker_statements: Sequence[Statement] = (),
    table: Table | None = None,
    timeout_seconds: int | None = None,
) -> Task:
    """A Task that makes `call`, such as `sagemaker:createModel`, and is allowed to on the ARNs in `on`."""
    service = call.partition(":")[0]
    prefix = _ERROR_PREFIXES.get(service, service.capitalize())
    transient = [prefix, "Throttling", "ServiceUnavailable", "SdkClient", *_DECLARED.get(service, ())]
    return Task(
        name,
        integration(f"aws-sdk:{call}"),
        arguments,
        retry=Retry([f"{prefix}.{error}Exception" for error in transient], retries),
        assign=assign,
        statements=[Statement([sdk_action(call)], on), *also],
        sagemaker_statements=sagemaker_statements,
        table=table,
        timeout_seconds=timeout_seconds,
    )


def lambda_call(
    name: str,
    function: Function,
    payload: Mapping[str, Any],
    assign: Assign | None = None,
    *,
    table: Table | None = None,
    sagemaker_statements: Sequence[Statement] = (),
) -> Task:
    """A Task that calls a function. Only Lambda's own errors are retried, so that a finding is not."""
    # Our handlers are safe to repeat. A user's may have had its effect before it ran out of time.
    repeats = function.is_built_in and function.timeout_seconds <= _LONGEST_REPEATED
    return Task(
        name,
        integration("lambda:invoke"),
        {"FunctionName": function, "Payload": payload},
        retry=Retry(_LAMBDA_ERRORS + _TIME_OUTS * repeats, DEFAULT_RETRIES),
        assign=assign,
        statements=[Statement(["lambda:InvokeFunction"], [function])],
        function=function,
        table=table,
        sagemaker_statements=sagemaker_statements,
    )
