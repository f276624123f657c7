"""Reads the items of one kind from a pipeline's releases table."""

import json
from typing import Any


def read_items(dynamodb: Any, table: str, pk: str, since: str = "") -> list[dict[str, Any]]:
    """In the order of their sort keys, from `since` on. None if the table is missing."""
    pages = dynamodb.get_paginator("query").paginate(
        TableName=table,
        KeyConditionExpression="pk = :pk" + " AND sk >= :since" * bool(since),
        ExpressionAttributeValues={":pk": {"S": pk}} | ({":since": {"S": since}} if since else {}),
        ConsistentRead=True,
    )
    try:
        return [item for page in pages for item in page["Items"]]
    except dynamodb.exceptions.ResourceNotFoundException:
        return []


def read_records(dynamodb: Any, table: str, pk: str, since: str = "") -> list[dict[str, Any]]:
    items = read_items(dynamodb, table, pk, since)
    return [json.loads(item["record"]["S"]) for item in items if "record" in item]
