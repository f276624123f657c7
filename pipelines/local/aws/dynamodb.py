"""DynamoDB: moto's, with every item of a plan's tables in a file as well."""

import hashlib
import json
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from werkzeug.wrappers import Request, Response

from pipelines.local.api import RoutedCall, body_of, target_of
from pipelines.local.folder import read_json, write_json
from pipelines.specs.aws.resources import KEYS, Table

_BATCH = 25
_WRITES = ("DeleteItem", "PutItem", "UpdateItem")


class Tables:
    """A stored table is loaded when it is first asked for, because moto's DynamoDB is slow to import."""

    def __init__(self, folder: Path, moto: Callable[[Request], Response]) -> None:
        self._folder, self._moto = folder, moto
        self._loaded: set[str] = set()
        # moto checks a write's condition and then writes, with no lock between the two.
        self._lock = threading.Lock()

    def ensure(self, table: Table) -> None:
        if not (self._folder / table.name / "table.json").exists():
            write_json(self._folder / table.name / "table.json", table.create_request())

    def route(self, request: Request) -> RoutedCall | None:
        service, operation = target_of(request)
        return (
            (operation, lambda: self._call(operation, request)) if service.startswith("DynamoDB_") else None
        )

    def _call(self, operation: str, request: Request) -> Response:
        sent = body_of(request)
        name = str(sent.get("TableName"))
        with self._lock:
            is_ours = "/" not in name and (self._folder / name / "table.json").exists()
            if is_ours and name not in self._loaded:
                self._load(name, request)
            reply = self._moto(request)
            if is_ours and operation in _WRITES and reply.status_code == 200:
                self._save(name, {key: (sent.get("Key") or sent["Item"])[key] for key in KEYS}, request)
        return reply

    def _load(self, name: str, like: Request) -> None:
        self._ask(like, "CreateTable", read_json(self._folder / name / "table.json"))
        paths = (self._folder / name / "items").glob("[!.]*.json")
        puts = [{"PutRequest": {"Item": read_json(path)}} for path in paths]
        for at in range(0, len(puts), _BATCH):
            self._ask(like, "BatchWriteItem", {"RequestItems": {name: puts[at : at + _BATCH]}})
        self._loaded.add(name)

    def _save(self, name: str, key: dict[str, Any], like: Request) -> None:
        path = (
            self._folder
            / name
            / "items"
            / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]}.json"
        )
        if item := self._ask(like, "GetItem", {"TableName": name, "Key": key}).get("Item"):
            write_json(path, item)
        else:
            path.unlink(missing_ok=True)

    def _ask(self, like: Request, operation: str, body: dict[str, Any]) -> Any:
        headers = {
            "Authorization": like.headers["Authorization"],
            "X-Amz-Target": f"DynamoDB_20120810.{operation}",
        }
        request = Request.from_values(
            method="POST",
            base_url=like.host_url,
            headers=headers,
            content_type=like.content_type,
            data=json.dumps(body),
        )
        return json.loads(self._moto(request).get_data())
