"""`Copy Model`: checks a version of the registry that a run is to release, and copies its artifact."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypedDict

from botocore.exceptions import ClientError

from pipelines.functions.lib.clients import client, is_transient, retried_by_the_machine
from pipelines.functions.lib.gate import GateDict
from pipelines.functions.lib.s3 import copy
from pipelines.rules.parsing.names import SCORE


class NotReleasable(Exception):
    """The message is the end of a sentence about the version."""


class Event(TypedDict):
    version: str
    to: str
    key: str | None
    gates: list[GateDict]


def handler(event: Event, context: object) -> dict[str, Any]:
    """Gives the copy's address, and what the version records of its origin."""
    with retried_by_the_machine():
        version = _approved(event["version"])
        containers = version.get("InferenceSpecification", {}).get("Containers", [])
        if len(containers) != 1 or not containers[0].get("ModelDataUrl"):
            raise NotReleasable("is not one container with a model.tar.gz")
        # What was approved is the object as it was when it was registered.
        copy(containers[0]["ModelDataUrl"], event["to"], event["key"], containers[0].get("ModelDataETag"))
    recorded = version.get("CustomerMetadataProperties", {})
    metrics = _metrics(recorded)
    return {
        "doubts": _percentages(metrics, event["gates"]),
        "artifact": event["to"],
        "job_name": event["version"],
        "metrics": metrics,
        "data": "",
        "lineage": {
            "from_model": event["version"],
            "data": {},
            "training_data": None,
            **{key: recorded.get(key) for key in ("code", "commit")},
            "image": containers[0].get("Image"),
        },
    }


def _approved(arn: str) -> Mapping[str, Any]:
    try:
        version: Mapping[str, Any] = client("sagemaker").describe_model_package(ModelPackageName=arn)
    except ClientError as error:
        if is_transient(error):
            raise
        raise NotReleasable(
            f"does not exist in this region, or is not shared with this account: {str(error).rstrip('.')}"
        ) from None
    if (status := version.get("ModelApprovalStatus", "not approved")) != "Approved":
        raise NotReleasable(f"is {status}. Only an approved version can be released")
    return version


def _metrics(recorded: Mapping[str, str]) -> dict[str, float]:
    metrics = {}
    for key, text in recorded.items():
        with suppress(ValueError):
            if key.startswith("metric:") and math.isfinite(float(text)):
                metrics[key.removeprefix("metric:")] = float(text)
    return metrics


def _percentages(metrics: Mapping[str, float], gates: list[GateDict]) -> dict[str, str]:
    """The registry has lost the % sign, so an accuracy of 10 would pass a minimum of 0.9."""
    return {
        name: f"its {name} of {value:g} looks like a percentage, and the minimum of {floor:g} like a fraction"
        for name, floor in ((each["metric"], each.get("minimum") or 0) for each in gates)
        if SCORE.search(name.lower()) and (value := metrics.get(name, 0)) / 100 < floor <= 1 < value
    }
