"""Runs a hand-written definition in the open cloud."""

import json
import uuid

from botocore.exceptions import ClientError

from tests.support.runs import client, eventually

ROLE = "arn:aws:iam::123456789012:role/any"
TOPIC = "arn:aws:sns:us-east-1:123456789012:any"


def sfn():
    return client("stepfunctions")


def jsonata(kind, **fields):
    return {"Type": kind, "QueryLanguage": "JSONata", **fields}


def machine_of(states):
    """The first state starts. One with no `Next` ends."""
    open_ended = {
        name: state | {"End": True}
        for name, state in states.items()
        if "Next" not in state and state["Type"] not in ("Choice", "Fail", "Succeed")
    }
    return {"StartAt": next(iter(states)), "States": states | open_ended}


def create(states, name=None, **top):
    definition = json.dumps(machine_of(states) | top)
    created = sfn().create_state_machine(name=name or uuid.uuid4().hex, definition=definition, roleArn=ROLE)
    return created["stateMachineArn"]


def start(machine, given=None, **request):
    return sfn().start_execution(stateMachineArn=machine, input=json.dumps(given or {}), **request)[
        "executionArn"
    ]


def ended(arn):
    client = sfn()
    eventually(lambda: client.describe_execution(executionArn=arn)["status"] != "RUNNING")
    return client.describe_execution(executionArn=arn)


def execute(states, given=None, **top):
    return ended(start(create(states, **top), given))


def output_of(states, given=None):
    description = execute(states, given)
    assert description["status"] == "SUCCEEDED", description.get("cause")
    return json.loads(description["output"])


def events_of(arn, **request):
    pages = sfn().get_paginator("get_execution_history").paginate(executionArn=arn, **request)
    return list(pages.search("events[]"))


def waiting_for_token(**fields):
    """A state that stays until it is answered. `token_of` finds its token."""
    return (
        jsonata(
            "Task",
            Resource="arn:aws:states:::aws-sdk:sns:publish.waitForTaskToken",
            Arguments={"TopicArn": TOPIC, "Message": "{% $states.context.Task.Token %}"},
        )
        | fields
    )


def token_of(arn):
    def submitted():
        events = events_of(arn)
        return any(event["type"] == "TaskSubmitted" for event in events) and events

    scheduled = [event for event in eventually(submitted) if event["type"] == "TaskScheduled"][-1]
    return json.loads(scheduled["taskScheduledEventDetails"]["parameters"])["Message"]


def error_code(call, **request):
    try:
        call(**request)
    except ClientError as error:
        return error.response["Error"]["Code"]
    return None
