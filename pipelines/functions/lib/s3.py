"""S3 objects, by their URI."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from boto3.s3.transfer import TransferConfig, TransferManager

from pipelines.functions.lib.clients import client, ignoring

_PART = 128 << 20


def split_uri(uri: str) -> tuple[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return bucket, key


def read(uri: str) -> bytes:
    bucket, key = split_uri(uri)
    return bytes(client("s3").get_object(Bucket=bucket, Key=key)["Body"].read())


def read_json(uri: str) -> Any:
    return json.loads(read(uri))


def read_json_or_none(uri: str) -> Any:
    with ignoring("NoSuchKey"):
        return read_json(uri)
    return None


def write(uri: str, body: bytes, kms_key: str | None = None) -> None:
    bucket, key = split_uri(uri)
    client("s3").put_object(Bucket=bucket, Key=key, Body=body, **encryption(kms_key))


def encryption(kms_key: str | None) -> dict[str, str]:
    return {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": kms_key} if kms_key else {}


def write_json(uri: str, document: Any, kms_key: str | None = None) -> None:
    write(uri, json.dumps(document).encode(), kms_key)


def copy(source: str, to: str, kms_key: str | None, etag: str | None, *, size: int = 0) -> None:
    """S3 copies each part itself. With `etag`, only that version of the object is copied."""
    bucket, path = split_uri(source)
    # Otherwise the copy would need the right to read the object's tags and annotations.
    options, s3 = {"TaggingDirective": "REPLACE"}, client("s3")
    if "AnnotationDirective" in TransferManager.ALLOWED_COPY_ARGS:
        options["AnnotationDirective"] = "EXCLUDE"
    else:  # Lambda's boto3 may be older than S3's annotations.
        s3.meta.events.register("before-call.s3.CopyObject", _without_annotations, unique_id="annotations")
    options |= encryption(kms_key)
    options |= {"CopySourceIfMatch": etag} if etag else {}
    in_parts = TransferConfig(multipart_threshold=_PART, multipart_chunksize=_PART, use_threads=size > _PART)
    s3.copy({"Bucket": bucket, "Key": path}, *split_uri(to), ExtraArgs=options, Config=in_parts)


def _without_annotations(params: dict[str, Any], **_: object) -> None:
    params["headers"]["x-amz-object-annotation-directive"] = "EXCLUDE"


def objects_below(uri: str, after: str = "") -> Iterator[dict[str, Any]]:
    """The entries of S3's listing, from the key that has `after` behind `uri`."""
    bucket, prefix = split_uri(uri)
    start = {"StartAfter": prefix + after} if after else {}
    for page in client("s3").get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix, **start):
        yield from page.get("Contents", ())


def files_below(uri: str, after: str = "") -> Iterator[tuple[str, int]]:
    """What follows `uri` in the address of each file that is not empty, and its size."""
    prefix = split_uri(uri)[1]
    return (
        (each["Key"].removeprefix(prefix), each["Size"]) for each in objects_below(uri, after) if each["Size"]
    )


def captured_since(folder: str, start: datetime) -> Iterator[tuple[str, int]]:
    """SageMaker files a captured request under the hour in which it was made."""
    return files_below(folder, after=f"{start:%Y/%m/%d/%H}")
