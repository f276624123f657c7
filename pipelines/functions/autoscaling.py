"""`Pause Autoscaling` and `Apply Autoscaling`. The endpoint must exist first, so no stack can register it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NotRequired, TypedDict

from pipelines.constants import WAKE_ALARM
from pipelines.functions.lib.clients import ServiceBusy, client, retried_by_the_machine
from pipelines.functions.lib.live_model import describe_endpoint

_POLICY, _WAKE_POLICY = "pipelines-invocations", "pipelines-wake"
_A_MINUTE, _IN_THE_QUEUE = 1000, 5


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
        if scaling["minimum"] == 0:
            delete_wake_alarm(client("cloudwatch"), scaling["endpoint"])
        return
    if endpoint["EndpointStatus"] != "InService":
        raise ServiceBusy(f"Endpoint {scaling['endpoint']} is {endpoint['EndpointStatus']}.")
    if "CurrentServerlessConfig" in endpoint["ProductionVariants"][0]:  # A rollback has gone back that far.
        return
    is_async = "AsyncInferenceConfig" in endpoint
    try:
        scaler.register_scalable_target(
            **_target(scaling),
            MinCapacity=max(scaling["minimum"], 0 if is_async else 1),
            MaxCapacity=scaling["maximum"],
        )
        scaler.put_scaling_policy(
            **_target(scaling),
            PolicyName=_POLICY,
            PolicyType="TargetTrackingScaling",
            TargetTrackingScalingPolicyConfiguration=_tracking(scaling, is_async),
        )
        if is_async and scaling["minimum"] == 0:
            _wake_on_a_request(scaling)
    except scaler.exceptions.ConcurrentUpdateException as error:
        raise ServiceBusy(str(error)) from error


def _tracking(scaling: Mapping[str, Any], is_async: bool) -> dict[str, Any]:
    value = float(scaling["invocations_per_instance"] or (_IN_THE_QUEUE if is_async else _A_MINUTE))
    if is_async:
        backlog = _of_the_queue("ApproximateBacklogSizePerInstance", scaling["endpoint"])
        return {"TargetValue": value, "CustomizedMetricSpecification": backlog}
    invocations = {"PredefinedMetricType": "SageMakerVariantInvocationsPerInstance"}
    return {"TargetValue": value, "PredefinedMetricSpecification": invocations}


def _wake_on_a_request(scaling: Mapping[str, Any]) -> None:
    """Target tracking alone would leave requests waiting until there were more than its target."""
    policy = client("application-autoscaling").put_scaling_policy(
        **_target(scaling),
        PolicyName=_WAKE_POLICY,
        PolicyType="StepScaling",
        StepScalingPolicyConfiguration={
            "AdjustmentType": "ChangeInCapacity",
            "MetricAggregationType": "Average",
            "Cooldown": 300,
            "StepAdjustments": [{"MetricIntervalLowerBound": 0, "ScalingAdjustment": 1}],
        },
    )
    client("cloudwatch").put_metric_alarm(
        AlarmName=WAKE_ALARM + scaling["endpoint"],
        AlarmDescription="Starts an instance when a request waits for an endpoint that has none.",
        **_of_the_queue("HasBacklogWithoutCapacity", scaling["endpoint"]),
        Period=60,
        EvaluationPeriods=1,
        Threshold=1,
        ComparisonOperator="GreaterThanOrEqualToThreshold",
        TreatMissingData="notBreaching",
        AlarmActions=[policy["PolicyARN"]],
    )


def _of_the_queue(metric: str, endpoint: str) -> dict[str, Any]:
    dimensions = [{"Name": "EndpointName", "Value": endpoint}]
    return {
        "Namespace": "AWS/SageMaker",
        "MetricName": metric,
        "Dimensions": dimensions,
        "Statistic": "Average",
    }


def delete_wake_alarm(cloudwatch: Any, endpoint: str) -> None:
    """Auto Scaling deletes only the alarms that it has made itself."""
    with suppress(cloudwatch.exceptions.ResourceNotFound):
        cloudwatch.delete_alarms(AlarmNames=[WAKE_ALARM + endpoint])


def remove(scaling: Mapping[str, Any]) -> bool:
    """Only what `apply` set up, which its policy's name tells. Gives whether there was any."""
    scaler = client("application-autoscaling")
    policies = scaler.describe_scaling_policies(**_target(scaling), PolicyNames=[_POLICY, _WAKE_POLICY])[
        "ScalingPolicies"
    ]
    names = [each["PolicyName"] for each in policies]
    if _WAKE_POLICY in names:
        delete_wake_alarm(client("cloudwatch"), scaling["endpoint"])
    if is_ours := _POLICY in names:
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
