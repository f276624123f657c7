import json

import pytest
from botocore.exceptions import ClientError

from pipelines.specs.aws.uploads import LocalData
from tests.containers.sagemaker_calls import channel

COPY = """
    import os, shutil
    shutil.copytree(os.environ["SM_CHANNEL_TRAIN"], f"{os.environ['SM_MODEL_DIR']}/{os.environ['SM_CURRENT_HOST']}")
"""
REWRITE = """
    import os
    open(f"{os.environ['SM_CHANNEL_TRAIN']}/a", "r+").write("2")
"""
VPC = {"Subnets": ["subnet-1"], "SecurityGroupIds": ["sg-1"]}


def seen(aws, data, **arguments):
    return aws.model_of(aws.train(COPY, InputDataConfig=[data], **arguments))


@pytest.mark.parametrize("mode", ["File", "FastFile"])
def test_a_prefix_becomes_a_folder(aws, mode):
    data = channel("train", aws.put({"a": "1", "deep/b": "2", "marker/": ""}).rstrip("/"), InputMode=mode)
    assert seen(aws, data) == {"algo-1/a": b"1", "algo-1/deep/b": b"2"}


def test_a_script_that_rewrites_its_input_changes_only_a_copy(aws, tmp_path):
    (own := tmp_path / "a").write_text("1")
    target, data = aws.cloud.target("mine", None, None), LocalData("train", own)
    target.upload(data)
    job = aws.train(REWRITE, InputDataConfig=[channel("train", target.address(data))])
    assert (job["TrainingJobStatus"], own.read_text()) == ("Completed", "1")


def test_a_manifest_picks_objects(aws):
    prefix = aws.put({"a": "1", "deep/b": "2", "c": "3"})
    manifest = aws.put({"m": json.dumps([{"prefix": prefix}, "deep/b", "a"])}) + "m"
    data = channel("train", manifest, {"S3DataType": "ManifestFile"})
    assert seen(aws, data) == {"algo-1/a": b"1", "algo-1/deep/b": b"2"}


@pytest.mark.parametrize(
    ("text", "reason"),
    [("a,b", "is not a manifest"), ('[{"prefix": "s3://bucket/"}, "gone"]', "s3://bucket/gone")],
)
def test_a_bad_manifest_fails_the_job(aws, text, reason):
    data = channel("train", aws.put({"m": text}) + "m", {"S3DataType": "ManifestFile"})
    assert reason in aws.train(COPY, InputDataConfig=[data])["FailureReason"]


def test_each_host_gets_its_shard_or_everything(aws):
    prefix = aws.put({"a": "", "b": "", "c": ""})
    sharded = channel("train", prefix, {"S3DataDistributionType": "ShardedByS3Key"})

    assert set(seen(aws, sharded, hosts=2)) == {"algo-1/a", "algo-2/b", "algo-1/c"}
    assert len(seen(aws, channel("train", prefix), hosts=2)) == 6


def test_a_file_system_is_mounted_only_in_a_vpc(aws, tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "a").write_text("1")
    source = {
        "FileSystemId": aws.cloud.add_file_system(tmp_path, "EFS"),
        "FileSystemType": "EFS",
        "FileSystemAccessMode": "ro",
        "DirectoryPath": "/set",
    }
    data = {"ChannelName": "train", "DataSource": {"FileSystemDataSource": source}}

    assert seen(aws, data, VpcConfig=VPC) == {"algo-1/a": b"1"}
    aws.train(REWRITE, InputDataConfig=[data], VpcConfig=VPC)
    assert (tmp_path / "set" / "a").read_text() == "1"
    with pytest.raises(ClientError, match="VpcConfig is required"):
        seen(aws, data)
    source["DirectoryPath"] = "/gone"
    assert "no directory /gone" in aws.train(COPY, InputDataConfig=[data], VpcConfig=VPC)["FailureReason"]
