"""`Pause Autoscaling` and `Apply Autoscaling`. The endpoint must exist first, so no stack can register it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NotRequired, TypedDict

from pipelines.functions.lib.clients import ServiceBusy, client, retried_by_the_machine
from pipelines.functions.lib.live_model import describe_endpoint

_POLICY = "pipelines-invocations"


class Event(TypedDict):
    scaling: dict[str, Any]
    before: NotRequired[str]
    """The config that the endpoint is about to get. Only `Pause Autoscaling` has it."""


def handler(event: Event, context: object) -> None:
    with retried_by_the_machine():
        if "before" in event:
            pause(event["scaling"], event["before"])
        else:
            apply(event["scaling"])


def pause(scaling: Mapping[str, Any], config: str) -> None:
    """AWS refuses to move a variant to another instance type while it is registered."""
    if endpoint := describe_endpoint(scaling["endpoint"]):
        types = {_instance_type(each) for each in (endpoint["EndpointConfigName"], config)}
        scaler = client("application-autoscaling")
        with suppress(scaler.exceptions.ObjectNotFoundException):
            if len(types) > 1:
                scaler.deregister_scalable_target(**_target(scaling))


def apply(scaling: Mapping[str, Any]) -> None:
    """Both calls update what is there, so this is safe to repeat. Raises `ServiceBusy` until it can be done."""
    endpoint, scaler = describe_endpoint(scaling["endpoint"]), client("application-autoscaling")
    if not endpoint or endpoint["EndpointStatus"] in ("Deleting", "Failed"):
        return
    if endpoint["EndpointStatus"] != "InService":
        raise ServiceBusy(f"Endpoint {scaling['endpoint']} is {endpoint['EndpointStatus']}.")
    if "CurrentServerlessConfig" in endpoint["ProductionVariants"][0]:  # A rollback has gone back that far.
        return
    try:
        scaler.register_scalable_target(
            **_target(scaling), MinCapacity=scaling["minimum"], MaxCapacity=scaling["maximum"]
        )
        scaler.put_scaling_policy(
            **_target(scaling),
            PolicyName=_POLICY,
            PolicyType="TargetTrackingScaling",
            TargetTrackingScalingPolicyConfiguration={
                "TargetValue": float(scaling["invocations_per_instance"]),
                "PredefinedMetricSpecification": {
                    "PredefinedMetricType": "SageMakerVariantInvocationsPerInstance"
                },
            },
        )
    except scaler.exceptions.ConcurrentUpdateException as error:
        raise ServiceBusy(str(error)) from error


def remove(scaling: Mapping[str, Any]) -> bool:
    """Only what `apply` set up, which its policy's name tells. Gives whether there was any."""
    scaler = client("application-autoscaling")
    policies = scaler.describe_scaling_policies(**_target(scaling), PolicyNames=[_POLICY])["ScalingPolicies"]
    if is_ours := any(each["PolicyName"] == _POLICY for each in policies):
        with suppress(scaler.exceptions.ObjectNotFoundException):
            scaler.deregister_scalable_target(**_target(scaling))
    return is_ours


def _target(scaling: Mapping[str, Any]) -> dict[str, str]:
    return {
        "ServiceNamespace": "sagemaker",
        "ResourceId": f"endpoint/{scaling['endpoint']}/variant/{scaling['variant']}",
        "ScalableDimension": "sagemaker:variant:DesiredInstanceCount",
    }


def _instance_type(config: str) -> str | None:
    variant = client("sagemaker").describe_endpoint_config(EndpointConfigName=config)["ProductionVariants"][0]
    instance_type: str | None = variant.get("InstanceType")
    return instance_type
