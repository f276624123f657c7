"""Tells by S3's listing whether two prefixes hold the same data. No object is read."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from pipelines.functions.lib.clients import ignoring
from pipelines.functions.lib.s3 import split_uri

_DIGITS = 20
_MOST_OBJECTS = 200_000
"""S3 lists 1,000 at a time, one page after another, so these take about a minute."""


class TooManyObjects(Exception):
    def __init__(self) -> None:
        super().__init__(f"has over {_MOST_OBJECTS:,} objects, so it gets no fingerprint and no cache")


def fingerprint(s3: Any, uri: str) -> str | None:
    """A hash of the name below the prefix, the size and the ETag of each object. None if there is none.

    It holds one page at a time. Equal bytes can get another ETag, under KMS or when uploaded in other parts.
    """
    prefix = split_uri(uri)[1]
    hashed, is_empty = hashlib.sha256(), True
    for each in _objects(s3, uri):
        if not each["Key"].endswith("/"):  # The console makes such objects to show folders.
            name = each["Key"].removeprefix(prefix).lstrip("/")
            hashed.update(json.dumps([name, each["Size"], each["ETag"]]).encode())
            is_empty = False
    return None if is_empty else hashed.hexdigest()[:_DIGITS]


def fingerprint_if_allowed(s3: Any, uri: str) -> str | None:
    """A run may name data that its jobs can read and that we cannot list."""
    with ignoring("AccessDenied"):
        return fingerprint(s3, uri)
    return None


def digest(tree: object) -> str:
    return hashlib.sha256(json.dumps(tree, sort_keys=True).encode()).hexdigest()[:_DIGITS]


def combined(fingerprints: dict[str, str | None]) -> str | None:
    """One fingerprint for several named pieces of data, or None if that of any is unknown."""
    return digest(fingerprints) if fingerprints and all(fingerprints.values()) else None


def _objects(s3: Any, uri: str) -> Iterator[dict[str, Any]]:
    """The objects below a prefix. Raises `TooManyObjects`."""
    (bucket, prefix), count = split_uri(uri), 0
    with ignoring("NoSuchBucket"):
        for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
            if (count := count + len(objects := page.get("Contents", ()))) > _MOST_OBJECTS:
                raise TooManyObjects
            yield from objects
