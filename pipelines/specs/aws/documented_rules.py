"""The rules of SageMaker's requests that botocore states only in its documentation strings.

Each function takes a request that fits its shape. Those of a tuning job are in `jobs/search.py`.
"""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pipelines.rules.instances import INSTANCES, has_own_disk
from pipelines.specs.aws.placeholders import is_deferred

Fields = Mapping[str, Any]

_LONGEST_RUN = 28 * 86_400
_PROCESSING_FOLDER = "/opt/ml/processing/"
_MOST_MEGABYTES = _MOST_TRANSFORM_INSTANCES = 100
_VARIABLE_BYTES, _ENVIRONMENT_BYTES = 1024, 32 * 1024
_MOST_PACKAGE_VARIABLES = 16
_STEP_PERCENTAGES = {"CanarySize": (0, 50), "LinearStepSize": (10, 50), "MaximumBatchSize": (5, 50)}


def _training_job(request: Fields) -> Iterator[str]:
    algorithm, resources = request.get("AlgorithmSpecification", {}), request.get("ResourceConfig", {})
    if algorithm:
        yield from _exactly_one("AlgorithmSpecification", algorithm, "TrainingImage", "AlgorithmName")
    yield from _hardware(resources)
    if resources.get("InstanceCount") == 0 and not resources.keys() & {
        "InstanceGroups",
        "InstancePreferences",
    }:
        yield "InstanceCount is 0. A job with no InstanceGroups needs 1 or more."
    if _has_no_disk(resources):
        yield f"{resources['InstanceType']} has no local storage, so it needs a VolumeSizeInGB of 1 or more."
    is_spot, limits = request.get("EnableManagedSpotTraining"), request.get("StoppingCondition", {})
    if is_spot and resources.get("InstancePreferences"):
        yield "A spot job cannot have InstancePreferences."
    if is_spot and resources.get("KeepAlivePeriodInSeconds"):
        yield "Spot training job can't retain cluster."
    if (longest := limits.get("MaxRuntimeInSeconds", 0)) > _LONGEST_RUN:
        yield f"MaxRuntimeInSeconds must be at most {_LONGEST_RUN}, which is 28 days."
    if 0 < limits.get("MaxWaitTimeInSeconds", 0) < longest:
        yield f"MaxWaitTimeInSeconds must be greater than or equal to MaxRuntimeInSeconds, which is {longest}."
    for channel in request.get("InputDataConfig", ()):
        yield from _channel(channel, channel.get("InputMode", algorithm.get("TrainingInputMode")))
    yield from _output(request["OutputDataConfig"])
    rules = [*request.get("DebugRuleConfigurations", ()), *request.get("ProfilerRuleConfigurations", ())]
    yield from _unique(rules, "RuleConfigurationName")
    yield from _unique(
        request.get("DebugHookConfig", {}).get("CollectionConfigurations", []), "CollectionName"
    )


def _has_no_disk(resources: Fields) -> bool:
    """Only for the families of which it is known."""
    family = INSTANCES.get(resources.get("InstanceType", ""))
    return (
        bool(family) and not has_own_disk(resources["InstanceType"]) and not resources.get("VolumeSizeInGB")
    )


def _channel(channel: Fields, mode: str) -> Iterator[str]:
    name, source = channel["ChannelName"], channel["DataSource"].get("S3DataSource", {})
    streamed = [
        f"{key} {channel[key]}" for key in ("CompressionType", "RecordWrapperType") if _is_set(channel, key)
    ]
    if source.get("S3DataType") == "AugmentedManifestFile":
        streamed.append("an AugmentedManifestFile")
    if streamed and mode in ("File", "FastFile"):
        yield f"Channel {name} has {streamed[0]}, which needs Pipe mode, not {mode}."


def _hardware(resources: Fields) -> Iterator[str]:
    preferences = resources.get("InstancePreferences", [])
    for each in (resources, *resources.get("InstanceGroups", ()), *preferences):
        if resources.get("VolumeKmsKeyId") and has_own_disk(kind := each.get("InstanceType", "")):
            yield f"{kind} has local storage, so it cannot have a VolumeKmsKeyId."
    for key in sorted(resources.keys() & {"SelectedInstanceCount", "SelectedInstanceType"}):
        yield f"{key} is read-only. Leave it out."
    if not preferences:
        return
    for key in sorted(resources.keys() & {"InstanceGroups", "InstancePlacementConfig", "InstanceType"}):
        yield f"Give InstancePreferences or {key}, not both."
    yield from _unique(preferences, "InstanceType")
    if any(("InstanceCount" in each) == ("InstanceCount" in resources) for each in preferences):
        yield "Give an InstanceCount either in each of the InstancePreferences, or once beside them."
    if "TrainingPlanArn" in resources and any("TrainingPlanArns" in each for each in preferences):
        yield "Give TrainingPlanArn or a preference's TrainingPlanArns, not both."


def _output(output: Fields) -> Iterator[str]:
    bucket = output["S3OutputPath"].removeprefix("s3://").partition("/")[0]
    if output.get("KmsKeyId") and bucket.endswith("--x-s3"):
        yield f"{bucket} is in S3 Express One Zone, so the output cannot have a KmsKeyId."


