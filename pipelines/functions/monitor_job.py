"""The monitor: publishes a Debugger or profiler finding on a job that no pipeline started, once."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypedDict

from botocore.exceptions import ClientError

from pipelines.constants import TRAINING_LOGS
from pipelines.functions.lib.clients import ServiceBusy, client, is_transient
from pipelines.functions.lib.environment import settings
from pipelines.functions.lib.tags import tags_of

DETAIL_TYPE = "SageMaker Processing Job State Change"
FIRED = "RuleEvaluationConditionMet"
KEY, EXPIRES = "finding", "expires"

# Below the minute after which Lambda tries again, so that by then a call that died has lost its claim.
TIMEOUT_SECONDS = 45
_REMEMBER_SECONDS = 90 * 86_400
_CONSOLES = {"aws-cn": "console.amazonaws.cn", "aws-us-gov": "console.amazonaws-us-gov.com"}


Event = TypedDict("Event", {"detail-type": str, "detail": dict[str, Any]}, total=False)


def handler(event: Event, context: object) -> dict[str, Any]:
    monitor, detail = settings(), event.get("detail") or {}
    # SageMaker writes "" for whatever is absent, even an object.
    environment = detail.get("Environment") or {}
    rule = environment.get("rule_to_invoke")
    job_arn = detail.get("TrainingJobArn") or environment.get("TRAINING_JOB_ARN")
    fired = (
        event.get("detail-type") == DETAIL_TYPE
        and detail.get("ProcessingJobStatus") == "Completed"
        and str(detail.get("ExitMessage")).startswith(FIRED)
    )
    if not (fired and rule and job_arn) or (monitor["rules"] is not None and rule not in monitor["rules"]):
        return {"published": False}
    job = _job_name(job_arn, detail)
    if not job.lower().startswith(monitor["job_name_prefix"].lower()):
        return {"published": False}
    if monitor["pipeline_tag"] in tags_of(client("sagemaker"), job_arn):
        return {"published": False}

    with _claim(monitor["table"], detail["ProcessingJobArn"]) as is_first:
        if is_first:
            outcome = _stop(job) if monitor["stop"] else "The job was not stopped."
            client("sns").publish(
                TopicArn=monitor["topic"],
                Subject=re.sub(r"[^ -~]", " ", f"Rule {rule} fired on {job}")[:99],
                Message=f"{rule} fired on the training job {job}. {outcome}\n"
                f"{detail['ExitMessage'].strip()}\n\n{_links(job_arn, job)}",
            )
    return {"published": is_first}


def _job_name(job_arn: str, detail: dict[str, Any]) -> str:
    """An ARN may have the name in lower case. The folder that the rule read has it as it was given."""
    name = job_arn.rpartition("/")[2]
    uris = [(each.get("S3Input") or {}).get("S3Uri", "") for each in detail.get("ProcessingInputs") or []]
    folders = [folder for uri in uris for folder in reversed(uri.split("/"))]
    return next((folder for folder in folders if folder.lower() == name.lower()), name)


def _stop(job: str) -> str:
    try:
        client("sagemaker").stop_training_job(TrainingJobName=job)
    except ClientError as error:
        if is_transient(error):
            raise
        reason = error.response["Error"].get("Message", "")
        if status := re.search(r"is in status (\w+)", reason):
            return f"The job is already {status[1]}."
        return f"The job could not be stopped, and may still be running: {reason}"
    return "The job is being stopped."


@contextmanager
def _claim(table: str, finding: str) -> Iterator[bool]:
    """Whether this call is the one to report. SageMaker may send several events for a change, even at once."""
    dynamodb, key, now = client("dynamodb"), {KEY: {"S": finding}}, int(time.time())

    def item(seconds: int, *, done: bool) -> dict[str, Any]:
        return {**key, EXPIRES: {"N": str(now + seconds)}, "done": {"BOOL": done}}

    try:
        dynamodb.put_item(
            TableName=table,
            Item=item(TIMEOUT_SECONDS, done=False),
            ConditionExpression="attribute_not_exists(#expires) OR #expires < :now",
            ExpressionAttributeNames={"#expires": EXPIRES},
            ExpressionAttributeValues={":now": {"N": str(now)}},
        )
    except dynamodb.exceptions.ConditionalCheckFailedException:
        found = dynamodb.get_item(TableName=table, Key=key, ConsistentRead=True).get("Item")
        if not (found and found["done"]["BOOL"]):
            # The other call may yet fail, and may be an earlier try of this same event.
            raise ServiceBusy(f"Another call is reporting {finding}.") from None
        yield False
        return
    try:
        yield True
    except Exception:
        dynamodb.delete_item(TableName=table, Key=key)
        raise
    dynamodb.put_item(TableName=table, Item=item(_REMEMBER_SECONDS, done=True))


def _links(job_arn: str, job: str) -> str:
    _, partition, _, region, *_ = job_arn.split(":")
    console = f"https://{_CONSOLES.get(partition, f'{region}.console.aws.amazon.com')}"
    return (
        f"Job: {console}/sagemaker/home?region={region}#/jobs/{job}\n"
        f"Logs: {console}/cloudwatch/home?region={region}#logStream:group={TRAINING_LOGS};prefix={job}/"
    )
