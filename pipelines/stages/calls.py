"""Tasks that call AWS, with the retries that every call gets."""

from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.asl.checks import pascal_case
from pipelines.asl.expressions import Expr
from pipelines.asl.states import Choice, Retry, Route, State, Task
from pipelines.constants import EXECUTION_TAG, RUN_TAG
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement
from pipelines.specs.aws.placeholders import PARTITION, join
from pipelines.specs.aws.resources import Table

# Throttling, "not found" and "already exists" all arrive under one error name, so all are retried. Where
# an error is an expected answer, few retries keep it quick, and the states around the call try again.
DEFAULT_RETRIES = 8
FEW_RETRIES = 2

CAUSE = Expr("$exists($states.errorOutput.Cause) ? $states.errorOutput.Cause : $states.errorOutput.Error")
"""In a Catch: what went wrong. A time-out has no cause."""

FUNCTION_ERROR = Expr(
    """($cause := <<cause>>;
    $contains($cause, /^\\{.*"errorMessage"/) ? $parse($cause).errorMessage : $cause)""",
    cause=CAUSE,
)
"""In the Catch of a function's Task: the message of its exception."""

_ERROR_PREFIXES = {
    "cloudwatchlogs": "CloudWatchLogs",
    "dynamodb": "DynamoDb",
    "sagemaker": "SageMaker",
    "sfn": "Sfn",
    "sns": "Sns",
}
# Transient errors that a service declares, and that so have names of their own.
_DECLARED = {
    "dynamodb": ["InternalServerError", "ProvisionedThroughputExceeded", "RequestLimitExceeded"],
    "sns": ["InternalError"],
}
_IAM_NAMES = {"cloudwatchlogs": "logs", "sfn": "states"}
_LAMBDA_ERRORS = [
    "Lambda.AWSLambdaException",
    "Lambda.ClientExecutionTimeoutException",
    "Lambda.SdkClientException",
    "Lambda.ServiceException",
    "Lambda.TooManyRequestsException",
    "Lambda.Unknown",
    "Sandbox.Timedout",
    "ServiceBusy",
]


def integration(name: str) -> str:
    return join("arn:", PARTITION, f":states:::{name}")


def sdk_call(
    name: str,
    call: str,
    arguments: Mapping[str, Any] | Expr,
    *,
    on: Sequence[str],
    retries: int = DEFAULT_RETRIES,
    assign: Mapping[str, Any] | None = None,
    also: Sequence[Statement] = (),
    sagemaker_statements: Sequence[Statement] = (),
    table: Table | None = None,
    timeout_seconds: int | None = None,
) -> Task:
    """A Task that makes `call`, such as `sagemaker:createModel`, and is allowed to on the ARNs in `on`."""
    service, action = call.partition(".")[0].split(":")
    prefix = _ERROR_PREFIXES[service]
    transient = [prefix, "Throttling", "ServiceUnavailable", "SdkClient", *_DECLARED.get(service, ())]
    return Task(
        name,
        integration(f"aws-sdk:{call}"),
        arguments,
        retry=Retry([f"{prefix}.{error}Exception" for error in transient], retries),
        assign=assign,
        statements=[Statement([f"{_IAM_NAMES.get(service, service)}:{pascal_case(action)}"], on), *also],
        sagemaker_statements=sagemaker_statements,
        table=table,
        timeout_seconds=timeout_seconds,
    )


def lambda_call(
    name: str,
    function: Function,
    payload: Mapping[str, Any],
    assign: Mapping[str, Any] | None = None,
    *,
    table: Table | None = None,
    sagemaker_statements: Sequence[Statement] = (),
) -> Task:
    """A Task that calls one of our functions. The retrier names its errors, or it would match a finding."""
    return Task(
        name,
        integration("lambda:invoke"),
        {"FunctionName": function, "Payload": payload},
        retry=Retry(_LAMBDA_ERRORS, DEFAULT_RETRIES),
        assign=assign,
        statements=[Statement(["lambda:InvokeFunction"], [function])],
        function=function,
        table=table,
        sagemaker_statements=sagemaker_statements,
    )


def tag_value(key: str) -> Expr:
    """After `listTags`: the value of one tag, or an empty string."""
    return Expr("$join([$states.result.Tags[Key = <<key>>].Value])", key=key)


MADE_BY_THIS_PIPELINE = Expr(
    '$contains(<<tag>>, ":execution:" & $states.context.StateMachine.Name & ":")',
    tag=tag_value(EXECUTION_TAG),
)
"""After `listTags`."""


def read_tags(name: str, resource_arn: Expr, *, on: Sequence[str], assign: Mapping[str, Any]) -> Task:
    """One page holds all of them: it has room for 100, and a resource for 50."""
    arguments = {"ResourceArn": resource_arn, "MaxResults": 100}
    return sdk_call(name, "sagemaker:listTags", arguments, on=on, assign=assign)


def adopt_own(noun: str, kind: str, name: str, *, on: Sequence[str], ours: Route, otherwise: Route) -> State:
    """States for after a create has failed. It may have met its own result, from a try whose reply was lost.

    `kind` is the API's word for the resource, and `noun` the one in the states' names.
    """
    found = {"found_arn": Expr(f"$states.result.{kind}Arn")}
    find = sdk_call(f"Find {noun}", f"sagemaker:describe{kind}", {f"{kind}Name": name}, on=on, assign=found)
    find.on_any_error(otherwise)
    tags = find.next(
        read_tags(f"Read {noun} Tags", Expr("$found_arn"), on=on, assign={"owner": tag_value(RUN_TAG)})
    )
    tags.on_any_error(otherwise)
    is_ours = tags.next(Choice(f"Is the {noun.lower()} ours?"))
    is_ours.when("$owner = $run.id", ours, "yes")
    is_ours.otherwise(otherwise)
    return find
