"""A user's own stage, handler, rule, repair and template, from one file."""

import hashlib

import boto3
import pytest

from examples.extending.pipeline import pipeline
from pipelines import TrainingPipeline
from pipelines.stages import FUNCTION_ERROR, Function, Stage, s3_access
from tests.support.runs import outcomes, put, run, toy_job


def download(event, context):
    import io

    import boto3

    boto3.client("s3").download_fileobj("lake", "lists/stores.csv", io.BytesIO())


class Download(Stage):
    def __init__(self, readable):
        self.readable = readable

    def add_to(self, flow, model):
        function = Function(download, statements=s3_access(["s3:GetObject"], [self.readable]))
        flow.invoke("Download", function, {}).on_any_error(flow.fail("NoList", FUNCTION_ERROR))
        return model


@pytest.mark.parametrize(("readable", "error"), [("s3://lake/lists/", None), ("s3://lake/other/", "NoList")])
def test_a_users_function_may_do_only_what_its_statements_allow(cloud, readable, error):
    put("s3://lake/lists/stores.csv", "1")
    result = run(TrainingPipeline(toy_job(), deploy=False, after_training=[Download(readable)]))
    assert result.error == error
    assert not error or "s3:GetObject on resource: arn:aws:s3:::lake/lists/stores.csv" in result.cause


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
