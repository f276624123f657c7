"""Reads a run's history while it grows."""

from collections.abc import Iterator, Mapping
from typing import Any

from pipelines.constants import LAST_EVENTS


class Follower:
    """Gives each event once. A look that finds nothing new costs one small call."""

    def __init__(self, client: Any, execution_arn: str) -> None:
        self._client, self._arn = client, execution_arn
        self._last_id = 0
        self.has_ended = False

    def new_events(self) -> list[Mapping[str, Any]]:
        events = list(self._newest_first())[::-1]
        self._last_id = events[-1]["id"] if events else self._last_id
        self.has_ended |= any(event["type"] in LAST_EVENTS for event in events)
        return events

    def _newest_first(self) -> Iterator[Mapping[str, Any]]:
        request = {"executionArn": self._arn, "reverseOrder": True}
        newest = self._client.get_execution_history(**request, maxResults=1)["events"]
        if not newest or newest[0]["id"] <= self._last_id:
            return
        # A token holds only for the same arguments, so the second call starts afresh, with room for all news.
        size = min(newest[0]["id"] - self._last_id + 5, 1000)
        pages = self._client.get_paginator("get_execution_history")
        for page in pages.paginate(**request, PaginationConfig={"PageSize": size}):
            for event in page["events"]:
                if event["id"] <= self._last_id:
                    return
                yield event
