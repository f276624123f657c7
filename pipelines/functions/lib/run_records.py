"""The table of a `RecipePipeline`: recipes, and a record of each run. docs/architecture.md has the format."""

import json
from collections.abc import Mapping
from typing import Any

FORMAT_VERSION = 1
RECIPES = "recipe"


def recipe_key(name: str) -> dict[str, Any]:
    return {"pk": {"S": RECIPES}, "sk": {"S": name}}


def runs_of(recipe: str) -> str:
    """The partition that holds a recipe's runs, which sort by their start."""
    return f"run#{recipe}"


def start(dynamodb: Any, record: Mapping[str, str], recipe: Mapping[str, Any], **texts: str) -> None:
    item = {
        **_key(record),
        "format": {"N": str(FORMAT_VERSION)},
        "recipe": {"S": json.dumps(recipe)},
        **{name: {"S": text} for name, text in texts.items()},
    }
    dynamodb.put_item(TableName=record["table"], Item=item)


def finish(dynamodb: Any, record: Mapping[str, str], result: Mapping[str, Any]) -> None:
    """As the machine's own `Record Run` does. A run that ended before its record began gets none."""
    try:
        dynamodb.update_item(
            TableName=record["table"],
            Key=_key(record),
            UpdateExpression="SET ending = :ending",
            ConditionExpression="attribute_exists(pk)",
            ExpressionAttributeValues={":ending": {"S": json.dumps(result)}},
        )
    except dynamodb.exceptions.ConditionalCheckFailedException:
        return


def _key(record: Mapping[str, str]) -> dict[str, Any]:
    return {"pk": {"S": record["pk"]}, "sk": {"S": record["sk"]}}
