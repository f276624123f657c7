"""A user's own stage, handler, rule, repair and template, from one file."""

import hashlib

import boto3

from examples.extending.pipeline import pipeline
from tests.support.runs import outcomes, run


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
