"""A user's own stage, handler, rule, repair and template, from one file."""

import hashlib

import boto3
import pytest

from examples.extending.pipeline import pipeline
from pipelines import InvalidTemplate, TrainingPipeline
from pipelines.stages import FUNCTION_ERROR, PAYLOAD, Function, Stage, Statement, s3_access
from tests.support.runs import files_in, outcomes, put, run, toy_job


def download(event, context):
    import io

    import boto3

    boto3.client("s3").download_fileobj("lake", "lists/stores.csv", io.BytesIO())


def download_in_a_thread(event, context):
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor() as pool:
        pool.submit(download, event, context).result()


def name_itself(event, context):
    return [
        context.function_name,
        context.invoked_function_arn,
        context.log_group_name,
        context.aws_request_id,
    ]


def outlast(event, context):
    import time

    import boto3

    boto3.client("s3").put_object(Bucket="lake", Key=f"calls/{context.aws_request_id}", Body=b"")
    time.sleep(5)


class Invoke(Stage):
    def __init__(self, handler, **options):
        self.function = Function(handler, **options)

    def add_to(self, flow, model):
        reply = flow.variable("reply")
        flow.invoke("Invoke", self.function, {}, {reply: PAYLOAD}).on_any_error(
            flow.fail("Own", FUNCTION_ERROR)
        )
        flow.result("reply", reply)
        return model


def run_with(handler, **options):
    return run(TrainingPipeline(toy_job(), deploy=False, after_training=[Invoke(handler, **options)]))


@pytest.mark.parametrize("handler", [download, download_in_a_thread])
@pytest.mark.parametrize(("readable", "error"), [("s3://lake/lists/", None), ("s3://lake/other/", "Own")])
def test_a_users_function_may_do_only_what_its_statements_allow(cloud, handler, readable, error):
    put("s3://lake/lists/stores.csv", "1")
    result = run_with(handler, statements=s3_access(["s3:GetObject"], [readable]))
    assert result.error == error
    assert not error or "s3:GetObject on resource: arn:aws:s3:::lake/lists/stores.csv" in result.cause


def test_a_users_function_has_lambdas_context(cloud):
    name, arn, log_group, _ = run_with(name_itself).reply
    assert name.endswith("NameItself")
    assert (arn.partition(":function:")[2], log_group) == (name, f"/aws/lambda/{name}")


def test_a_users_function_that_runs_out_of_time_is_not_repeated(cloud):
    put("s3://lake/lists/stores.csv", "1")
    result = run_with(outlast, timeout_seconds=3, statements=[Statement("s3:PutObject", "*")])
    assert "timed out after 3.00 seconds" in result.cause
    assert len(files_in("s3://lake/calls/")) == 1


def test_a_statement_takes_no_address_for_an_arn():
    with pytest.raises(InvalidTemplate, match="IAM takes an ARN"):
        Statement(["s3:GetObject"], ["s3://lake/lists/"])


@pytest.mark.slow
def test_the_example_repairs_with_its_own_rule_and_hashes_the_model(cloud):
    result = run(pipeline)
    assert (outcomes(result), result.deployed) == (["LossTooHigh", "Completed"], True)
    bucket, _, key = result.model_data.removeprefix("s3://").partition("/")
    assert (
        result.checksum
        == hashlib.file_digest(
            boto3.client("s3").get_object(Bucket=bucket, Key=key)["Body"], "sha256"
        ).hexdigest()
    )