def _processing_job(request: Fields) -> Iterator[str]:
    yield from _hardware(request["ProcessingResources"]["ClusterConfig"])
    inputs = request.get("ProcessingInputs", ())
    outputs = request.get("ProcessingOutputConfig", {}).get("Outputs", ())
    for side, other, entries in (
        ("Input", "DatasetDefinition", inputs),
        ("Output", "FeatureStoreOutput", outputs),
    ):
        for each in entries:
            name, place = f"{side} {each[f'{side}Name']}", each.get(f"S3{side}")
            yield from _exactly_one(name, each, f"S3{side}", other)
            if place is None or each.get("AppManaged") or is_deferred(path := place.get("LocalPath", "")):
                continue
            if not posixpath.normpath(path).startswith(_PROCESSING_FOLDER):
                yield f"{name} has the LocalPath {path!r}, which must be a folder below {_PROCESSING_FOLDER}."
            if _is_set(place, "S3CompressionType") and place.get("S3InputMode") != "Pipe":
                yield f"{name} has S3CompressionType Gzip, which needs Pipe mode."


def _transform_job(request: Fields) -> Iterator[str]:
    if request.get("MaxPayloadInMB", 6) * (request.get("MaxConcurrentTransforms") or 1) > _MOST_MEGABYTES:
        yield f"MaxPayloadInMB * MaxConcurrentTransforms must not exceed {_MOST_MEGABYTES}."
    if request["TransformInput"]["DataSource"]["S3DataSource"]["S3DataType"] == "AugmentedManifestFile":
        yield "A transform job cannot read an AugmentedManifestFile."
    if request["TransformResources"]["InstanceCount"] > _MOST_TRANSFORM_INSTANCES:
        yield f"A transform job may have {_MOST_TRANSFORM_INSTANCES} instances."
    yield from _hardware(request["TransformResources"])


def _model(request: Fields) -> Iterator[str]:
    containers = request.get("Containers") or [request.get("PrimaryContainer", {})]
    if len({"ContainerHostname" in each for each in containers}) > 1:
        yield "Give every container a ContainerHostname, or none."
    variables = [pair for each in containers for pair in each.get("Environment", {}).items()]
    for name, value in variables:
        if not is_deferred(value) and len(value.encode()) > _VARIABLE_BYTES:
            yield f"The variable {name} has {len(value.encode()):,} bytes, and may have {_VARIABLE_BYTES:,}."
    if (size := sum(len(f"{name}{value}".encode()) for name, value in variables)) > _ENVIRONMENT_BYTES:
        yield f"The model's environment has {size:,} bytes, and may have {_ENVIRONMENT_BYTES:,}."


def _model_package(request: Fields) -> Iterator[str]:
    for each in request.get("InferenceSpecification", {}).get("Containers", ()):
        if (count := len(each.get("Environment", ()))) > _MOST_PACKAGE_VARIABLES:
            yield f"A container has {count} environment variables, and the registry takes {_MOST_PACKAGE_VARIABLES}."


def _endpoint_config(request: Fields) -> Iterator[str]:
    if "AsyncInferenceConfig" in request:
        variants = request["ProductionVariants"]
        if request.get("DataCaptureConfig", {}).get("EnableCapture"):
            yield "An asynchronous endpoint cannot capture data."
        if len(variants) > 1 or "ServerlessConfig" in variants[0]:
            yield "An asynchronous endpoint has one variant, which is not serverless."
    for serverless in filter(None, (each.get("ServerlessConfig") for each in request["ProductionVariants"])):
        if serverless.get("ProvisionedConcurrency", 0) > serverless["MaxConcurrency"]:
            yield "ProvisionedConcurrency must be less than or equal to MaxConcurrency."
        if serverless["MemorySizeInMB"] % 1024:
            yield "MemorySizeInMB must be a multiple of 1024."


def _endpoint(request: Fields) -> Iterator[str]:
    deployment = request.get("DeploymentConfig", {})
    blue_green, rolling = (deployment.get(f"{kind}UpdatePolicy", {}) for kind in ("BlueGreen", "Rolling"))
    if blue_green and rolling:
        yield "Give BlueGreenUpdatePolicy or RollingUpdatePolicy, not both."
    routing = blue_green.get("TrafficRoutingConfiguration", {})
    for key, (least, most) in _STEP_PERCENTAGES.items():
        step = (routing | rolling).get(key, {})
        if step.get("Type") == "CAPACITY_PERCENT" and not least <= step["Value"] <= most:
            yield f"{key} is {step['Value']}%, and must be {least}% to {most}% of the instances."
    waits = routing.get("WaitIntervalInSeconds", 0) + blue_green.get("TerminationWaitInSeconds", 0)
    if 0 < blue_green.get("MaximumExecutionTimeoutInSeconds", 0) <= waits:
        yield f"MaximumExecutionTimeoutInSeconds must be larger than the waits, which take {waits} s."


def _is_set(fields: Fields, key: str) -> bool:
    return bool(fields.get(key, "None") != "None")


def _exactly_one(name: str, fields: Fields, first: str, second: str) -> Iterator[str]:
    if (first in fields) == (second in fields):
        yield f"{name} must have exactly one of {first} and {second}."


def _unique(entries: list[Fields], key: str) -> Iterator[str]:
    counts = Counter(each[key] for each in entries if key in each)
    return (f"The {key} {name} is given {count} times." for name, count in counts.items() if count > 1)


RULES: Mapping[str, Callable[[Fields], Iterator[str]]] = {
    "CreateTrainingJob": _training_job,
    "CreateProcessingJob": _processing_job,
    "CreateTransformJob": _transform_job,
    "CreateModel": _model,
    "CreateModelPackage": _model_package,
    "CreateEndpointConfig": _endpoint_config,
    "CreateEndpoint": _endpoint,
    "UpdateEndpoint": _endpoint,
}
"""By operation."""
