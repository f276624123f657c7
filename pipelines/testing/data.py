"""Test data in S3, for as long as a test needs it."""

import contextlib
import uuid
from collections.abc import Iterator

from pipelines.errors import TargetError
from pipelines.specs.aws.uploads import PathLike, existing_path, files_under
from pipelines.targets.target import Cloud

_LOCAL_BUCKET = "pipelines-tests"


@contextlib.contextmanager
def uploaded(path: PathLike, bucket: str | None = None, prefix: str = "pipelines-tests") -> Iterator[str]:
    """Upload a file or a folder to a new prefix, give that prefix's S3 URI, and remove the files afterwards.

    On AWS the bucket must exist. A `LocalCloud` makes it, and needs none to be named.
    """
    import boto3

    root = existing_path("The test data", path)
    if not (files := list(files_under(root, skip=[".pipelines"]))):
        raise TargetError(f"The test data is {root}, which holds no files.")
    if bucket is None and not Cloud.open_one():
        raise TargetError("Name a bucket for the test data, or open a LocalCloud first.")
    s3, bucket = boto3.client("s3"), bucket or _LOCAL_BUCKET
    if Cloud.open_one():
        region = s3.meta.region_name
        place = {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
        with contextlib.suppress(s3.exceptions.BucketAlreadyOwnedByYou):
            s3.create_bucket(Bucket=bucket, **place)

    folder = f"{prefix.strip('/')}/{uuid.uuid4().hex}/".lstrip("/")
    with contextlib.ExitStack() as removals:
        for name, file in files:
            s3.upload_file(str(file), bucket, folder + name)
            removals.callback(s3.delete_object, Bucket=bucket, Key=folder + name)
        yield f"s3://{bucket}/{folder}"
