"""Any integration, as a step."""

import json

import boto3
import pytest

from pipelines import TASK_TOKEN, Call, GraphPipeline, InvalidTemplate, Parameter, step
from pipelines.stages import arn
from tests.support.runs import eventually, put, read, run, split_job, steps_of

ROLE = "arn:aws:iam::123456789012:role/job"
DAY = Parameter("day", "monday")


def glue(**options):
    arguments = {"JobName": "etl", "Arguments": {"--day": DAY}}
    return Call("etl", "glue:startJobRun.sync", arguments, on=[arn("glue", "job/etl")], **options)


@step(runs_on="lambda")
def echo(value: object) -> object:
    return value


def test_with_no_stub_the_cloud_says_which_to_add_and_a_stubs_error_fails_the_step(cloud):
    pipeline = GraphPipeline(glue(), pipeline_name="p")
    assert 'cloud.stub("glue:startJobRun", function)' in run(pipeline).cause
    cloud.stub("glue:startJobRun", lambda arguments: 1 / 0)
    assert (
        run(pipeline).cause == "The step etl failed: States.TaskFailed: ZeroDivisionError: division by zero"
    )


def test_the_reply_is_a_reference_and_a_resumed_run_neither_calls_again_nor_misses_its_data(cloud):
    seen = []

    def etl(arguments):
        seen.append(arguments)
        put("s3://lake/raw/rows.csv", f"run {len(seen)}")
        return {"Id": "jr_1", "Log": "x" * 9000}

    cloud.stub("glue:startJobRun.sync", etl)
    rows = split_job("cut", {"raw": "s3://lake/raw/"}, after=(call := glue()))
    first = run(
        pipeline := GraphPipeline(
            echo(call["Id"], after=rows), echo(call, name="whole", after=rows), pipeline_name="p"
        )
    )
    assert (
        "needs Call('etl').output('reply'), which does not exist, or is beyond the 4,000 bytes" in first.cause
    )
    assert (steps_of(first, "value")["echo"], seen) == (
        "jr_1",
        [{"JobName": "etl", "Arguments": {"--day": "monday"}}],
    )
    assert steps_of(run(pipeline, resume=first), "cached") == {
        "etl": True,
        "cut": True,
        "echo": True,
        "whole": False,
    }
    assert not steps_of(run(pipeline, resume=first, parameters={"day": "friday"}), "cached")["cut"]
    assert len(seen) == 2


def test_an_sdk_call_needs_no_stub(cloud):
    put("s3://lake/a", "text")
    arguments = {"Bucket": "lake", "Key": f"copies/{DAY}", "Body": {"day": DAY}}
    run(
        GraphPipeline(
            Call("save", "s3:putObject", arguments, on="arn:aws:s3:::lake/copies/*"), pipeline_name="p"
        )
    )
    assert json.loads(read("s3://lake/copies/monday")) == {"day": "monday"}


def test_a_callback_is_waited_for_until_its_timeout(cloud):
    sent = []
    cloud.stub("sqs:sendMessage", sent.append)
    arguments = {"QueueUrl": "https://example.com/queue", "MessageBody": {"day": DAY}}
    wait = Call("wait", "sqs:sendMessage.waitForTaskToken", arguments, on=arn("sqs", "queue"), timeout=3600)
    (pipeline := GraphPipeline(echo(wait["by"]), pipeline_name="p")).create()
    execution = pipeline.execute()
    token = eventually(lambda: sent)[0]["MessageBody"]["TaskToken"]
    boto3.client("stepfunctions").send_task_success(taskToken=token, output='{"by": "loader"}')
    assert steps_of(execution.wait(60), "value")["echo"] == "loader"

    execution = pipeline.execute()
    eventually(lambda: len(sent) == 2)
    cloud.advance(3601)
    assert execution.wait(60, check=False).cause == "The step wait had no answer within 3,600 s."


