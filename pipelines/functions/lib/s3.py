"""S3 objects, by their URI."""

import json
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
