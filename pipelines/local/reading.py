"""Clients that read a local cloud's folder, whether or not it is open. They lock nothing and change nothing."""

import io
import json
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import botocore.session
from botocore import UNSIGNED
from botocore.awsrequest import AWSResponse
from botocore.config import Config

from pipelines.local.api import ApiError, Request, invalid, unsupported
from pipelines.local.clock import Clock
from pipelines.local.folder import read_json, region_of, slug
from pipelines.local.locking import is_hosted
from pipelines.local.stepfunctions.archive import Archive
from pipelines.resource_kinds import KINDS

_NO_USER_SETTINGS = {
    "profile": (None, None, None, None),
    "config_file": (None, None, os.devnull, None),
    "credentials_file": (None, None, os.devnull, None),
}
_DESCRIBED = {f"Describe{kind.name}": kind.arn_type for kind in KINDS.values()}


class FolderReader:
    """Its clients are botocore's own, but each call is answered in this process before it would be sent."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.region = region_of(root) or "us-east-1"
        self._archive = Archive(root, partial(is_hosted, root), in_real_time=True)
        self._session = botocore.session.Session(_NO_USER_SETTINGS)
        self._clients: dict[str, Any] = {}

    def client(self, service: str) -> Any:
        if service not in self._clients:
            config = Config(signature_version=UNSIGNED, defaults_mode="legacy", retries={"max_attempts": 0})
            client = self._clients[service] = self._session.create_client(
                service, self.region, endpoint_url="http://localhost:0", config=config
            )
            client.meta.events.register("before-send", partial(self._answer, service))
        return self._clients[service]

    def _answer(self, service: str, request: Any, event_name: str, **_: object) -> Any:
        if event_name.endswith("s3.GetObject"):
            return self._object(request.url)
        try:
            status, body = 200, self._call(service, event_name.rpartition(".")[2], request.body)
        except ApiError as error:
            status, body = error.status, {"__type": error.code, "message": error.message}
        return AWSResponse(request.url, status, {}, _Body(json.dumps(body).encode()))

    def _object(self, url: str) -> AWSResponse:
        """Only one that a job wrote."""
        try:
            data = (self.root / "s3" / unquote(urlsplit(url).path).lstrip("/")).read_bytes()
        except OSError:
            return AWSResponse(url, 404, {}, _Body(b""))
        return AWSResponse(url, 200, {}, _Body(data))

    def _call(self, service: str, operation: str, body: bytes) -> dict[str, Any]:
        if service == "stepfunctions" and operation in self._archive.operations:
            return self._archive.operations[operation](json.loads(body))
        if service == "sagemaker" and operation in _DESCRIBED:
            return self._describe(operation, json.loads(body))
        if service == "logs":
            from pipelines.local.aws.logs import Logs
            from pipelines.local.faults.fault import Faults

            return Logs(self.root / "logs", _AfterEverything(), Faults()).call(operation, json.loads(body))
        raise unsupported(f"{operation} while it is only being read")

    def _describe(self, operation: str, request: Request) -> dict[str, Any]:
        noun = operation.removeprefix("Describe")
        path = (
            self.root / "sagemaker" / _DESCRIBED[operation] / f"{slug(request[f'{noun}Name'].lower())}.json"
        )
        with suppress(FileNotFoundError):
            found: dict[str, Any] = read_json(path)["description"]
            was_killed = found.get(f"{noun}Status") in ("InProgress", "Stopping") and not is_hosted(self.root)
            return found | ({f"{noun}Status": "Stopped", "SecondaryStatus": "Stopped"} if was_killed else {})
        raise invalid("Requested resource not found.")


class _AfterEverything(Clock):
    """A clock at infinity, which shows every log line even if the writer's clock ran ahead."""

    def now(self) -> float:
        return math.inf


class _Body(io.BytesIO):
    def stream(self) -> Iterator[bytes]:
        yield self.getvalue()
