"""One process at a time, the host, locks a folder and serves it. Others wait, or connect to it as guests.

All of it rests on `flock`, which the system releases however a process ends.
"""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from pipelines.errors import TargetError
from pipelines.files import atomically

_POLL_SECONDS = 0.05
_QUIET_SECONDS = 1
_GUEST_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Address:
    """How to reach the host."""

    url: str
    key: str
    pid: int
    lasting: bool
    """It serves until it is stopped, so others may start runs in it."""


def _lock(file: IO[str], *, shared: bool = False) -> bool:
    if sys.platform == "win32":
        raise TargetError("The local cloud needs Linux or macOS. On Windows, use WSL.")
    import fcntl

    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_hosted(root: Path) -> bool:
    with suppress(FileNotFoundError), (root / "lock").open() as file:
        return not _lock(file, shared=True)
    return False


def host_of(root: Path) -> Address | None:
    """A killed host leaves its address behind, but not its lock on it."""
    with suppress(FileNotFoundError, PermissionError), (root / "address.json").open() as file:
        return None if _lock(file, shared=True) else Address(**json.load(file))
    return None


@contextmanager
def held(root: Path) -> Iterator[bool]:
    """Try to lock the folder, without waiting. Yields whether that succeeded."""
    with (root / "lock").open("a") as file:
        yield _lock(file)


@contextmanager
def entered(root: Path, *, joins_any_host: bool = False) -> Iterator[Address | None]:
    """Lock the folder, or connect to the process that holds it. Yields its address, or None if we got the lock.

    Without `joins_any_host`, only `pipelines up` is joined, and any other holder is waited for.
    """
    quiet_until: float | None = time.monotonic() + _QUIET_SECONDS
    while True:
        with ExitStack() as stack:
            if stack.enter_context(held(root)):
                yield None
                return
            is_announced = _lock(stack.enter_context((root / "guests").open("a")), shared=True)
            if is_announced and (host := host_of(root)) and (host.lasting or joins_any_host):
                yield host
                return
        if quiet_until and time.monotonic() > quiet_until:
            quiet_until, host = None, host_of(root)
            who = f"process {host.pid}" if host else "another process"
            print(
                f"Waiting for {who}, which is using {root}. `pipelines up` lets several share it.",
                file=sys.stderr,
            )
        time.sleep(_POLL_SECONDS)


@contextmanager
def published(root: Path, address: Address) -> Iterator[None]:
    """Publish our address for guests, and wait for them on exit. Only the file's owner may read the key."""
    path = root / "address.json"
    with ExitStack() as stack:
        with atomically(path) as partial:
            partial.touch(0o600)
            file = stack.enter_context(partial.open("w"))
            json.dump(asdict(address), file)
            file.flush()
            _lock(file)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
    deadline = time.monotonic() + (0 if address.lasting else _GUEST_TIMEOUT_SECONDS)
    with suppress(OSError), (root / "guests").open("a") as guests:
        while not _lock(guests) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
