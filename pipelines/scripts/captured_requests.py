"""Reads an endpoint's captured requests as rows, each with its prediction."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

from model_replies import reply_rows
from own_job import BadData
from request_bodies import rows_in

T = TypeVar("T")


class Captured(Generic[T]):
    """What `_read` makes of the requests from `start` on, oldest first. One that it cannot read is skipped."""

    def __init__(self, folder: Path, start: str) -> None:
        self._folder, self._start = folder, start
        self.requests = self.skipped = 0
        self.first_problem: str | None = None

    def __iter__(self) -> Iterator[T]:
        for path in sorted(self._folder.rglob("*.jsonl")):
            with path.open("rb") as file:
                for line in filter(bytes.strip, file):
                    yield from self._rows_of(line)

    def check_is_readable(self, what_fails: str) -> None:
        if self.skipped > 0.9 * self.requests:
            raise BadData(
                f"{self.skipped:,} of {self.requests:,} captured requests {what_fails}. {self.first_problem}"
            )

    def _rows_of(self, line: bytes) -> list[T]:
        try:
            event = json.loads(line)
            if not self._is_wanted(event["eventMetadata"]):
                return []
            rows = self._read(event["captureData"], event["eventMetadata"])
        except (BadData, ValueError, KeyError, TypeError) as error:
            rows, self.skipped = [], self.skipped + 1
            reason = str(error) if isinstance(error, BadData) else "A line is not a captured request."
            self.first_problem = self.first_problem or reason
        self.requests += 1
        return rows

    def _is_wanted(self, metadata: dict[str, str]) -> bool:
        return metadata["inferenceTime"] >= self._start

    def _read(self, halves: dict[str, Any], metadata: dict[str, str]) -> list[T]:
        raise NotImplementedError


class Traffic(Captured[tuple[list[Any], Any]]):
    """Each row with its prediction. `names` and `width` describe the reference's columns."""

    def __init__(self, folder: Path, start: str, names: list[str] | None, width: int) -> None:
        super().__init__(folder, start)
        self._names, self._width = names, width

    def _read(self, halves: dict[str, Any], metadata: dict[str, str]) -> list[tuple[list[Any], Any]]:
        rows = rows_in(*decoded(halves["endpointInput"]), self._names, self._width)
        return list(zip(rows, _predictions_in(halves.get("endpointOutput"), len(rows)), strict=True))


def decoded(half: dict[str, str]) -> tuple[str, bytes]:
    """Its content type and its body. The two halves of one line can differ in their encoding."""
    data = base64.b64decode(half["data"]) if half["encoding"] == "BASE64" else half["data"].encode()
    return half.get("observedContentType") or "", data


def _predictions_in(half: dict[str, str] | None, rows: int) -> list[Any]:
    """A reply that cannot be read leaves its request's columns to be compared."""
    try:
        return reply_rows(decoded(half)[1], rows) if half and rows else [None] * rows
    except (BadData, ValueError, KeyError):
        return [None] * rows
