"""S3 objects, by their URI."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pipelines.functions.lib.clients import client


def split_uri(uri: str) -> tuple[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return bucket, key


def read(uri: str) -> bytes:
    bucket, key = split_uri(uri)
    return bytes(client("s3").get_object(Bucket=bucket, Key=key)["Body"].read())


def read_json(uri: str) -> Any:
    return json.loads(read(uri))


def write(uri: str, body: bytes, kms_key: str | None = None) -> None:
    bucket, key = split_uri(uri)
    encryption = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": kms_key} if kms_key else {}
    client("s3").put_object(Bucket=bucket, Key=key, Body=body, **encryption)


def write_json(uri: str, document: Any, kms_key: str | None = None) -> None:
    write(uri, json.dumps(document).encode(), kms_key)


def files_below(uri: str, after: str = "") -> Iterator[tuple[str, int]]:
    """What follows `uri` in the address of each file that is not empty, and its size."""
    bucket, prefix = split_uri(uri)
    start = {"StartAfter": prefix + after} if after else {}
    for page in client("s3").get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix, **start):
        for each in page.get("Contents", ()):
            if each["Size"]:
                yield each["Key"].removeprefix(prefix), each["Size"]


def captured_since(folder: str, start: datetime) -> Iterator[tuple[str, int]]:
    """SageMaker files a captured request under the hour in which it was made."""
    return files_below(folder, after=f"{start:%Y/%m/%d/%H}")
