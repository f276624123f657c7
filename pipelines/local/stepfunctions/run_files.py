"""One execution as files: its description, the definition that it ran, and its history."""

import json
import mmap
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pipelines.local.api import ApiError
from pipelines.local.folder import read_json, write_json

Event = dict[str, Any]

REAL_START, REAL_SECONDS = "realStartDate", "realSeconds"
"""The keys of a description that AWS does not have."""

_PAGE_BYTES = 1_000_000
_ENDINGS = {"SUCCEEDED": "Succeeded", "FAILED": "Failed", "ABORTED": "Aborted", "TIMED_OUT": "TimedOut"}


class StoredRun:
    """A run, read from its folder."""

    def __init__(self, folder: Path, description: dict[str, Any]) -> None:
        self.folder = folder
        self.description = description
        """In the shape of DescribeExecution."""
        self.lock = threading.RLock()
        """Nobody sees the run change while this is held."""

    def describe(self) -> dict[str, Any]:
        with self.lock:
            return self.description

    def machine(self) -> dict[str, Any]:
        """In the shape of DescribeStateMachineForExecution."""
        machine: dict[str, Any] = read_json(self.folder / "machine.json")
        return machine

    def page(self, token: str | None, size: int, backward: bool) -> tuple[list[Event], str | None]:
        """A token is an offset from the start, so that it holds while the history grows."""
        with self._history() as data:
            whole = data.rfind(b"\n") + 1  # A crash may have torn the last line.
            at = (whole if backward else 0) if token is None else int(token) if token.isdecimal() else -1
            if not 0 <= at <= whole or (at and data[at - 1 : at] != b"\n"):
                raise ApiError("InvalidToken", f"Invalid Token: '{token}'")
            events: list[Event] = []
            first, last = at, 0 if backward else whole
            while at != last and len(events) < size and abs(at - first) < _PAGE_BYTES:
                to = data.rfind(b"\n", 0, at - 1) + 1 if backward else data.find(b"\n", at) + 1
                events.append(json.loads(data[min(at, to) : max(at, to)]))
                at = to
        return events, None if at == last else str(at)

    @contextmanager
    def _history(self) -> Iterator[bytes | bytearray | mmap.mmap]:
        path = self.folder / "history.jsonl"
        if not path.exists() or not path.stat().st_size:
            yield b""
            return
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data


class OpenRun(StoredRun):
    """A run that is written as it happens.

    A full disk does not stop it, since it could not then stop its job. What could not be written waits in
    memory, and the files call the run ended only once they hold all of it.
    """

    def __init__(self, folder: Path, description: dict[str, Any], *, saves: bool = True) -> None:
        super().__init__(folder, description)
        self._saves = saves
        with super()._history() as data:
            self._lines = bytearray(data[: data.rfind(b"\n") + 1])
        self._written = len(self._lines)
        self._last: Event = next(iter(self.page(None, 1, backward=True)[0]), {"id": 0})

    def add(self, event: Event) -> None:
        with self.lock:
            if self.description["status"] == "RUNNING":  # A cancelled branch may still be heard from.
                self._lines += json.dumps(event, separators=(",", ":")).encode() + b"\n"
                self._last = event
                with suppress(OSError):
                    self._save_history()

    def end(
        self, status: str, moment: float, real_seconds: float | None = None, **details: str | None
    ) -> bool:
        """`details` are the output, or the error and cause. Returns whether all of the run was saved.

        `real_seconds` is how long it took, without the waits that the clock has skipped.
        """
        given = {key: value for key, value in details.items() if value is not None}
        with self.lock:
            ending, last_id = _ENDINGS[status], self._last["id"]
            if self._last.get("type") != f"Execution{ending}":
                event = {"id": last_id + 1, "previousEventId": last_id, "timestamp": moment}
                self.add(event | {"type": f"Execution{ending}", f"execution{ending}EventDetails": given})
            self.description = self.description | given | {"status": status, "stopDate": moment}
            self.description |= {} if real_seconds is None else {REAL_SECONDS: real_seconds}
            return self.save()

    def end_as_interrupted(self) -> bool:
        """End a run whose cloud was killed. If its last event is an ending, that ending counts."""
        moment = self._last.get("timestamp", self.description["startDate"])
        for status, ending in _ENDINGS.items():
            if self._last.get("type") == f"Execution{ending}":
                return self.end(status, moment, **self._last[f"execution{ending}EventDetails"])
        return self.end("ABORTED", moment, cause="The local cloud was killed, or its disk was full.")

    def save(self) -> bool:
        with self.lock, suppress(OSError):
            self._save_history()
            if self._saves:
                write_json(self.folder / "execution.json", self.description)
            return self._saves
        return False

    def _save_history(self) -> None:
        if self._saves and self._written < len(self._lines):
            with (self.folder / "history.jsonl").open("ab") as file:
                if file.tell() != self._written:
                    file.truncate(self._written)
                file.write(self._lines[self._written :])
            self._written = len(self._lines)

    @contextmanager
    def _history(self) -> Iterator[bytearray]:
        with self.lock:
            yield self._lines
