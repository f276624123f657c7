"""`Look Up ...` and `Store ...`: finds the outputs of an earlier job whose code, data and settings were the same."""

import json
from typing import Any

from pipelines.functions.lib.clients import client, retried_by_the_machine
from pipelines.functions.lib.fingerprints import digest, fingerprint_if_allowed

_PARTITION = "cache"
# Who runs a job, and where it writes, do not change what it makes.
_IGNORED = {
    *("CheckpointConfig", "DebugHookConfig", "ExperimentConfig", "ProfilerConfig", "TensorBoardOutputConfig"),
    *("RoleArn", "S3OutputPath", "StoppingCondition", "Tags", "VpcConfig"),
}
_DATA_WITH_NO_LISTING = {"DatasetDefinition", "FileSystemDataSource"}


class _UnknownContents(Exception):
    """Part of what the job reads has no fingerprint, so no entry could be trusted."""


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    with retried_by_the_machine():
        return _store(event) if "entry" in event else _look_up(event)


def key_of(job: Any) -> str | None:
    """A hash of the job's description, with each S3 address replaced by the contents there."""
    try:
        return digest(_by_contents(job))
    except _UnknownContents:
        return None


def _look_up(event: dict[str, Any]) -> dict[str, Any]:
    """A run that skips the cache still needs the key, to store what it makes."""
    key = key_of(event["job"])
    miss = {"key": key, "entry": None}
    if key is None or event["afresh"]:
        return miss
    item = client("dynamodb").get_item(TableName=event["table"], Key=_item_key(key), ConsistentRead=True)
    if "Item" not in item:
        return miss
    stored = json.loads(item["Item"]["record"]["S"])
    has_expired = event["seconds"] is not None and event["now"] - stored["at"] > 1000 * event["seconds"]
    if has_expired or _fingerprints(list(stored["outputs"])) != stored["outputs"]:
        return miss
    return {"key": key, "entry": stored["entry"]}


def _store(event: dict[str, Any]) -> dict[str, Any]:
    # A job's input has no version, so data that changed meanwhile may have been read in either state.
    if key_of(event["job"]) != event["key"]:
        return {"stored": False}
    outputs = _fingerprints(event["outputs"])
    if not any(outputs.values()):
        return {"stored": False}
    record = json.dumps({"entry": event["entry"], "outputs": outputs, "at": event["now"]})
    client("dynamodb").put_item(
        TableName=event["table"], Item=_item_key(event["key"]) | {"record": {"S": record}}
    )
    return {"stored": True}


def _by_contents(tree: Any, field: str = "") -> Any:
    if isinstance(tree, list):
        return [_by_contents(each) for each in tree]
    if isinstance(tree, dict):
        if _DATA_WITH_NO_LISTING & tree.keys() or tree.get("S3DataType", "S3Prefix") != "S3Prefix":
            raise _UnknownContents
        ignored = _IGNORED | ({"S3Uri"} if field == "S3Output" else set())
        return {key: _by_contents(value, key) for key, value in tree.items() if key not in ignored}
    # Script mode quotes its hyperparameters, and one of them is the address of the code.
    if not (isinstance(tree, str) and tree.lstrip('"').startswith("s3://")):
        return tree
    contents = fingerprint_if_allowed(client("s3"), tree.strip('"'))
    if contents is None and field in ("S3Uri", "sagemaker_submit_directory"):
        raise _UnknownContents
    return contents or tree


def _fingerprints(uris: list[str]) -> dict[str, str | None]:
    return {uri: fingerprint_if_allowed(client("s3"), uri) for uri in uris}


def _item_key(key: str) -> dict[str, Any]:
    return {"pk": {"S": _PARTITION}, "sk": {"S": key}}
