"""`Pause Autoscaling` and `Apply Autoscaling`. The endpoint must exist first, so no stack can register it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from botocore.exceptions import ClientError

from pipelines.functions.lib.clients import ServiceBusy, client, retried_by_the_machine

_POLICY = "pipelines-invocations"


def handler(event: dict[str, Any], context: object) -> None:
    with retried_by_the_machine():
        if "before" in event:
            pause(event["scaling"], event["before"])
        else:
            apply(event["scaling"])


def pause(scaling: Mapping[str, Any], config: str) -> None:
    """AWS refuses to move a variant to another instance type while it is registered."""
    if endpoint := _endpoint(scaling["endpoint"]):
        types = {_instance_type(each) for each in (endpoint["EndpointConfigName"], config)}
        scaler = client("application-autoscaling")
        with suppress(scaler.exceptions.ObjectNotFoundException):
            if len(types) > 1:
                scaler.deregister_scalable_target(**_target(scaling))


def apply(scaling: Mapping[str, Any]) -> None:
    """Both calls update what is there, so this is safe to repeat. Raises `ServiceBusy` until it can be done."""
    endpoint, scaler = _endpoint(scaling["endpoint"]), client("application-autoscaling")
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


def _target(scaling: Mapping[str, Any]) -> dict[str, str]:
    return {
        "ServiceNamespace": "sagemaker",
        "ResourceId": f"endpoint/{scaling['endpoint']}/variant/{scaling['variant']}",
        "ScalableDimension": "sagemaker:variant:DesiredInstanceCount",
    }


def _endpoint(name: str) -> dict[str, Any] | None:
    try:
        endpoint: dict[str, Any] = client("sagemaker").describe_endpoint(EndpointName=name)
    except ClientError as error:
        if "Could not find endpoint" not in str(error):
            raise
        return None
    return endpoint


def _instance_type(config: str) -> str | None:
    variant = client("sagemaker").describe_endpoint_config(EndpointConfigName=config)["ProductionVariants"][0]
    instance_type: str | None = variant.get("InstanceType")
    return instance_type
