"""Tasks, retries, catches and callbacks. These tests gate an upgrade of moto."""

import json
import sys
import threading
import time
from datetime import datetime
from types import SimpleNamespace

import boto3
import pytest

from pipelines.functions.lib.clock import sleep
from pipelines.local.faults import Throttle
from pipelines.specs.aws.function import Function
from tests.local.machines import (
    TOPIC,
    create,
    ended,
    error_code,
    events_of,
    execute,
    jsonata,
    machine_of,
    output_of,
    sfn,
    start,
    token_of,
    waiting_for_token,
)

pytestmark = pytest.mark.usefixtures("shared_cloud")

CAUGHT = {"Caught": jsonata("Pass", Output="{% $error %}")}
CATCH_ALL = [
    {"ErrorEquals": ["States.ALL"], "Assign": {"error": "{% $states.errorOutput %}"}, "Next": "Caught"}
]


class Finding(Exception):
    pass


@pytest.fixture
def function(shared_cloud, monkeypatch):
    """Makes a Task that calls a handler."""

    def task(handler, seconds=30, **fields):
        monkeypatch.setitem(sys.modules, "pipelines.functions.probe", SimpleNamespace(handler=handler))
        shared_cloud._services.functions.register("probe", Function("probe").handler, seconds, {})
        arguments = {"FunctionName": "probe", "Payload": "{% $states.input %}"}
        return jsonata("Task", Resource="arn:aws:states:::lambda:invoke", Arguments=arguments, **fields)

    return task


def failing(times):
    calls = []

    def handler(event, context):
        calls.append(event)
        if len(calls) <= times:
            raise Finding('{"detail": "a \\"b\\""}')
        return len(calls)

    return handler


def sdk(action, arguments, **fields):
    return jsonata("Task", Resource=f"arn:aws:states:::aws-sdk:{action}", Arguments=arguments, **fields)


def test_a_functions_reply_is_the_payload(function):
    task = function(lambda event, _: [event], Output="{% $states.result.Payload %}")
    assert output_of({"A": task}, {"a": "é", "b": None}) == [{"a": "é", "b": None}]


@pytest.mark.parametrize(("pause", "seconds"), [(time.sleep, 1), (sleep, 30)], ids=["real", "skipped"])
def test_a_function_is_ended_at_its_time_limit(function, pause, seconds):
    has_ended = threading.Event()

    def handler(event, context):
        try:
            while True:
                pause(0.01 if pause is time.sleep else 20)
        finally:
            has_ended.set()

    ending = execute({"A": function(handler, seconds)})
    assert (ending["error"], has_ended.wait(30)) == ("Sandbox.Timedout", True)
    assert f"Task timed out after {seconds}.00 seconds" in ending["cause"]


@pytest.mark.parametrize(
    "call",
    ["glue:startJobRun.sync", "athena:startQueryExecution", "http:invoke", "aws-sdk:braket:searchJobs"],
)
def test_an_integration_that_the_cloud_lacks_fails_as_unsupported(call):
    ending = execute({"A": jsonata("Task", Resource=f"arn:aws:states:::{call}", Arguments={"Filters": []})})
    assert ending["cause"].startswith("The local cloud does not support ")
    assert call.removeprefix("aws-sdk:").partition(":")[0] in ending["cause"]


def test_a_call_that_moto_has_no_route_for_fails_as_unsupported():
    assert execute({"A": sdk("sesv2:getAccount", {})})["cause"].startswith(
        "The local cloud does not support ses"
    )


def test_put_object_needs_a_body():
    states = {"A": sdk("s3:putObject", {"Bucket": "lake", "Key": "a"})}
    assert error_code(create, states=states) == "InvalidDefinition"


def test_a_functions_error_is_caught_by_its_name_with_its_message(function):
    catches = [{"ErrorEquals": ["Other"], "Next": "Wrong"}, CATCH_ALL[0] | {"ErrorEquals": ["Finding"]}]
    error = output_of({"A": function(failing(1), Catch=catches), "Wrong": {"Type": "Fail"}, **CAUGHT})
    assert error["Error"] == "Finding"
    assert json.loads(json.loads(error["Cause"])["errorMessage"]) == {"detail": 'a "b"'}


