"""What a pipeline has live, where that came from, and the releases before it."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from pipelines.errors import TargetError
from pipelines.functions.lib.lineage import (
    DRIFT,
    FOR_BATCH,
    HISTORY_FORMAT,
    QUALITY,
    NewerFormat,
    read_lineage,
    read_releases,
)
from pipelines.functions.lib.live_model import describe_endpoint, live_for_batch
from pipelines.functions.lib.records import read_items, read_records


def endpoints_status(client: Callable[[str], Any], table: str) -> list[dict[str, Any]]:
    """For each endpoint in a releases table: its `status`, its `live` release, and those kept `before` it."""
    dynamodb, found = client("dynamodb"), []
    for item in read_items(dynamodb, table, "endpoint"):
        if (stored := int(item.get("format", {}).get("N", 1))) > HISTORY_FORMAT:
            raise TargetError(
                f"The release history of {item['sk']['S']} has format {stored}. Upgrade the library."
            )
        entries = {each["config"]: each for each in read_releases(dynamodb, table, item["sk"]["S"])}
        if item["sk"]["S"] == FOR_BATCH:
            endpoint, name = {"EndpointName": None, "EndpointStatus": "Batch"}, live_for_batch(entries)
        else:
            absent = {"EndpointName": item["sk"]["S"], "EndpointStatus": "Absent"}
            endpoint = describe_endpoint(item["sk"]["S"], client("sagemaker")) or absent
            name = None if endpoint["EndpointStatus"] == "Failed" else endpoint.get("EndpointConfigName")
        releases: list[dict[str, Any]] = []
        while name and len(releases) <= len(entries):
            entry = entries.get(name, {})
            releases.append(_release(name, entry, _lineage(dynamodb, table, name)))
            name = entry.get("previous")
        found.append(
            {
                "endpoint": endpoint["EndpointName"],
                "status": endpoint["EndpointStatus"],
                "live": releases[0] if releases else None,
                "before": releases[1:],
            }
        )
    return found


def _lineage(dynamodb: Any, table: str, release: str) -> dict[str, Any] | None:
    try:
        return read_lineage(dynamodb, table, release)
    except NewerFormat as error:
        raise TargetError(str(error)) from None


def last_checks(client: Callable[[str], Any], table: str) -> dict[str, list[dict[str, Any]]]:
    """By kind, the last check of each `DriftPipeline` and `QualityPipeline` that follows the table's pipeline."""
    return {kind: read_records(client("dynamodb"), table, kind) for kind in (DRIFT, QUALITY)}


def _release(name: str, entry: dict[str, Any], lineage: dict[str, Any] | None) -> dict[str, Any]:
    """A rollback makes an old release live again, so `since` may be later than its lineage's `released`."""
    moments = [datetime.fromtimestamp(entry["since"] / 1000, UTC)] if "since" in entry else []
    moments += [datetime.fromisoformat(lineage["released"])] if lineage else []
    return {
        "model_name": name,
        "since": max(moments, default=None),
        "verified": entry.get("verified", True),
        "lineage": lineage,
    }
