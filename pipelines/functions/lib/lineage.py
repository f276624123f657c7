"""Reads from a pipeline's releases table where a release came from. docs/architecture.md has the format."""

import json
from typing import Any

LINEAGE = "lineage"
"""The partition key of these items. The sort key is the release's name, which its model and config have too."""
FORMAT_VERSION = 1
DRIFT = "drift"
"""The partition key of each drift pipeline's last check, and of the pause between retrainings."""
QUALITY = "quality"
"""The partition key of each quality pipeline's last check."""
SCORES = "scores"
"""The partition key of each scoring's record. The sort key starts with its time."""
FOR_BATCH = "(batch)"
"""Stands for the endpoint's name in the release history of a pipeline that has `Batch` serving."""
HISTORY_FORMAT = 3
"""Of an endpoint's release history."""


class NewerFormat(Exception):
    """A later version of the library wrote the item."""


def read_lineage(dynamodb: Any, table: str, release: str) -> dict[str, Any] | None:
    """None for a release that the pipeline did not make, or made before it recorded lineage."""
    item = _item(dynamodb, table, LINEAGE, release)
    if int(item.get("format", {}).get("N", 1)) > FORMAT_VERSION:
        raise NewerFormat(f"The lineage of {release} has format {item['format']['N']}. Upgrade the library.")
    return json.loads(item["record"]["S"]) if item else None


def read_releases(dynamodb: Any, table: str, endpoint: str) -> list[dict[str, Any]]:
    """The entries of an endpoint's release history, oldest first."""
    return _list_in_history(dynamodb, table, endpoint, "ledger")


def read_rolled_back(dynamodb: Any, table: str, endpoint: str) -> list[str]:
    """The names of the releases that were rolled back, oldest first."""
    return _list_in_history(dynamodb, table, endpoint, "rolled_back")


def _list_in_history(dynamodb: Any, table: str, endpoint: str, attribute: str) -> list[Any]:
    item = _item(dynamodb, table, "endpoint", endpoint.lower())
    return list(json.loads(item.get(attribute, {}).get("S", "[]")))


def _item(dynamodb: Any, table: str, pk: str, sk: str) -> dict[str, Any]:
    reply = dynamodb.get_item(TableName=table, Key={"pk": {"S": pk}, "sk": {"S": sk}}, ConsistentRead=True)
    item: dict[str, Any] = reply.get("Item", {})
    return item
