"""The key of a job: equal for two jobs whose code, data and settings are the same."""

import re
from typing import Any

from botocore.exceptions import ClientError

from pipelines.functions.lib.clients import client
from pipelines.functions.lib.fingerprints import TooManyObjects, digest, fingerprint

# Who runs a job, and where it writes, do not change what it makes.
_IGNORED = {
    *("CheckpointConfig", "DebugHookConfig", "ExperimentConfig", "ProfilerConfig", "TensorBoardOutputConfig"),
    *("RoleArn", "S3OutputPath", "StoppingCondition", "Tags", "VpcConfig"),
}
_DATA_WITH_NO_LISTING = {"DatasetDefinition", "FileSystemDataSource"}
# The keys below these fields are the user's own, and may read like any of SageMaker's.
_USERS_KEYS = ("environment", "hyperparameters")
_TAGGED_IMAGE = re.compile(r"(?P<account>\d{12})\.dkr\.ecr[.-][^/]+/(?P<repository>[^:@]+)(:(?P<tag>[^@]+))?")
_BUCKET = re.compile(r"s3://[\w.-]+(/|$)", re.ASCII)
# In a flag, a list, a pattern or a URL with a query. What is cut short is a prefix, and so covers more.
_ADDRESS = re.compile(r"""s3[an]?://([a-z0-9][a-z0-9.-]+(?:/[^\s"'\\,;:|&?*#$%()\[\]{}<>]*)?)""")
_FIXED_OUTPUT = "to s3://"
"""How a stage names an output whose address belongs in the key, and whose contents do not."""


class _UnknownContents(Exception):
    """Part of what the job reads has no fingerprint, so no entry could be trusted."""


def key_of(job: Any, account: str = "") -> str | None:
    """A hash of the job's description, with S3 addresses and the images of `account` replaced by their contents."""
    try:
        return digest(_by_contents(job, account))
    except (_UnknownContents, TooManyObjects):
        return None
    except ClientError as error:
        if not error.response["Error"]["Code"].startswith("AccessDenied"):
            raise
        return None


def _by_contents(tree: Any, account: str, field: str = "") -> Any:
    if isinstance(tree, list):
        return [_by_contents(each, account) for each in tree]
    if isinstance(tree, dict):
        ignored: set[str] = set()
        if field.lower() not in _USERS_KEYS:
            if _DATA_WITH_NO_LISTING & tree.keys() or tree.get("S3DataType", "S3Prefix") != "S3Prefix":
                raise _UnknownContents
            ignored = _IGNORED | ({"S3Uri"} if field == "S3Output" else set())
        return {key: _by_contents(value, account, key) for key, value in tree.items() if key not in ignored}
    if not isinstance(tree, str):
        return tree
    if (image := _TAGGED_IMAGE.fullmatch(tree)) and image["account"] == account:
        return _image_digest(image["repository"], image["tag"] or "latest") or tree
    # Script mode quotes its hyperparameters, and one of them is the address of the code.
    text, s3 = tree.strip('"'), client("s3")
    if text.startswith("s3://") and (contents := fingerprint(s3, text) if _BUCKET.match(text) else None):
        return contents
    if field in ("S3Uri", "sagemaker_submit_directory") and text.startswith("s3://"):
        raise _UnknownContents
    addresses = [] if text.startswith(_FIXED_OUTPUT) else dict.fromkeys(_ADDRESS.findall(text))
    named = [fingerprint(s3, f"s3://{each}") for each in addresses]
    return [tree, named] if any(named) else tree


def _image_digest(repository: str, tag: str) -> str | None:
    """A tag can be pushed again. None where ECR has no such image, as on the local cloud."""
    try:
        found = client("ecr").describe_images(repositoryName=repository, imageIds=[{"imageTag": tag}])
    except ClientError as error:
        if not error.response["Error"]["Code"].endswith("NotFoundException"):
            raise
        return None
    return str(found["imageDetails"][0]["imageDigest"])
