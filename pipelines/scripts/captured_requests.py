"""Reads an endpoint's captured requests as rows, each with its prediction."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from model_replies import reply_rows
from own_job import BadData
from request_bodies import rows_in


class Traffic:
    """The rows of the requests from `start` on, oldest first. `names` and `width` describe the reference's columns."""

    def __init__(self, folder: Path, start: str, names: list[str] | None, width: int) -> None:
        self._folder, self._start, self._names, self._width = folder, start, names, width
        self.requests = self.skipped = 0
        self.first_problem: str | None = None

    def __iter__(self) -> Iterator[tuple[list[Any], Any]]:
        for path in sorted(self._folder.rglob("*.jsonl")):
            with path.open("rb") as file:
                for line in filter(bytes.strip, file):
                    yield from self._rows_of(line)

    def _rows_of(self, line: bytes) -> list[tuple[list[Any], Any]]:
        try:
            event = json.loads(line)
            if event["eventMetadata"]["inferenceTime"] < self._start:
                return []
            halves = event["captureData"]
            rows = rows_in(*_decoded(halves["endpointInput"]), self._names, self._width)
        except (BadData, ValueError, KeyError, TypeError) as error:
            self.requests, self.skipped = self.requests + 1, self.skipped + 1
            reason = str(error) if isinstance(error, BadData) else "A line is not a captured request."
            self.first_problem = self.first_problem or reason
            return []
        self.requests += 1
        return list(zip(rows, _predictions_in(halves.get("endpointOutput"), len(rows)), strict=True))


def _decoded(half: dict[str, str]) -> tuple[str, bytes]:
    """The two halves of one line can differ in their encoding."""
    data = base64.b64decode(half["data"]) if half["encoding"] == "BASE64" else half["data"].encode()
    return half.get("observedContentType") or "", data


def _predictions_in(half: dict[str, str] | None, rows: int) -> list[Any]:
    """A reply that cannot be read leaves its request's columns to be compared."""
    try:
        return reply_rows(_decoded(half)[1], rows) if half and rows else [None] * rows
    except (BadData, ValueError, KeyError):
        return [None] * rows
