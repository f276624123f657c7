"""AWS clients for handlers, and what becomes of their errors."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ConnectionError, HTTPClientError

# A session is not safe between threads, and locally each call has a thread of its own.
_CREATING = threading.Lock()
_CLIENTS: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


class ServiceBusy(Exception):
    """AWS throttled a call or failed. The state that called the function retries on this name."""


def client(service: str) -> Any:
    """It tries a few times, with jitter. After that the state's own Retry waits, at no cost."""
    with _CREATING:
        session = boto3._get_default_session()
        clients = _CLIENTS.setdefault(session, {})
        if service not in clients:
            # A model may take 60 s to answer.
            patience = 70 if service == "sagemaker-runtime" else 8
            config = Config(
                retries={"mode": "standard", "max_attempts": 2}, connect_timeout=3, read_timeout=patience
            )
            clients[service] = session.client(service, config=config)
            clients[service].meta.events.register("before-parse.cloudwatch-logs.GetLogEvents", _take_as_it_is)
        return clients[service]


def _take_as_it_is(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object
) -> None:
    """A page of a log is plain JSON. botocore's walk over each event would cost as much as the rules do."""
    if response_dict["status_code"] == 200 and response_dict["body"].startswith(b"{"):
        customized_response_dict.update(json.loads(response_dict["body"]))
        response_dict["body"] = b"{}"


def is_transient(error: Exception) -> bool:
    if isinstance(error, ClientError):
        status: int = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
        return status >= 500 or status == 429 or "Throttl" in error.response["Error"].get("Code", "")
    return isinstance(error, ConnectionError | HTTPClientError)


@contextmanager
def retried_by_the_machine() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        if is_transient(error):
            raise ServiceBusy(str(error)) from error
        raise


@contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    """Like `suppress`, for AWS's errors by their codes."""
    try:
        yield
    except ClientError as error:
        if error.response["Error"]["Code"] not in codes:
            raise


@contextmanager
def unless_refused() -> Iterator[None]:
    """Like `suppress`, for each of AWS's errors that a retry would not mend."""
    try:
        yield
    except ClientError as error:
        if is_transient(error):
            raise
