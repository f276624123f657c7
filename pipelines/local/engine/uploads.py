"""S3: moto's, with every bucket and object that a client makes in a file as well."""

import hashlib
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from moto.s3.models import s3_backends
from werkzeug.wrappers import Request, Response

from pipelines.files import atomically
from pipelines.local.api import ACCOUNT, RoutedCall, signed_for
from pipelines.local.engine.buckets import Buckets
from pipelines.local.folder import names_in, read_json, write_json

_LEAVES_THE_OBJECT = {
    "acl",
    "legal-hold",
    "partNumber",
    "restore",
    "retention",
    "select",
    "tagging",
    "uploads",
}


class PersistentS3:
    """Saves what clients write to S3. A key need not be a valid path, so its hash names the file.

    What the cloud writes itself is in `s3/`. A client's write removes that file, so one that exists is newer.
    """

    def __init__(
        self, root: Path, partition: str, buckets: Buckets, moto: Callable[[Request], Response]
    ) -> None:
        self._folder, self._written_by_the_cloud = root / "uploads", root / "s3"
        self._buckets, self._moto = buckets, moto
        self._s3: Any = s3_backends[ACCOUNT][partition]
        self._lock = threading.Lock()
        for bucket in names_in(self._folder):
            buckets.ensure(bucket)
            for path in (self._folder / bucket).glob("[!.]*.json"):
                self._restore(bucket, path)

    def route(self, request: Request) -> RoutedCall | None:
        is_presigned = "X-Amz-Credential" in request.args or "AWSAccessKeyId" in request.args
        if not (is_presigned or signed_for(request, "s3")):
            return None
        return "", lambda: (self._write if request.method in ("PUT", "POST", "DELETE") else self._ask)(
            request
        )

    def _ask(self, request: Request) -> Response:
        request.get_data()  # A slow upload must not hold the lock.
        with self._buckets.lock:
            return self._moto(request)

    def _write(self, request: Request) -> Response:
        reply = self._ask(request)
        bucket, _, key = request.path[1:].partition("/")
        if reply.status_code >= 300 or not _LEAVES_THE_OBJECT.isdisjoint(request.args):
            return reply
        keys = [key] if key else []
        if not key and "delete" in request.args:
            keys = [
                each.text or "" for each in ElementTree.fromstring(request.get_data()).findall(".//{*}Key")
            ]
        with self._lock:
            if bucket in self._s3.buckets:
                (self._folder / bucket).mkdir(parents=True, exist_ok=True)
                for each in keys:
                    self._save(bucket, each)
            elif bucket in names_in(self._folder):
                shutil.rmtree(self._folder / bucket)
        return reply

    def _save(self, bucket: str, key: str) -> None:
        body = self._folder / bucket / hashlib.sha256(key.encode()).hexdigest()[:32]
        if stored := self._s3.get_object(bucket, key):
            with (
                atomically(body) as partial,
                self._buckets.open(bucket, key) as source,
                partial.open("wb") as file,
            ):
                shutil.copyfileobj(source, file)
            facts = {"key": key, "modified": stored.last_modified.isoformat(), "etag": stored.etag.strip('"')}
            write_json(body.with_suffix(".json"), facts | {"headers": dict(stored.metadata)})
            self._buckets.on_created(bucket, key)
        else:
            body.with_suffix(".json").unlink(missing_ok=True)
            body.unlink(missing_ok=True)
        if {"", ".", ".."}.isdisjoint(key.split("/")):
            with suppress(OSError, ValueError):
                (self._written_by_the_cloud / bucket / key).unlink()

    def _restore(self, bucket: str, path: Path) -> None:
        facts = read_json(path)
        with suppress(FileNotFoundError):
            self._buckets.attach(bucket, facts["key"], path.with_suffix(""))
            stored = self._s3.get_object(bucket, facts["key"])
            stored.set_metadata(facts["headers"])
            stored.last_modified, stored._etag = datetime.fromisoformat(facts["modified"]), facts["etag"]
