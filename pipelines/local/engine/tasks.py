"""Service integrations as AWS has them: field names, error names, and SageMaker's `.sync`."""

import contextlib
import json
import re
from datetime import UTC, datetime
from typing import Any

from botocore import xform_name
from botocore.exceptions import ClientError
from botocore.response import StreamingBody
from moto.stepfunctions.parser.asl.component.state.exec.state_task.service import state_task_service_aws_sdk
from moto.stepfunctions.parser.asl.eval.callback.callback import CallbackOutcomeTimedOut

from pipelines.asl.checks import botocore_name, pascal_case
from pipelines.local.api import unsupported
from pipelines.local.clock import Clock
from pipelines.specs.aws.shapes import service_model

_MotoSdkTask: Any = state_task_service_aws_sdk.StateTaskServiceAwsSdk

_ERROR_PREFIXES = {
    "applicationautoscaling": "ApplicationAutoScaling",
    "cloudwatch": "CloudWatch",
    "eventbridge": "EventBridge",
    "cloudwatchlogs": "CloudWatchLogs",
    "dynamodb": "DynamoDb",
    "sagemaker": "SageMaker",
    "sagemakerruntime": "SageMakerRuntime",
}


def iso_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def call_of(resource: Any) -> str:
    """Such as glue:startJobRun, for an optimized integration and for the SDK's alike."""
    return f"{resource.api_name}:{resource.api_action}"


def _how_to_stub(resource: Any) -> str:
    return f' Answer it with cloud.stub("{call_of(resource)}", function), which is given the arguments.'


def _convert(shape: Any, value: Any, *, inward: bool) -> Any:
    """Convert between a state's PascalCase fields and botocore's. `inward` means towards botocore."""
    if shape.type_name == "structure" and isinstance(value, dict) and not shape.is_document_type:
        names = {(pascal_case(name) if inward else name): name for name in shape.members}
        converted = {}
        for key, item in value.items():
            if key in names:
                member = shape.members[names[key]]
                converted[names[key] if inward else pascal_case(key)] = _convert(member, item, inward=inward)
            elif inward:
                raise ValueError(f'The field "{key}" is not supported by Step Functions')
        return converted
    if shape.type_name == "list" and isinstance(value, list):
        return [_convert(shape.member, item, inward=inward) for item in value]
    if shape.type_name == "map" and isinstance(value, dict):
        return {key: _convert(shape.value, item, inward=inward) for key, item in value.items()}
    if isinstance(value, StreamingBody):
        return value.read().decode(errors="replace")
    if shape.type_name in ("string", "blob") and isinstance(value, dict | list):
        return json.dumps(value)
    return iso_time(value) if isinstance(value, datetime) else value


class SdkTask(_MotoSdkTask):
    """`arn:aws:states:::aws-sdk:<service>:<action>`."""

    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self._clock = clock

    def _eval_wait_for_task_token(
        self, env: Any, timeout_seconds: int, callback_endpoint: Any, **others: Any
    ) -> Any:
        """moto's own wait keeps real time, and does not notice a stop."""
        deadline = self._clock.now() + timeout_seconds
        with self._clock.standing_by():
            while env.is_running() and self._clock.now() < deadline:
                if outcome := callback_endpoint.wait(timeout=0.05):
                    return outcome
        return CallbackOutcomeTimedOut(callback_id=callback_endpoint.callback_id)

    def _get_boto_service_name(self, boto_service_name: str | None = None) -> str:
        return botocore_name(self.resource.api_name)

    def _operation(self) -> Any:
        return service_model(self._get_boto_service_name()).operation_model(
            pascal_case(self.resource.api_action)
        )

    def _eval_service_task(self, env: Any, normalised_parameters: dict[str, Any], **others: Any) -> None:
        operation = self._operation()
        request = (
            _convert(operation.input_shape, normalised_parameters, inward=True)
            if operation.input_shape
            else {}
        )
        super()._eval_service_task(env=env, normalised_parameters=request, **others)
        reply = env.stack.pop()
        env.stack.append(
            _convert(operation.output_shape, reply, inward=False) if operation.output_shape else {}
        )

    def _from_error(self, env: Any, ex: Exception) -> Any:
        if not isinstance(ex, ClientError):
            return super()._from_error(env=env, ex=ex)
        code, metadata = ex.response["Error"]["Code"], ex.response["ResponseMetadata"]
        prefix = _ERROR_PREFIXES.get(self.resource.api_name, self.resource.api_name.capitalize())
        # An error that the operation does not declare, such as throttling, has only the service's name.
        declared = any(shape.error_code == code for shape in self._operation().error_shapes)
        name = code.removesuffix("Exception") if declared else self._undeclared_name(prefix)
        details = self._details(prefix, code, metadata["HTTPStatusCode"], metadata.get("RequestId"))
        advice = _how_to_stub(self.resource) * (code == unsupported("").code)
        return self._get_task_failure_event(
            env, f"{prefix}.{name}Exception", f"{ex.response['Error']['Message']}{advice} ({details})"
        )

    def _undeclared_name(self, prefix: str) -> str:
        return prefix

    def _details(self, prefix: str, code: str, status: int, request_id: str) -> str:
        return f"Service: {prefix}, Status Code: {status}, Request ID: {request_id}"