def test_a_failed_task_assigns_nothing(function):
    states = {
        "A": jsonata("Pass", Assign={"a": "before"}, Next="B"),
        "B": function(failing(1), Assign={"a": "after"}, Catch=CATCH_ALL),
        "Caught": jsonata("Pass", Output="{% $a %}"),
    }
    assert output_of(states) == "before"


def test_a_task_whose_arguments_have_no_value_can_be_caught():
    task = sdk("sagemaker:listModels", {"NameContains": "{% $states.input.absent %}"}, Catch=CATCH_ALL)
    assert output_of({"A": task, **CAUGHT})["Error"] == "States.QueryEvaluationError"


def test_retries_back_off_on_the_clouds_clock(function):
    retry = [{"ErrorEquals": ["Finding"], "MaxAttempts": 3, "IntervalSeconds": 1000, "BackoffRate": 2}]
    description = execute({"A": function(failing(3), Retry=retry, Output="{% $states.result.Payload %}")})
    assert description["output"] == "4"
    assert 7000 <= (description["stopDate"] - description["startDate"]).total_seconds() < 7900


def test_retries_run_out(function):
    retry = [{"ErrorEquals": ["Finding"], "MaxAttempts": 2, "JitterStrategy": "FULL", "MaxDelaySeconds": 5}]
    assert execute({"A": function(failing(3), Retry=retry)})["error"] == "Finding"


def test_a_retrier_leaves_other_errors_alone(function):
    assert execute({"A": function(failing(1), Retry=[{"ErrorEquals": ["Other"]}])})["error"] == "Finding"


@pytest.mark.parametrize("leaves_by", ["Next", "Catch"])
def test_a_state_that_is_entered_again_has_all_its_retries(function, leaves_by):
    calls = []

    def handler(event, context):
        calls.append(event)
        if len(calls) % 3:
            raise Finding
        if leaves_by == "Catch":
            raise KeyError

    retry = [{"ErrorEquals": ["Finding"], "MaxAttempts": 2}]
    again = [{"Condition": "{% $n < 2 %}", "Assign": {"n": "{% $n + 1 %}"}, "Next": "Call"}]
    states = {
        "A": jsonata("Pass", Assign={"n": 0}, Next="Call"),
        "Call": function(
            handler, Retry=retry, Next="Again?", Catch=[{"ErrorEquals": ["KeyError"], "Next": "Again?"}]
        ),
        "Again?": jsonata("Choice", Choices=again, Default="End"),
        "End": {"Type": "Succeed"},
    }
    output_of(states)
    assert len(calls) == 9


def test_an_sdk_task_has_capitals_and_times_as_strings():
    machine = create({"A": {"Type": "Succeed"}})
    reply = output_of({"A": sdk("sfn:describeStateMachine", {"StateMachineArn": machine})})
    assert reply["Status"] == "ACTIVE"
    assert datetime.fromisoformat(reply["CreationDate"]).tzinfo
    assert "ResponseMetadata" not in reply


def test_an_sdk_tasks_error_is_named_after_its_service(shared_cloud):
    absent = "arn:aws:states:us-east-1:123456789012:execution:no:such"
    declared = sdk("sfn:describeExecution", {"ExecutionArn": absent})
    assert execute({"A": declared})["error"] == "Sfn.ExecutionDoesNotExistException"
    shared_cloud.inject(Throttle("ListModels", times=1))
    assert execute({"A": sdk("sagemaker:listModels", {})})["error"] == "SageMaker.SageMakerException"


def test_the_optimized_sagemaker_task_has_error_names_of_its_own():
    arguments = {"EndpointName": "e", "EndpointConfigName": "absent"}
    task = jsonata("Task", Resource="arn:aws:states:::sagemaker:createEndpoint", Arguments=arguments)
    assert execute({"A": task})["error"] == "SageMaker.AmazonSageMakerException"


