"""`pipelines invoke`."""

import json
import math
import mimetypes
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from botocore.exceptions import ClientError

from pipelines.cli.backend import Backend, backend_options
from pipelines.cli.failures import RUN_FAILED, Refused
from pipelines.cli.terminal import Terminal
from pipelines.constants import MAX_REQUEST_BYTES
from pipelines.errors import did_you_mean
from pipelines.functions.lib import async_requests
from pipelines.functions.lib.s3 import encryption, split_uri
from pipelines.specs.names import name_problem

_BY_SUFFIX = {
    ".csv": "text/csv",
    ".json": "application/json",
    ".jsonl": "application/jsonlines",
    ".npy": "application/x-npy",
}
_MAX_ASYNC_BYTES = 1 << 30
_QUIET_SECONDS = 5


@click.command(context_settings={"ignore_unknown_options": True})  # A row may start with a minus sign.
@click.argument("endpoint")
@click.argument("body", required=False)
@click.option("--content-type", help="By default judged by the file's name, or by the body.")
@click.option("--accept", help="The content type to ask for.")
@backend_options
def invoke(
    endpoint: str, body: str | None, content_type: str | None, accept: str | None, backend: Backend
) -> None:
    """Ask ENDPOINT for a prediction, and print its reply.

    BODY is the request itself, or @FILE. By default it is read from standard input. For an asynchronous
    endpoint, it goes through S3, and the command waits for the reply.
    """
    if problem := name_problem("ENDPOINT", endpoint):
        raise Refused(problem)
    data, content_type = _request(body, content_type)
    with backend.connected() as account:
        runtime, output = (
            account.client("sagemaker-runtime"),
            _async_output(account.client("sagemaker"), endpoint),
        )
        if len(data) > (most := _MAX_ASYNC_BYTES if output else MAX_REQUEST_BYTES):
            raise Refused(f"The body is {len(data):,} bytes, and SageMaker takes {most:,}. Send fewer rows.")
        try:
            if output:
                reply = _ask_through_s3(
                    runtime, account.client("s3"), output, endpoint, data, content_type, accept
                )
            else:
                reply = runtime.invoke_endpoint(
                    EndpointName=endpoint,
                    Body=data,
                    ContentType=content_type,
                    **({"Accept": accept} if accept else {}),
                )["Body"].read()
        except (runtime.exceptions.ModelError, async_requests.RequestFailed) as error:
            reason = error.response["Error"]["Message"] if isinstance(error, ClientError) else error
            Terminal(stderr=True).say(f"The model failed on this {content_type}: {reason}")
            raise click.exceptions.Exit(RUN_FAILED) from None
        except runtime.exceptions.ValidationError as error:
            raise Refused(_why_not(account.client("sagemaker"), endpoint) or str(error)) from None
    if sys.stdout.isatty():
        Terminal().say(reply.decode(errors="backslashreplace").rstrip("\r\n"))
    else:
        click.echo(reply, nl=False)


def _async_output(sagemaker: Any, endpoint: str) -> dict[str, str] | None:
    """Whoever may only invoke an endpoint cannot describe it."""
    try:
        found = sagemaker.describe_endpoint(EndpointName=endpoint).get("AsyncInferenceConfig")
    except ClientError:
        return None
    return dict(found["OutputConfig"]) if found else None


def _ask_through_s3(
    runtime: Any,
    s3: Any,
    output: dict[str, str],
    endpoint: str,
    data: bytes,
    content_type: str,
    accept: str | None,
) -> bytes:
    """The endpoint's role may read below its own output."""
    bucket, key = split_uri(uri := f"{output['S3OutputPath'].rstrip('/')}/requests/{uuid.uuid4()}")
    s3.put_object(Bucket=bucket, Key=key, Body=data, **encryption(output.get("KmsKeyId")))
    try:
        places = async_requests.send(runtime, endpoint, uri, content_type, accept)
        pauses, quiet_until = async_requests.pauses(), time.monotonic() + _QUIET_SECONDS
        while (reply := async_requests.reply_to(s3, places)) is None:
            if time.monotonic() > quiet_until:
                Terminal(stderr=True).say(
                    f"Waiting for {places['OutputLocation']}. An endpoint with no instance takes minutes to start one."
                )
                quiet_until = math.inf
            time.sleep(next(pauses))
        return reply
    finally:
        with suppress(ClientError):
            s3.delete_object(Bucket=bucket, Key=key)


def _request(body: str | None, content_type: str | None) -> tuple[bytes, str]:
    if body is None and sys.stdin.isatty():
        raise Refused("There is nothing to send. Give a BODY, such as 5.1,3.5 or @rows.csv, or pipe one in.")
    if body is None or body in ("-", "@-"):
        data = sys.stdin.buffer.read()
    elif body.startswith("@"):
        path = Path(body[1:])
        data = path.read_bytes()
        guessed = _BY_SUFFIX.get(path.suffix.lower()) or mimetypes.guess_type(path.name)[0]
        content_type = content_type or (None if guessed == "text/plain" else guessed)
    elif body.startswith("--"):
        raise Refused(f"There is no option {body}. `pipelines invoke --help` lists them.")
    elif Path(body).suffix.lower() in _BY_SUFFIX:
        raise Refused(f"The body is {body!r}. To send that file, write @{body}.")
    else:
        data = body.encode(errors="surrogateescape")

    is_text = content_type is None or content_type.startswith("text/") or "json" in content_type
    # With a charset the user has said what the bytes are.
    if is_text and "charset" not in (content_type or "") and (text := _text(data, content_type)):
        content_type = content_type or ("application/json" if _is_json(text) else "text/csv")
        data = (
            text.replace("\r\n", "\n").replace("\r", "\n") if content_type == "text/csv" else text
        ).encode()
    if not data.strip():
        raise Refused("The body is empty. Give a row, such as 5.1,3.5, or a few of them as @rows.csv.")
    is_npy = data.startswith(b"\x93NUMPY")
    return data, content_type or ("application/x-npy" if is_npy else "application/octet-stream")


def _text(data: bytes, content_type: str | None) -> str | None:
    with suppress(UnicodeError):
        if "\0" not in (text := data.decode("utf-8-sig")):
            return text
    if content_type:
        raise Refused(f"The body is {content_type}, and is not UTF-8. Save it as UTF-8.")
    return None


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list | str)
    except ValueError:
        return False


def _why_not(sagemaker: Any, endpoint: str) -> str | None:
    pages = sagemaker.get_paginator("list_endpoints").paginate()
    statuses = {each["EndpointName"]: each["EndpointStatus"] for page in pages for each in page["Endpoints"]}
    if endpoint in statuses:
        is_serving = statuses[endpoint] in ("InService", "Updating")
        return None if is_serving else f"The endpoint {endpoint} is {statuses[endpoint]}, and cannot answer."
    known = f"There are: {', '.join(list(statuses)[:10])}." if statuses else "A run that deploys makes one."
    return f"There is no endpoint {endpoint!r}.{did_you_mean(endpoint, statuses) or ' ' + known}"