class _JobDidNotComplete(Exception):
    """The message is the job's description."""


class SageMakerTask(SdkTask):
    """`arn:aws:states:::sagemaker:<action>`."""

    def __init__(self, clock: Clock, client: Any) -> None:
        super().__init__(clock)
        self._supported_integration_patterns = {"sync"}
        self._client, self._failed_polls = client, 0

    def _get_sfn_resource_type(self) -> str:
        return "sagemaker"

    def _undeclared_name(self, prefix: str) -> str:
        return "AmazonSageMaker"

    def _details(self, prefix: str, code: str, status: int, request_id: str) -> str:
        return (
            f"Service: AmazonSageMaker; Status Code: {status}; Error Code: {code}; "
            f"Request ID: {request_id}; Proxy: null"
        )

    def _eval_service_task(self, env: Any, normalised_parameters: dict[str, Any], **others: Any) -> None:
        if self.resource.condition:
            execution = env.states.context_object.context_object_data["Execution"]["Id"]
            normalised_parameters["Tags"] = [
                *normalised_parameters.get("Tags", []),
                {"Key": "MANAGED_BY_AWS", "Value": "STARTED_BY_STEP_FUNCTIONS"},
                {"Key": "AWS_STEP_FUNCTIONS_EXECUTION_ARN", "Value": re.sub(r"[^\w.:/=+@-]", "_", execution)},
            ]
        super()._eval_service_task(env, normalised_parameters, **others)

    def _eval_integration_pattern(self, env: Any, normalised_parameters: dict[str, Any], **_: Any) -> None:
        noun = self.resource.api_action.removeprefix("create")
        name, kind = {f"{noun}Name": normalised_parameters[f"{noun}Name"]}, xform_name(noun)
        while (job := self._describe_job(kind, name)).get(f"{noun}Status") in (
            None,
            "InProgress",
            "Stopping",
        ):
            if not env.is_running():
                with contextlib.suppress(ClientError):  # AWS, too, only tries.
                    getattr(self._client, f"stop_{kind}")(**name)
                return
            self._clock.wait(300, lambda: not env.is_running())
        text = json.dumps(job, default=lambda time: int(time.timestamp() * 1000))
        if job[f"{noun}Status"] != "Completed":
            raise _JobDidNotComplete(text)
        env.stack[-1] = json.loads(text)

    def _describe_job(self, kind: str, name: dict[str, str]) -> dict[str, Any]:
        """AWS learns of a job's end from an event, so a failed poll does not fail the task."""
        try:
            job = getattr(self._client, f"describe_{kind}")(**name)
        except ClientError:
            self._failed_polls += 1
            if self._failed_polls > 100:
                raise
            return {}
        return {key: value for key, value in job.items() if key != "ResponseMetadata"}

    def _from_error(self, env: Any, ex: Exception) -> Any:
        if isinstance(ex, _JobDidNotComplete):
            return self._get_task_failure_event(env, "States.TaskFailed", str(ex))
        return super()._from_error(env, ex)


class UnsupportedTask(SdkTask):
    """An optimized integration that the local cloud lacks. moto would make up a reply, or call the network."""

    def _validate_service_integration_is_supported(self) -> None:
        """Step Functions takes it, and a run may never reach it."""

    def _assert_integration_pattern_is_supported(self) -> None:
        """Likewise."""

    def _eval_execution(self, env: Any) -> None:
        raise NotImplementedError

    def _from_error(self, env: Any, ex: Exception) -> Any:
        error = unsupported(f"Step Functions' integration {self.resource.resource_arn.partition(':::')[2]}")
        return self._get_task_failure_event(env, error.code, error.message + _how_to_stub(self.resource))
