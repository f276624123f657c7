"""`Prepare Switch`: under the lock, readies all that an update of the endpoint depends on."""

from collections.abc import Mapping
from typing import Any, TypedDict

from botocore.exceptions import ClientError

from pipelines.functions import autoscaling
from pipelines.functions.lib.clients import client, retried_by_the_machine
from pipelines.functions.lib.tags import tags_of
from pipelines.rules.instances import has_own_disk

_OF_TODAY = ("DataCaptureConfig", "KmsKeyId")
_MOST_ALARMS = 10


class Event(TypedDict):
    serving: dict[str, Any]
    target: str
    """The config that the endpoint is to get."""
    rollback: dict[str, Any] | None
    alarm: str | None
    bake: dict[str, Any]


def handler(event: Event, context: object) -> dict[str, Any]:
    """Gives the further fields of the `update`, and whether it has removed the endpoint's autoscaling."""
    serving, update = event["serving"], event["serving"]["update"]
    with retried_by_the_machine():
        if event["rollback"]:
            _bring_up_to_date(event["target"], serving, event["rollback"])
        elif event["alarm"]:
            update = _under_alarm(event["alarm"], event["target"], serving, event["bake"])
        is_removed = not serving.get("autoscaling") and autoscaling.remove(
            {"endpoint": serving["endpoint"], "variant": serving["variant"]["VariantName"]}
        )
    return {"update": update, "removed_autoscaling": is_removed}


def _under_alarm(
    name: str, config: str, serving: Mapping[str, Any], bake: Mapping[str, Any]
) -> dict[str, Any]:
    """The alarm sees only the new instances. It goes by the share of errors, since a bad request gets one too."""
    deployment = (serving["update"] or bake)["DeploymentConfig"]
    alarms = deployment.get("AutoRollbackConfiguration", {}).get("Alarms", [])
    dimensions = {
        "EndpointName": serving["endpoint"],
        "VariantName": serving["variant"]["VariantName"],
        "EndpointConfigName": config,
    }
    client("cloudwatch").put_metric_alarm(
        AlarmName=name,
        AlarmDescription="Rolls back the update of an endpoint whose new model fails most requests.",
        Namespace="AWS/SageMaker",
        MetricName="Invocation5XXErrors",
        Dimensions=[{"Name": key, "Value": value} for key, value in dimensions.items()],
        Statistic="Average",
        Period=60,
        EvaluationPeriods=1,
        Threshold=0.5,
        ComparisonOperator="GreaterThanThreshold",
        TreatMissingData="notBreaching",
    )
    rollback = {"Alarms": [*alarms, {"AlarmName": name}][:_MOST_ALARMS]}
    return {"DeploymentConfig": deployment | {"AutoRollbackConfiguration": rollback}}


def _bring_up_to_date(name: str, serving: Mapping[str, Any], rollback: Mapping[str, Any]) -> None:
    """A rollback brings back a model, and not the capture, the key and the folder for replies of its day.

    A config cannot be changed, and a release is known by its config's name, so it is made again under that name.
    If it is missing, an earlier try got no further, and the release history has its variant.
    """
    sagemaker = client("sagemaker")
    try:
        old = sagemaker.describe_endpoint_config(EndpointConfigName=name)
    except ClientError as error:
        if "Could not find" not in str(error):
            raise
        old = {"ProductionVariants": [(rollback.get("variant") or serving["variant"]) | {"ModelName": name}]}
    today = _of_today(name, old["ProductionVariants"][0], serving["config"], rollback.get("asynchronous"))
    tags = rollback["tags"]
    if "EndpointConfigArn" in old:
        if _settings_of(old) == _settings_of(today):
            return
        own = tags_of(sagemaker, old["EndpointConfigArn"])
        tags = [{"Key": key, "Value": value} for key, value in own.items()]
        sagemaker.delete_endpoint_config(EndpointConfigName=name)
    sagemaker.create_endpoint_config(
        EndpointConfigName=name,
        ProductionVariants=old["ProductionVariants"],
        Tags=[tag for tag in tags if not tag["Key"].startswith("aws:")],
        **today,
    )


def _of_today(
    name: str, variant: Mapping[str, Any], config: Mapping[str, Any], asynchronous: object
) -> dict[str, Any]:
    """Without what AWS would refuse for the old model's hardware, or for an endpoint that is `asynchronous` or not."""
    today = {key: config[key] for key in _OF_TODAY if key in config}
    if has_own_disk(variant.get("InstanceType", "")):
        today.pop("KmsKeyId", None)
    if asynchronous:
        today["AsyncInferenceConfig"] = config.get("AsyncInferenceConfig", asynchronous)
    if (capture := today.pop("DataCaptureConfig", None)) and "InstanceType" in variant and not asynchronous:
        folder = f"{capture['DestinationS3Uri'].rstrip('/')}/{name}"
        today["DataCaptureConfig"] = capture | {"DestinationS3Uri": folder}
    return today


def _settings_of(config: Mapping[str, Any]) -> list[Any]:
    """A description may have more fields than were sent."""
    capture = config.get("DataCaptureConfig", {})
    fields = ("EnableCapture", "InitialSamplingPercentage", "DestinationS3Uri", "KmsKeyId")
    replies = config.get("AsyncInferenceConfig", {}).get("OutputConfig", {})
    return [
        config.get("KmsKeyId"),
        *map(capture.get, fields),
        *map(replies.get, ("S3OutputPath", "KmsKeyId")),
    ]
