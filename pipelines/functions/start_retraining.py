"""`Start Retraining`: starts the followed pipeline after a drift or a fall in quality, if that can help."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypedDict

from botocore.exceptions import ClientError

from pipelines.functions.lib.clients import client, is_transient, retried_by_the_machine
from pipelines.functions.lib.fingerprints import TooManyObjects, digest, fingerprint
from pipelines.functions.lib.lineage import DRIFT, FORMAT_VERSION
from pipelines.functions.lib.live_model import FollowedDict, LiveRelease, live_release, rolled_back
from pipelines.functions.lib.resuming import describe_run
from pipelines.functions.lib.s3 import objects_below

# A pipeline's name has no brackets, so no check's record has this key. Checks of quality share it.
_PAUSE = {"pk": {"S": DRIFT}, "sk": {"S": "(retraining)"}}
# After any other ending, the same data may yet give a model.
_VERDICTS_ON_DATA = ("DataCheckFailed", "GateFailed", "Rejected", "RepairsExhausted", "SmokeTestFailed")


class NotNow(Exception):
    """The message says why."""


class Event(TypedDict):
    followed: FollowedDict
    machine: str
    name: str
    """Of the run to start. It is the same when the call is repeated, which so starts no second."""
    live: str
    now: str
    pause: int


def handler(event: Event, context: object) -> dict[str, Any]:
    pipeline, machine = event["followed"]["name"], event["machine"]
    execution = f"{machine.replace(':stateMachine:', ':execution:')}:{event['name']}"
    try:
        with retried_by_the_machine():
            _start_if_due(event, execution)
    except NotNow as reason:
        return {"execution": None, "note": f"{pipeline} was not started: {reason}."}
    return {"execution": execution, "note": f"{pipeline} is retraining, in run {event['name']}."}


def _start_if_due(event: Event, execution: str) -> None:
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
        data = _new_data(live)
        _check_is_untried(data, last, rolled_back(event["followed"]))
        now = datetime.fromisoformat(event["now"]).timestamp()
        _begin_pause(table, execution, now, event["pause"], digest(data))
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


def _new_data(live: LiveRelease) -> dict[str, str | None]:
    """Today's fingerprints of the live model's training data, by name, if any of it has changed."""
    data = {
        name: each
        for name, each in _data_in_s3(live).items()
        if name not in live.lineage.get("not_for_training", ())
    }
    if not data:
        raise NotNow(
            f"{live.name} has no record of training data in S3, so new data cannot be told. Run it yourself"
        )
    trained = datetime.fromtimestamp(live.lineage["started"] // 1000, UTC)
    today, unlisted, has_changed = {}, [], False
    for name, each in data.items():
        try:
            today[name] = fingerprint(client("s3"), each["uri"])
            has_changed = has_changed or _has_changed(each, today[name], trained)
        except TooManyObjects as error:
            unlisted.append(f"{each['uri']}, which {error}")
        except ClientError as error:
            if error.response["Error"]["Code"] != "AccessDenied":
                raise
            unlisted.append(each["uri"])  # Such as local files, which CDK uploaded once.
    if has_changed:
        return today
    unknown = (
        f" This function may not list {', '.join(unlisted)}" if unlisted else " It needs new labelled rows"
    )
    raise NotNow(f"its training data has not changed since {live.name}.{unknown}")


def _has_changed(data: Mapping[str, Any], today: str | None, trained: datetime) -> bool:
    """Where the release has no fingerprint, the objects' times must do."""
    if data["fingerprint"]:
        return today not in (data["fingerprint"], None)
    return any(each["LastModified"] > trained for each in objects_below(data["uri"]))


def _check_is_untried(
    data: Mapping[str, str | None], last: Mapping[str, Any], withdrawn: Sequence[Mapping[str, Any]]
) -> None:
    """`last` is the item of the retraining before."""
    if not all(data.values()):
        return
    for lineage in withdrawn:
        if all(lineage["data"].get(name, {}).get("fingerprint") == each for name, each in data.items()):
            raise NotNow(f"its training data is that of {lineage['run']}, which was rolled back")
    if last.get("data", {}).get("S") == digest(data) and _has_judged(execution := last["execution"]["S"]):
        raise NotNow(f"its run {execution.rpartition(':')[2]} has already trained on this data")


def _has_judged(execution: str) -> bool:
    ending = describe_run(client("stepfunctions"), execution) or {}
    return ending.get("status") == "SUCCEEDED" or ending.get("error") in _VERDICTS_ON_DATA


def _begin_pause(table: str, execution: str, now: float, pause: int, data: str) -> None:
    """Of two checks at once, only one gets through."""
    dynamodb = client("dynamodb")
    try:
        dynamodb.put_item(
            TableName=table,
            Item={
                **_PAUSE,
                "format": {"N": str(FORMAT_VERSION)},
                "execution": {"S": execution},
                "data": {"S": data},
                "started": {"N": str(int(now))},
            },
            ConditionExpression="attribute_not_exists(pk) OR started <= :before OR execution = :this",
            ExpressionAttributeValues={":before": {"N": str(int(now - pause))}, ":this": {"S": execution}},
        )
    except dynamodb.exceptions.ConditionalCheckFailedException:
        raise NotNow(f"a check has started it within the last {pause:,} s, which is the pause") from None
