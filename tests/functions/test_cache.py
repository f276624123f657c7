"""When the cache must not answer."""

import boto3
import pytest

from pipelines.functions.cache import handler, key_of
from pipelines.specs.aws.resources import Table
from tests.support.runs import put

JOB = {"S3Uri": "s3://lake/in/", "Tags": ["run-1"]}
OUTPUT = "s3://lake/out/"


@pytest.fixture(autouse=True)
def _stored(cloud):
    boto3.client("dynamodb").create_table(**Table("Releases", "cache", keeps_data=False).create_request())
    put("s3://lake/in/a", "1")
    put(f"{OUTPUT}model", "weights")


def store(key):
    return handler(
        {"table": "cache", "job": JOB, "now": 0, "key": key, "entry": "job-1", "outputs": [OUTPUT]}, None
    )


def look_up(job=JOB, now=0, seconds=None):
    return handler({"table": "cache", "job": job, "now": now, "seconds": seconds, "afresh": False}, None)[
        "entry"
    ]


def test_an_entry_holds_until_it_expires_or_its_output_is_gone():
    store(key_of(JOB))
    assert look_up(JOB | {"Tags": ["run-2"]}, now=60_000, seconds=60) == "job-1"
    assert look_up(now=61_000, seconds=60) is None
    boto3.client("s3").delete_object(Bucket="lake", Key="out/model")
    assert look_up() is None


def test_data_that_changed_while_the_job_ran_stores_nothing():
    key = key_of(JOB)
    put("s3://lake/in/a", "2")
    assert store(key) == {"stored": False}
    put("s3://lake/in/a", "1")
    assert look_up() is None


@pytest.mark.parametrize(
    "unknown", [{"S3DataType": "ManifestFile"}, {"FileSystemDataSource": {}}, {"S3Uri": "s3://lake/empty/"}]
)
def test_a_job_whose_data_cannot_be_listed_has_no_key(unknown):
    assert key_of(JOB | unknown) is None
