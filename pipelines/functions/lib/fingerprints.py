"""Tells by S3's listing whether two prefixes hold the same data. No object is read."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from botocore.exceptions import ClientError

from pipelines.functions.lib.s3 import split_uri

_DIGITS = 20


def fingerprint(s3: Any, uri: str) -> str | None:
    """A hash of the name below the prefix, the size and the ETag of each object. None if there is none.

    It holds one page at a time. Equal bytes can get another ETag, under KMS or when uploaded in other parts.
    """
    bucket, prefix = split_uri(uri)
    hashed, is_empty = hashlib.sha256(), True
    for each in _objects(s3, bucket, prefix):
        if not each["Key"].endswith("/"):  # The console makes such objects to show folders.
            name = each["Key"].removeprefix(prefix).lstrip("/")
            hashed.update(json.dumps([name, each["Size"], each["ETag"]]).encode())
            is_empty = False
    return None if is_empty else hashed.hexdigest()[:_DIGITS]


def fingerprint_if_allowed(s3: Any, uri: str) -> str | None:
    """A run may name data that its jobs can read and that we cannot list."""
    try:
        return fingerprint(s3, uri)
    except ClientError as error:
        if error.response["Error"]["Code"] != "AccessDenied":
            raise
        return None


def digest(tree: object) -> str:
    return hashlib.sha256(json.dumps(tree, sort_keys=True).encode()).hexdigest()[:_DIGITS]


def combined(fingerprints: dict[str, str | None]) -> str | None:
    """One fingerprint for several named pieces of data, or None if that of any is unknown."""
    return digest(fingerprints) if fingerprints and all(fingerprints.values()) else None


def _objects(s3: Any, bucket: str, prefix: str) -> Iterator[dict[str, Any]]:
    try:
        for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
            yield from page.get("Contents", ())
    except ClientError as error:
        if error.response["Error"]["Code"] != "NoSuchBucket":
            raise