def test_a_conditional_write_lets_one_of_many_through():
    boto3.client("dynamodb").create_table(
        TableName="turns",
        KeySchema=[{"AttributeName": "pk", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "pk", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    put = {
        "TableName": "turns",
        "Item": {"pk": {"S": "a"}},
        "ConditionExpression": "attribute_not_exists(pk)",
    }
    machine = create({"A": sdk("dynamodb:putItem", put)})
    errors = [ended(arn).get("error") for arn in [start(machine) for _ in range(5)]]
    assert sorted(errors, key=str) == ["DynamoDb.ConditionalCheckFailedException"] * 4 + [None]


def test_a_token_is_answered_once():
    arn = start(create({"A": waiting_for_token()}))
    token = token_of(arn)
    sfn().send_task_heartbeat(taskToken=token)
    assert error_code(sfn().send_task_success, taskToken=token, output="{") == "InvalidOutput"
    sfn().send_task_success(taskToken=token, output='{"ok": true}')
    assert error_code(sfn().send_task_failure, taskToken=token) == "TaskTimedOut"
    assert json.loads(ended(arn)["output"]) == {"ok": True}
    assert error_code(sfn().send_task_success, taskToken="made-up", output="{}") == "InvalidToken"


def test_a_refusal_carries_its_error_and_cause():
    arn = start(create({"A": waiting_for_token(Catch=CATCH_ALL), **CAUGHT}))
    sfn().send_task_failure(taskToken=token_of(arn), error="Rejected", cause="too slow")
    assert json.loads(ended(arn)["output"]) == {"Error": "Rejected", "Cause": "too slow"}


def test_a_wait_for_a_token_times_out_on_the_clouds_clock(shared_cloud):
    arn = start(create({"A": waiting_for_token(TimeoutSeconds=3600)}))
    token_of(arn)
    client = sfn()
    while client.describe_execution(executionArn=arn)["status"] == "RUNNING":
        shared_cloud.clock.advance_to(shared_cloud.clock.now() + 3600)
    assert ended(arn)["error"] == "States.Timeout"


@pytest.mark.parametrize("resource", ["aws-sdk:sns:publish", "sns:publish"])
def test_a_stop_keeps_its_reasons_and_no_catch_sees_it(resource):
    task = waiting_for_token(Resource=f"arn:aws:states:::{resource}.waitForTaskToken", Catch=CATCH_ALL)
    arn = start(create({"A": task, **CAUGHT}))
    token_of(arn)
    sfn().stop_execution(executionArn=arn, error="Mine", cause="enough")
    description, events = sfn().describe_execution(executionArn=arn), events_of(arn)
    assert (description["status"], description["error"], description["cause"]) == (
        "ABORTED",
        "Mine",
        "enough",
    )
    assert events[-1]["executionAbortedEventDetails"] == {"error": "Mine", "cause": "enough"}
    assert "PassStateEntered" not in [event["type"] for event in events]


def test_a_stop_cannot_come_too_early():
    machine, client = create({"A": waiting_for_token()}), sfn()
    for _ in range(10):
        arn = client.start_execution(stateMachineArn=machine)["executionArn"]
        client.stop_execution(executionArn=arn)
        assert client.describe_execution(executionArn=arn)["status"] == "ABORTED"


def test_a_history_ends_once_although_a_branch_was_cancelled():
    branches = [
        machine_of({"Stay": waiting_for_token()}),
        machine_of({"Go": {"Type": "Fail", "Error": "Mine"}}),
    ]
    description = execute({"Both": {"Type": "Parallel", "Branches": branches}})
    events = events_of(description["executionArn"])
    assert description["error"] == "Mine"
    assert [event["type"] for event in events if event["type"].startswith("Execution")] == [
        "ExecutionStarted",
        "ExecutionFailed",
    ]
    assert events[-1]["type"] == "ExecutionFailed"
    assert [event["id"] for event in events] == list(range(1, len(events) + 1))


def test_a_machine_can_run_another_and_wait_for_it():
    inner = create({"A": jsonata("Pass", Output={"n": "{% $states.input.n + 1 %}"})})
    task = jsonata(
        "Task",
        Resource="arn:aws:states:::states:startExecution.sync:2",
        Arguments={"StateMachineArn": inner, "Input": {"n": 1}},
    )
    assert output_of({"A": task})["Output"] == {"n": 2}


def test_a_notification_is_published(shared_cloud):
    output_of({"A": sdk("sns:publish", {"TopicArn": TOPIC, "Subject": "s", "Message": "é"})})
    assert shared_cloud.notifications[-1].message == "é"
