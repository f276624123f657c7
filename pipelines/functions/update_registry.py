"""`Approve Version` and `Settle Version`: give a version in the Model Registry the status that is true of it."""

from collections.abc import Mapping
from itertools import islice
from typing import Any, NotRequired, TypedDict

from pipelines.functions.lib.clients import client, retried_by_the_machine

_MOST_VERSIONS = 200


class Event(TypedDict):
    due: dict[str, Any]
    is_released: bool
    why_not: NotRequired[str | None]


def handler(event: Event, context: object) -> None:
    with retried_by_the_machine():
        settle(event["due"], is_released=event["is_released"], why_not=event.get("why_not"))


def settle(due: Mapping[str, Any], *, is_released: bool, why_not: str | None) -> None:
    """`due` is the run's `registry_due`. The version of a release that `is_rolled_back` is rejected in any case."""
    if not (version := due.get("version") or _version_of(due)):
        return
    if due["is_rolled_back"]:
        status, reason = "Rejected", "It was rolled back."
    elif is_released or due.get("is_released"):
        status, reason = "Approved", due.get("answer") or "It passed every check."
    else:
        status, reason = "Rejected", why_not or "It was not released."
    client("sagemaker").update_model_package(
        ModelPackageArn=version,
        ModelApprovalStatus=status,
        ApprovalDescription=" ".join(reason.split())[:1000],
    )


def _version_of(due: Mapping[str, Any]) -> str | None:
    """By the run that its metadata names. An abort can overtake the reply that has a version's ARN."""
    sagemaker = client("sagemaker")
    pages = sagemaker.get_paginator("list_model_packages").paginate(
        ModelPackageGroupName=due["group"], SortBy="CreationTime", SortOrder="Descending"
    )
    for each in islice(pages.search("ModelPackageSummaryList[]"), _MOST_VERSIONS):
        if 1000 * each["CreationTime"].timestamp() < due["not_before"]:
            break
        described = sagemaker.describe_model_package(ModelPackageName=each["ModelPackageArn"])
        if described.get("CustomerMetadataProperties", {}).get("run") == due["release"]:
            return str(each["ModelPackageArn"])
    return None
