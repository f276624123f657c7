"""Mirrors a host's checkpoint folder to S3 while its job runs. As on AWS, deleting a file deletes its object."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from pipelines.functions.lib.s3 import split_uri
from pipelines.local.sagemaker.records import Backends

_EVERY, _SETTLED = 0.1, 0.03


class CheckpointSync:
    """Make it once the folder has been downloaded: what is there by then is not uploaded again."""

    def __init__(self, backends: Backends, uri: str, folder: Path) -> None:
        self._backends, self._uri, self._folder = backends, uri.rstrip("/"), folder
        self._synced, self._due = self._files(), 0.0

    def run(self, *, is_last: bool = False) -> None:
        """Files go up one by one, so S3 may hold half of a checkpoint."""
        if time.monotonic() < self._due and not is_last:
            return
        files = self._files()
        for name, version in files.items():
            is_being_written = 0 <= time.time() - version[1] < _SETTLED and not is_last
            if self._synced.get(name) != version and not is_being_written:
                with suppress(FileNotFoundError):
                    self._upload(name)
                    self._synced[name] = version
        for name in self._synced.keys() - files.keys():
            bucket, key = split_uri(f"{self._uri}/{name}")
            self._backends.client("s3").delete_object(Bucket=bucket, Key=key)
            del self._synced[name]
        self._due = time.monotonic() + _EVERY

    def _upload(self, name: str) -> None:
        with self._backends.objects.writing(f"{self._uri}/{name}") as destination:
            shutil.copyfile(self._folder / name, destination)
            # This is its LastModified, which is compared with the times of the log.
            os.utime(destination, (now := self._backends.clock.now(), now))

    def _files(self) -> dict[str, tuple[int, float]]:
        """The size and time of each. The script may delete any of them meanwhile."""
        found = {}
        for folder, _, names in os.walk(self._folder):
            for path in (Path(folder, name) for name in names if not name.endswith(".sagemaker-ignore")):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    found[path.relative_to(self._folder).as_posix()] = status.st_size, status.st_mtime
        return found
