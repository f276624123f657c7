"""A log stream as a file. A line is `<timestamp> <ingestion time> <message>`, with times in milliseconds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from pipelines.local.clock import Clock

PAGE_BYTES = 1_000_000
PAGE_EVENTS = 10_000

_MAX_EVENT_BYTES = 262_144
_ESCAPES = {bytes([code]): b"#%03o" % code for code in range(32) if code != ord("\n")}

Event = dict[str, Any]


def file_name(name: str) -> str:
    return quote(name, safe="").replace(".", "%2E")


class LogStream:
    """Offsets into the file serve as tokens. A line stays hidden until its ingestion time has come."""

    def __init__(self, path: Path, clock: Clock) -> None:
        self.path, self._clock = path, clock
        self.name = unquote(path.stem)

    def append(self, messages: Sequence[str], delay: float = 0) -> None:
        if not messages:
            return
        now = self._clock.now()
        times = f"{int(now * 1000)} {int((now + delay) * 1000)} "
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8", newline="\n") as file:
            file.write(times + f"\n{times}".join(messages) + "\n")

    def forward(self, offset: int, limit: int = PAGE_EVENTS) -> tuple[list[Event], int]:
        """The events from an offset on, and the offset after them."""
        with self.path.open("rb") as file:
            file.seek(offset)
            lines = [file.readline()] if limit == 1 else file.readlines(PAGE_BYTES)[:limit]
        lines = lines if lines and lines[-1].endswith(b"\n") else lines[:-1]
        events, now = _events(b"".join(lines)), self._clock.now() * 1000
        while events and events[-1]["ingestionTime"] > now:
            events.pop()
        return events, offset + sum(map(len, lines[: len(events)]))

    def backward(self, offset: int | None, limit: int = PAGE_EVENTS) -> tuple[list[Event], int, int]:
        """The events before an offset, or before the end; and the offsets at which they start and end."""
        end = self.path.stat().st_size if offset is None else offset
        start = max(end - PAGE_BYTES, 0)
        with self.path.open("rb") as file:
            file.seek(start)
            if start:
                start += len(file.readline())
            lines = [line + b"\n" for line in file.read(max(end - start, 0)).split(b"\n")[:-1]]
        now = self._clock.now() * 1000
        while lines and _events(lines[-1])[0]["ingestionTime"] > now:
            lines.pop()
        end, text = start + sum(map(len, lines)), b"".join(lines[-limit:])
        return _events(text), end - len(text), end


def _events(whole_lines: bytes) -> list[Event]:
    parts = (line.split(" ", 2) for line in whole_lines.decode(errors="replace").split("\n")[:-1])
    return [{"timestamp": int(at), "ingestionTime": int(seen), "message": text} for at, seen, text in parts]


class EventSplitter:
    """Cuts a container's output into events as SageMaker does: a line each, with a tab as `#011` and so on."""

    def __init__(self) -> None:
        self._pending = b""

    def feed(self, chunk: bytes) -> list[str]:
        """The events that are now complete. An empty chunk is the end of the output."""
        whole, _, self._pending = (self._pending + chunk).rpartition(b"\n")
        if not chunk or len(self._pending) >= _MAX_EVENT_BYTES:
            whole, self._pending = whole + b"\n" + self._pending, b""
        for control, escaped in _ESCAPES.items():
            if control in whole:
                whole = whole.replace(control, escaped)
        lines, size = list(filter(None, whole.decode(errors="replace").split("\n"))), _MAX_EVENT_BYTES // 2
        if max(map(len, lines), default=0) <= size:
            return lines
        return [line[at : at + size] for line in lines for at in range(0, len(line), size)]
