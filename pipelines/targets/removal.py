"""Deletes a pipeline's machine, and the endpoints that its runs have made."""

import contextlib
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from botocore import xform_name
from botocore.exceptions import ClientError

from pipelines.constants import EXECUTION_TAG
from pipelines.errors import TargetError
from pipelines.functions.autoscaling import delete_wake_alarm
from pipelines.targets.aws import AwsTarget
from pipelines.targets.machines import machine_tags, own_machine
from pipelines.targets.stack import STACK_TAG, Stack, stack_name
from pipelines.targets.target import Target

_BUSY = ("Creating", "Updating", "SystemUpdating", "RollingBack")
_TIMEOUT_SECONDS = 1800
# On AWS, 90 s. The clean-up function waits a minute for what is still being created.
_CLEAN_UP_POLLS = 18


def delete_machine(target: Target, stop: Callable[[str], object]) -> None:
    """Its runs are stopped first, with `stop`: afterwards nothing could stop their jobs."""
    if own_machine(target, "delete") is None:
        if isinstance(target, AwsTarget):
            _what_a_failed_deployment_left(target).delete(target)
        return
    client = target.client("stepfunctions")
    stack = Stack.of(target, target.name) if STACK_TAG in machine_tags(target) else None
    pages = client.get_paginator("list_executions").paginate(
        stateMachineArn=target.machine_arn, statusFilter="RUNNING"
    )
    for execution_arn in (running := list(pages.search("executions[].executionArn"))):
        stop(execution_arn)
    if stack and running:
        _wait_for_the_clean_up(target)
    if not (stack and stack.has_machine):
        client.delete_state_machine(stateMachineArn=target.machine_arn)
    if stack:
        stack.delete(target)


def _what_a_failed_deployment_left(target: Target) -> Stack:
    """A user whose pipeline needs no stack need not be allowed to look for one."""
    try:
        return Stack.of(target, target.name)
    except ClientError:
        return Stack(stack_name(target.name))


def _wait_for_the_clean_up(target: Target) -> None:
    """It removes a stopped run's staging endpoint and settles a switch, and would go with the stack."""
    sagemaker, deadline = target.client("sagemaker"), time.monotonic() + _TIMEOUT_SECONDS
    is_busy = True
    while is_busy and time.monotonic() < deadline:
        busy = {
            each["EndpointName"] for each in _listed(sagemaker, "Endpoint") if each["EndpointStatus"] in _BUSY
        }
        is_busy = bool(busy) and not busy.isdisjoint(_owned(sagemaker, "Endpoint", target.name))
        time.sleep(_CLEAN_UP_POLLS * target.poll_seconds)


def delete_endpoints(target: Target) -> list[str]:
    """Delete the endpoints, configs and models that are tagged as this pipeline's. Artifacts stay."""
    sagemaker = target.client("sagemaker")
    endpoints = list(_owned(sagemaker, "Endpoint", target.name))
    for name in endpoints:
        _delete_endpoint(target, name)
    in_use = {
        sagemaker.describe_endpoint(EndpointName=name)["EndpointConfigName"]: name
        for name in _others(sagemaker, endpoints)
    }
    for kind in ("EndpointConfig", "Model"):
        for name in list(_owned(sagemaker, kind, target.name)):
            if name not in in_use:  # A run's model and config share their name.
                getattr(sagemaker, f"delete_{xform_name(kind)}")(**{f"{kind}Name": name})
            elif kind == "Model":
                warnings.warn(
                    f"Endpoint {in_use[name]} stays, because {target.name} did not make it. It still serves {name}.",
                    stacklevel=3,
                )
    return endpoints


def _listed(sagemaker: Any, kind: str) -> Iterator[dict[str, Any]]:
    pages = sagemaker.get_paginator(f"list_{xform_name(kind)}s").paginate(PaginationConfig={"PageSize": 100})
    return iter(list(pages.search(f"{kind}s[]")))


def _others(sagemaker: Any, endpoints: list[str]) -> list[str]:
    listed = _listed(sagemaker, "Endpoint")
    return [
        each["EndpointName"]
        for each in listed
        if each["EndpointName"] not in endpoints and each["EndpointStatus"] != "Deleting"
    ]


def _owned(sagemaker: Any, kind: str, pipeline: str) -> Iterator[str]:
    for each in _listed(sagemaker, kind):
        with _unless_gone():
            tags = sagemaker.list_tags(ResourceArn=each[f"{kind}Arn"], MaxResults=100)["Tags"]
            if any(tag["Key"] == EXECUTION_TAG and f":execution:{pipeline}:" in tag["Value"] for tag in tags):
                yield each[f"{kind}Name"]


def _delete_endpoint(target: Target, name: str) -> None:
    sagemaker, deadline = target.client("sagemaker"), time.monotonic() + _TIMEOUT_SECONDS
    with _unless_gone():
        while (
            status := (found := sagemaker.describe_endpoint(EndpointName=name))["EndpointStatus"]
        ) in _BUSY:
            if time.monotonic() > deadline:
                raise TargetError(
                    f"Endpoint {name} is still {status}, and cannot be deleted until that ends."
                )
            time.sleep(target.poll_seconds)
        if status != "Deleting":
            sagemaker.delete_endpoint(EndpointName=name)
        if "AsyncInferenceConfig" in found:
            delete_wake_alarm(target.client("cloudwatch"), name)


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if "Could not find" not in error.response["Error"].get("Message", ""):
            raise