@pytest.mark.parametrize(
    ("call", "arguments", "on", "needed"),
    [
        (
            "glue:startJobRun.sync",
            {"JobName": "a"},
            [arn("glue", "job/a")],
            "glue:GetJobRun glue:BatchStopJobRun",
        ),
        (
            "elasticmapreduce:addStep.sync",
            {"ClusterId": "j-1", "Step": {}},
            [arn("elasticmapreduce", "cluster/j-1")],
            "elasticmapreduce:AddJobFlowSteps elasticmapreduce:CancelSteps events:PutRule",
        ),
        (
            "elasticmapreduce:createCluster.sync",
            {"Name": "a", "ServiceRole": "EMR_DefaultRole"},
            [],
            "elasticmapreduce:RunJobFlow elasticmapreduce:TerminateJobFlows iam:PassRole",
        ),
        (
            "emr-serverless:startJobRun.sync",
            {"ApplicationId": "a", "ExecutionRoleArn": ROLE},
            [arn("emr-serverless", "/applications/a")],
            "emr-serverless:GetJobRun emr-serverless:CancelJobRun events:PutTargets iam:PassRole",
        ),
        (
            "athena:startQueryExecution.sync",
            {"QueryString": "SELECT 1", "ResultConfiguration": {"OutputLocation": f"s3://lake/out/{DAY}/"}},
            [arn("athena", "workgroup/primary"), "arn:aws:s3:::lake/raw/*"],
            "athena:GetQueryExecution athena:StopQueryExecution glue:GetTable s3:PutObject s3:GetBucketLocation",
        ),
        (
            "batch:submitJob.sync",
            {"JobName": "a", "JobQueue": "q", "JobDefinition": "d"},
            [arn("batch", "job-queue/q"), arn("batch", "job-definition/d:*")],
            "batch:SubmitJob batch:DescribeJobs batch:TerminateJob events:DescribeRule",
        ),
        (
            "ecs:runTask.sync",
            {"TaskDefinition": "a"},
            [arn("ecs", "task-definition/a:*"), ROLE],
            "ecs:RunTask ecs:DescribeTasks ecs:StopTask events:PutRule iam:PassRole",
        ),
        (
            "states:startExecution.sync:2",
            {"StateMachineArn": arn("states", "stateMachine:a")},
            [arn("states", "stateMachine:a")],
            "states:DescribeExecution states:StopExecution events:PutRule",
        ),
        (
            "lambda:invoke.waitForTaskToken",
            {"FunctionName": "a", "Payload": {"token": TASK_TOKEN}},
            [arn("lambda", "function:a")],
            "lambda:InvokeFunction",
        ),
    ],
)
def test_each_integration_brings_its_permissions(call, arguments, on, needed):
    """conftest.py holds each action and its resources against IAM's own table."""
    (task,) = (
        each
        for each in GraphPipeline(Call("a", call, arguments, on=on)).plan().tasks
        if each.state_id == "a: Call"
    )
    assert {action for each in task.statements for action in each.actions} >= {*needed.split()}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("glue.start",), "Give one such as"),
        (("glue:startJobRun.sync", {"JobName": "a"}), "on has no ARN of glue"),
        (
            ("glue:startJobRun.sync", {"JobName": "a", "Argument": {}}),
            "has no field 'Argument'. Did you mean",
        ),
        (("sns:publish.sync", {"Message": "a"}), "has no .sync"),
        (("codebuild:startBuild.sync", {}), "Give them as statements="),
        (("s3:listObjectsV2", {"Bucket": "a"}), "Give on="),
        (("sns:publish.waitForTaskToken", {"Message": "a"}), "TASK_TOKEN"),
        (("emr-serverless:startJobRun", {"ExecutionRoleArn": DAY}), "chooses code or a role"),
    ],
)
def test_what_cannot_work_is_refused_when_built(arguments, message):
    with pytest.raises(InvalidTemplate, match=message):
        Call("a", *arguments)
