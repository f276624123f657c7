"""Pipe mode: a channel is a FIFO for each epoch, named `<channel>_0`, `<channel>_1` and so on."""

import contextlib
import errno
import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import IO

from pipelines import recordio
from pipelines.local.aws.s3 import StorageError, Stored
from pipelines.local.container import widen_pipe

_CHUNK = 1 << 18


class PipeFeeder(threading.Thread):
    """Feeds one channel of one host, for as many epochs as the script asks for."""

    def __init__(
        self, channel: Path, objects_in: Callable[[int], list[Stored]], *, compression: str | None, wrap: bool
    ) -> None:
        super().__init__(name=f"pipe-{channel.name}", daemon=True)
        self._channel, self._objects_in = channel, objects_in
        self._compression, self._wrap = compression, wrap
        self._closing = threading.Event()
        self.error: StorageError | None = None
        """Set before the pipe is closed, so that a truncated epoch fails the job."""
        os.mkfifo(self._path(0))

    def close(self) -> None:
        """Call this once the readers have ended."""
        self._closing.set()
        if self.is_alive():
            self.join()

    def run(self) -> None:
        try:
            for epoch in count():
                if (descriptor := self._await_reader(self._path(epoch))) is None:
                    return
                os.mkfifo(self._path(epoch + 1))
                # A reader may close early, to go on to the next epoch.
                with contextlib.suppress(BrokenPipeError), os.fdopen(descriptor, "wb") as pipe:
                    self._feed(epoch, pipe)
                if self.error:
                    return
        except OSError as error:
            self.error = StorageError(f"Channel {self._channel.name} cannot be streamed: {error}")

    def _path(self, epoch: int) -> Path:
        return self._channel.with_name(f"{self._channel.name}_{epoch}")

    def _await_reader(self, path: Path) -> int | None:
        """Open the FIFO once the script reads it. This polls, because a blocking open cannot be interrupted."""
        pause = 0.001
        while not self._closing.is_set():
            try:
                descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
            except OSError as error:
                if error.errno not in (errno.ENXIO, errno.ENOENT):
                    raise
                self._closing.wait(pause := min(pause * 1.5, 0.02))
            else:
                os.set_blocking(descriptor, True)
                widen_pipe(descriptor)
                return descriptor
        return None

    def _feed(self, epoch: int, pipe: IO[bytes]) -> None:
        for each in self._objects_in(epoch):
            try:
                with each.open(self._compression) as source:
                    self._send(source, pipe)
            except BrokenPipeError:
                raise
            except Exception as error:
                self.error = StorageError(f"Channel {self._channel.name} cannot stream {each.uri}: {error}")
                return

    def _send(self, source: IO[bytes], pipe: IO[bytes]) -> None:
        if not self._wrap:
            shutil.copyfileobj(source, pipe, _CHUNK)
        elif self._compression != "Gzip":
            _send_record(source, pipe)
        else:  # A frame starts with its length, which only unpacking reveals.
            with tempfile.SpooledTemporaryFile(16 * _CHUNK, dir=str(self._channel.parent)) as unpacked:
                shutil.copyfileobj(source, unpacked, _CHUNK)
                _send_record(unpacked, pipe)


def _send_record(source: IO[bytes], pipe: IO[bytes]) -> None:
    length = source.seek(0, os.SEEK_END)
    source.seek(0)
    for header, size, padding in recordio.frames(length):
        pipe.write(header)
        while size:
            if not (chunk := source.read(min(size, _CHUNK))):
                raise EOFError("it shrank while it was read")
            pipe.write(chunk)
            size -= len(chunk)
        pipe.write(padding)
