"""A request to an asynchronous endpoint, and its reply. Both travel through S3."""

from collections.abc import Iterator, Mapping
from typing import Any

from pipelines.functions.lib.s3 import split_uri

LONGEST_REQUEST = 3600
"""In seconds. SageMaker would give up after 900."""


class RequestFailed(Exception):
    """The message is what SageMaker wrote to the FailureLocation."""


def send(
    runtime: Any, endpoint: str, uri: str, content_type: str, accept: str | None, **more: Any
) -> dict[str, str]:
    """The body is at `uri`. Gives the places in which to look for the outcome."""
    reply = runtime.invoke_endpoint_async(
        EndpointName=endpoint,
        InputLocation=uri,
        ContentType=content_type,
        InvocationTimeoutSeconds=LONGEST_REQUEST,
        **({"Accept": accept} if accept else {}),
        **more,
    )
    return {key: reply[key] for key in ("OutputLocation", "FailureLocation") if key in reply}


def reply_to(s3: Any, places: Mapping[str, str]) -> bytes | None:
    """None while the request waits or runs."""
    for place, uri in places.items():
        bucket, key = split_uri(uri)
        try:
            body = bytes(s3.get_object(Bucket=bucket, Key=key)["Body"].read())
        except s3.exceptions.NoSuchKey:
            continue
        if place == "FailureLocation":
            raise RequestFailed(body.decode(errors="replace")[:2000])
        return body
    return None


def pauses() -> Iterator[float]:
    """Between two looks for a reply."""
    seconds = 0.1
    while True:
        yield (seconds := min(1.5 * seconds, 10))
