"""When the cache must not answer."""

import json

import boto3
import pytest
from botocore.stub import Stubber

from pipelines.functions.cache import handler
from pipelines.functions.lib.cache_keys import key_of
from pipelines.specs.aws.resources import Table
from tests.support.runs import put

JOB = {"S3Uri": "s3://lake/in/", "Tags": ["run-1"]}
OUTPUT = "s3://lake/out/"


@pytest.fixture(autouse=True)
def _stored(cloud):
    boto3.client("dynamodb").create_table(**Table("Releases", "cache").create_request())
    put("s3://lake/in/a", "1")
    put(f"{OUTPUT}model", "weights")


def store(key):
    return handler(
        {
            "table": "cache",
            "account": "",
            "job": JOB,
            "now": 0,
            "key": key,
            "entry": "job-1",
            "outputs": [OUTPUT],
        },
        None,
    )


def look_up(job=JOB, now=0, seconds=None):
    return handler(
        {"table": "cache", "account": "", "job": job, "now": now, "seconds": seconds, "afresh": False}, None
    )["entry"]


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


def test_an_output_that_was_overwritten_is_a_miss():
    store(key_of(JOB))
    put(f"{OUTPUT}model", "other weights")
    assert look_up() is None


def test_an_entry_of_a_newer_format_is_a_miss():
    store(key := key_of(JOB))
    item = {"pk": {"S": "cache"}, "sk": {"S": key}, "format": {"N": "2"}}
    boto3.client("dynamodb").put_item(TableName="cache", Item=item)
    assert look_up() is None


def test_a_hyperparameter_counts_whatever_it_is_called():
    assert key_of({"HyperParameters": {"Tags": "a"}}) != key_of({"HyperParameters": {"Tags": "b"}})


def test_data_in_a_hyperparameter_counts_by_its_contents_or_else_there_is_no_key(monkeypatch):
    job = {"HyperParameters": {"vocabulary": '"s3://lake/in/a"'}}
    before = key_of(job)
    put("s3://lake/in/a", "2")
    assert key_of(job) not in (before, None)
    with Stubber(s3 := boto3.client("s3")) as stub:
        stub.add_client_error("list_objects_v2", "AccessDenied")
        monkeypatch.setattr("pipelines.functions.lib.cache_keys.client", lambda _: s3)
        assert key_of(job) is None


def test_an_image_that_is_pushed_again_under_its_tag_changes_the_key():
    uri = (ecr := boto3.client("ecr")).create_repository(repositoryName="mine")["repository"]["repositoryUri"]
    keys = [key_of({"TrainingImage": f"{uri}:1"}, uri[:12])]
    for layer in "ab":
        manifest = {
            "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
            "layers": [{"size": 1, "digest": f"sha256:{layer * 64}"}],
        }
        ecr.put_image(repositoryName="mine", imageTag="1", imageManifest=json.dumps(manifest))
        keys.append(key_of({"TrainingImage": f"{uri}:1"}, uri[:12]))
    assert len(set(keys) - {None}) == 3


@pytest.mark.parametrize(
    "text",
    [
        "--lookup=s3://lake/side/codes.csv",
        '["s3://lake/in/", "s3://lake/side/codes.csv"]',
        json.dumps(json.dumps({"lookup": "s3://lake/side/codes.csv"})),
        "s3://lake/in/a,s3://lake/side/codes.csv",
        "python run.py --lookup s3://lake/side/ --fast",
        "s3://lake/side/*.csv",
        "s3a://lake/side/codes.csv",
    ],
)
def test_an_address_inside_a_longer_text_counts_by_its_contents(text):
    job = JOB | {"ContainerArguments": [text]}
    put("s3://lake/side/codes.csv", "1")
    key = key_of(job)
    put("s3://lake/other/codes.csv", "1")
    assert key_of(job) == key is not None
    put("s3://lake/side/codes.csv", "2")
    assert key_of(job) not in (key, None)
