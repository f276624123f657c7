"""`Start Retraining`: starts the followed pipeline after a drift, if that can help."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from botocore.exceptions import ClientError

from pipelines.functions.lib.clients import client, is_transient, retried_by_the_machine
from pipelines.functions.lib.fingerprints import fingerprint
from pipelines.functions.lib.lineage import DRIFT, FORMAT_VERSION
from pipelines.functions.lib.live_model import LiveRelease, live_release
from pipelines.functions.lib.s3 import split_uri

# A pipeline's name has no brackets, so no check's record has this key.
_PAUSE = {"pk": {"S": DRIFT}, "sk": {"S": "(retraining)"}}


class NotNow(Exception):
    """The message says why."""


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    """`name` is that of the run to start. It is the same when the call is repeated, which so starts no second."""
    pipeline, machine = event["followed"]["name"], event["machine"]
    execution = f"{machine.replace(':stateMachine:', ':execution:')}:{event['name']}"
    try:
        with retried_by_the_machine():
            _start_if_due(event, execution)
    except NotNow as reason:
        return {"execution": None, "note": f"{pipeline} was not started: {reason}."}
    return {"execution": execution, "note": f"{pipeline} is retraining, in run {event['name']}."}


def _start_if_due(event: Mapping[str, Any], execution: str) -> None:
    table, states, dynamodb = event["followed"]["table"], client("stepfunctions"), client("dynamodb")
    live = live_release(event["followed"])
    last = dynamodb.get_item(TableName=table, Key=_PAUSE, ConsistentRead=True).get("Item", {})
    if last.get("execution", {}).get("S") != execution:
        if live.name != event["live"]:
            raise NotNow(f"{live.name} has gone live meanwhile")
        running = states.list_executions(
            stateMachineArn=event["machine"], statusFilter="RUNNING", maxResults=1
        )
        if running["executions"]:
            raise NotNow(f"its run {running['executions'][0]['name']} has not ended")
        _check_for_new_data(live)
        _begin_pause(table, execution, datetime.fromisoformat(event["now"]).timestamp(), event["pause"])
    # The template's own addresses may be those of older data than the live model's.
    inputs = {name: each["uri"] for name, each in _data_in_s3(live).items()}
    try:
        states.start_execution(
            stateMachineArn=event["machine"], name=event["name"], input=json.dumps({"inputs": inputs})
        )
    except ClientError as error:
        if error.response["Error"]["Code"] == "ExecutionAlreadyExists":
            return
        if not is_transient(error):
            dynamodb.delete_item(TableName=table, Key=_PAUSE)
        raise


def _data_in_s3(live: LiveRelease) -> dict[str, Any]:
    return {
        name: each for name, each in live.lineage.get("data", {}).items() if each["uri"].startswith("s3://")
    }


def _check_for_new_data(live: LiveRelease) -> None:
    data = [
        each
        for name, each in _data_in_s3(live).items()
        if name not in live.lineage.get("not_for_training", ())
    ]
    if not data:
        raise NotNow(
            f"{live.name} has no record of training data in S3, so new data cannot be told. Run it yourself"
        )
    trained, unlisted = datetime.fromtimestamp(live.lineage["started"] // 1000, UTC), []
    for each in data:
        try:
            if _has_changed(each["uri"], each["fingerprint"], trained):
                return
        except ClientError as error:
            if error.response["Error"]["Code"] != "AccessDenied":
                raise
            unlisted.append(each["uri"])  # Such as local files, which CDK uploaded once.
    unknown = (
        f" This function may not list {', '.join(unlisted)}" if unlisted else " It needs new labelled rows"
    )
    raise NotNow(f"its training data has not changed since {live.name}.{unknown}")


def _has_changed(uri: str, known: str | None, trained: datetime) -> bool:
    """A machine with no functions takes no fingerprints, and then the objects' times must do."""
    if known:
        return fingerprint(client("s3"), uri) not in (known, None)
    bucket, prefix = split_uri(uri)
    pages = client("s3").get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    return any(each["LastModified"] > trained for page in pages for each in page.get("Contents", ()))


def _begin_pause(table: str, execution: str, now: float, pause: int) -> None:
    """Of two checks at once, only one gets through."""
    dynamodb = client("dynamodb")
    try:
        dynamodb.put_item(
            TableName=table,
            Item={
                **_PAUSE,
                "format": {"N": str(FORMAT_VERSION)},
                "execution": {"S": execution},
                "started": {"N": str(int(now))},
            },
            ConditionExpression="attribute_not_exists(pk) OR started <= :before OR execution = :this",
            ExpressionAttributeValues={":before": {"N": str(int(now - pause))}, ":this": {"S": execution}},
        )
    except dynamodb.exceptions.ConditionalCheckFailedException:
        raise NotNow(f"a drift has started it within the last {pause:,} s, which is the pause") from None
