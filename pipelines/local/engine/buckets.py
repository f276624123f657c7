"""moto's S3, reached without HTTP, with objects whose bytes are in a file of ours."""

import io
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from moto.s3.models import s3_backends

from pipelines.local.api import ACCOUNT


class _FileBytes(threading.local):
    """Takes the place of a moto object's buffer. It holds no file open, because there may be thousands.

    Each thread has its own position, since moto works out an ETag with no lock.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._position = path, 0

    def seek(self, position: int) -> None:
        self._position = position

    def read(self, size: int = -1) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self._position)
            data = file.read(size)
        self._position += len(data)
        return data

    def close(self) -> None:
        """The file outlasts the object."""


class _ObjectReader(io.RawIOBase):
    """Reads an object that moto holds, piece by piece. Its buffer is shared, so each read seeks first."""

    def __init__(self, stored: Any) -> None:
        self._stored, self._position = stored, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._stored.contentsize)[whence]
        return self._position

    def readinto(self, target: Any) -> int:
        with self._stored.lock:
            self._stored._value_buffer.seek(self._position)
            data = self._stored._value_buffer.read(len(target))
        target[: len(data)] = data
        self._position += len(data)
        return len(data)


class Buckets:
    def __init__(self, region: str, partition: str) -> None:
        self._region = region
        self._s3: Any = s3_backends[ACCOUNT][partition]
        self.lock = threading.RLock()
        """moto has none, and a listing would meet an object that is half made or half deleted."""
        self.on_created: Callable[[str, str], None] = lambda bucket, key: None

    def ensure(self, bucket: str) -> None:
        with self.lock:
            if bucket not in self._s3.buckets:
                self._s3.create_bucket(bucket, self._region)

    def attach(self, bucket: str, key: str, path: Path) -> None:
        """Show a file as an object."""
        with self.lock:
            self.ensure(bucket)
            stored = self._s3.put_object(bucket, key, b"", disable_notification=True)
            stored._value_buffer.close()
            stored._value_buffer, stored.contentsize, stored._etag = (
                _FileBytes(path),
                path.stat().st_size,
                None,
            )
            stored.last_modified = datetime.fromtimestamp(path.stat().st_mtime, UTC).replace(tzinfo=None)
        self.on_created(bucket, key)

    def keys(self, bucket: str, prefix: str) -> list[str]:
        with self.lock:
            names = list(self._s3.buckets[bucket].keys) if bucket in self._s3.buckets else []
        return sorted(name for name in names if name.startswith(prefix) and self.has(bucket, name))

    def has(self, bucket: str, key: str) -> bool:
        return self._get(bucket, key) is not None

    def open(self, bucket: str, key: str) -> IO[bytes]:
        if (stored := self._get(bucket, key)) is None:
            raise FileNotFoundError(f"s3://{bucket}/{key} was deleted.")
        buffer = stored._value_buffer
        return (
            buffer.path.open("rb")
            if isinstance(buffer, _FileBytes)
            else io.BufferedReader(_ObjectReader(stored))
        )

    def _get(self, bucket: str, key: str) -> Any:
        with self.lock:
            return self._s3.get_object(bucket, key) if bucket in self._s3.buckets else None
