"""Lists and serves local data as S3 would. It stays where it is, so moto does not know it."""

import hashlib
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from xml.sax.saxutils import escape

from werkzeug.utils import send_file
from werkzeug.wrappers import Request, Response

from pipelines.local.api import RoutedCall, signed_for
from pipelines.local.aws.s3 import Objects

# Beyond this much of one listing, a file's time stands for its contents, so that large data is never read.
_MOST_HASHED = 256 << 20


class LinkedData:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    def route(self, request: Request) -> RoutedCall | None:
        if request.method != "GET" or not signed_for(request, "s3"):
            return None
        if not request.args and self._objects.is_linked(uri := f"s3:/{request.path}"):
            path = next((each.local_path for each in self._objects.under(uri) if each.uri == uri), None)
            return (
                ("GetObject", lambda: send_file(path, request.environ, "binary/octet-stream"))
                if path
                else None
            )
        if request.args.get("list-type") != "2" or "delimiter" in request.args:
            return None
        bucket = f"s3://{request.path.strip('/')}/"
        uri = bucket + request.args.get("prefix", "")
        return ("ListObjectsV2", lambda: self._list(bucket, uri)) if self._objects.is_linked(uri) else None

    def _list(self, bucket: str, uri: str) -> Response:
        """In one page, since each would walk the folder again."""
        items, total = [], 0
        for each in sorted(self._objects.under(uri), key=lambda each: each.uri):
            if each.local_path:
                status = each.local_path.stat()
                total += status.st_size
                version = f"{status.st_size}-{status.st_mtime_ns}"
                tag = version if total > _MOST_HASHED else _md5(each.local_path, version, status.st_ctime_ns)
                key = escape(each.uri.removeprefix(bucket))
                modified = datetime.fromtimestamp(status.st_mtime, UTC).isoformat(timespec="seconds")
                facts = f'<Size>{status.st_size}</Size><ETag>"{tag}"</ETag><LastModified>{modified}</LastModified>'
                items.append(f"<Contents><Key>{key}</Key>{facts}</Contents>")
        head = f"<IsTruncated>false</IsTruncated><KeyCount>{len(items)}</KeyCount>"
        xml = f"<ListBucketResult>{head}{''.join(items)}</ListBucketResult>"
        return Response(xml.encode(errors="backslashreplace"), content_type="text/xml")


@lru_cache(maxsize=4096)
def _md5(path: Path, *_version: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
