"""The S3 trigger: a marker object starts one run on its folder."""

import hashlib
import json
import re
from typing import Any, TypedDict
from urllib.parse import unquote_plus

from pipelines.functions.lib.clients import client
from pipelines.functions.lib.environment import settings

Event = TypedDict("Event", {"detail-type": str, "detail": dict[str, Any]}, total=False)


def handler(event: Event, context: object) -> dict[str, Any]:
    return start(settings(), event)


def start(trigger: dict[str, Any], event: Event) -> dict[str, Any]:
    detail = event.get("detail", {})
    if event.get("detail-type") != "Object Created" or detail["bucket"]["name"] != trigger["bucket"]:
        return {"started": None}
    key = _marker_key(trigger, detail["object"]["key"])
    if key is None:
        return {"started": None}

    folder = key.removesuffix(trigger["marker"])
    new = {name: f"s3://{trigger['bucket']}/{folder}{below}" for name, below in trigger["channels"].items()}
    inputs = trigger["input"].get("inputs", {}) | new
    run_input = json.dumps({**trigger["input"], "inputs": inputs}, sort_keys=True)
    # Every delivery of one write has its sequencer, and writing the marker again gives another.
    write = [detail["object"].get(field) for field in ("sequencer", "version-id", "etag")]
    digest = hashlib.sha256(json.dumps([key, write, run_input]).encode()).hexdigest()[:24]
    name = f"{re.sub(r'[^a-zA-Z0-9]+', '-', folder)[-50:].strip('-') or 'data'}-{digest}"

    # Step Functions starts a name once: it answers for the run while that lasts, and refuses after it.
    machines = client("stepfunctions")
    try:
        machines.start_execution(stateMachineArn=trigger["machine"], name=name, input=run_input)
    except machines.exceptions.ExecutionAlreadyExists:
        return {"started": None}
    return {"started": name}


def _marker_key(trigger: dict[str, Any], sent: str) -> str | None:
    """S3's own notifications URL-encode a key. Its events to EventBridge may or may not, so S3 is asked."""
    keys = [
        key
        for key in dict.fromkeys([sent, unquote_plus(sent)])
        if key.startswith(trigger["prefix"]) and key.rpartition("/")[2] == trigger["marker"]
    ]
    if len(keys) < 2:
        return next(iter(keys), None)
    listing = client("s3").list_objects_v2(Bucket=trigger["bucket"], Prefix=sent, MaxKeys=1)
    return sent if any(each["Key"] == sent for each in listing.get("Contents", [])) else keys[1]
