"""`Look Up ...` and `Store ...`: finds the outputs of an earlier job whose code, data and settings were the same."""

import json
from typing import Any, NotRequired, TypedDict

from pipelines.functions.lib.cache_keys import key_of
from pipelines.functions.lib.clients import client, retried_by_the_machine
from pipelines.functions.lib.fingerprints import fingerprint_if_allowed

_PARTITION, _FORMAT = "cache", {"N": "1"}


class Event(TypedDict):
    table: str
    job: Any
    account: str
    now: int
    """In milliseconds."""
    # `Look Up ...`
    afresh: NotRequired[bool]
    seconds: NotRequired[int | None]
    """How long an entry holds."""
    # `Store ...`
    key: NotRequired[str]
    entry: NotRequired[dict[str, Any]]
    outputs: NotRequired[list[str]]


def handler(event: Event, context: object) -> dict[str, Any]:
    with retried_by_the_machine():
        return _store(event) if "entry" in event else _look_up(event)


def _look_up(event: Event) -> dict[str, Any]:
    """A run that skips the cache still needs the key, to store what it makes."""
    key = key_of(event["job"], event["account"])
    miss = {"key": key, "entry": None}
    if key is None or event["afresh"]:
        return miss
    item = client("dynamodb").get_item(TableName=event["table"], Key=_item_key(key), ConsistentRead=True)
    if item.get("Item", {}).get("format") != _FORMAT:
        return miss
    stored = json.loads(item["Item"]["record"]["S"])
    has_expired = event["seconds"] is not None and event["now"] - stored["at"] > 1000 * event["seconds"]
    if has_expired or _fingerprints(list(stored["outputs"])) != stored["outputs"]:
        return miss
    return {"key": key, "entry": stored["entry"]}


def _store(event: Event) -> dict[str, Any]:
    # A job's input has no version, so data that changed meanwhile may have been read in either state.
    if key_of(event["job"], event["account"]) != event["key"]:
        return {"stored": False}
    outputs = _fingerprints(event["outputs"])
    if not any(outputs.values()):
        return {"stored": False}
    record = json.dumps({"entry": event["entry"], "outputs": outputs, "at": event["now"]})
    client("dynamodb").put_item(
        TableName=event["table"], Item=_item_key(event["key"]) | {"format": _FORMAT, "record": {"S": record}}
    )
    return {"stored": True}


def _fingerprints(uris: list[str]) -> dict[str, str | None]:
    return {uri: fingerprint_if_allowed(client("s3"), uri) for uri in uris}


def _item_key(key: str) -> dict[str, Any]:
    return {"pk": {"S": _PARTITION}, "sk": {"S": key}}
