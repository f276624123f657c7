"""S3 objects, by their URI."""

import json
from typing import Any

from pipelines.functions.lib.clients import client


def split_uri(uri: str) -> tuple[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return bucket, key


def read_json(uri: str) -> Any:
    bucket, key = split_uri(uri)
    return json.load(client("s3").get_object(Bucket=bucket, Key=key)["Body"])


def write_json(uri: str, document: Any) -> None:
    bucket, key = split_uri(uri)
    client("s3").put_object(Bucket=bucket, Key=key, Body=json.dumps(document).encode())
