"""A job's log in CloudWatch: one stream for each host, and a new one after each restart."""

from collections.abc import Iterator
from typing import Any

from pipelines.constants import TRAINING_LOGS

_TAIL_EVENTS, _TAIL_PAGES = 5000, 4


class JobLog:
    """Reads on from `cursors`, which maps each stream to its token and is moved along page by page."""

    def __init__(
        self, logs: Any, job_name: str, cursors: dict[str, str] | None = None, group: str = TRAINING_LOGS
    ) -> None:
        self._logs, self._job_name, self._group = logs, job_name, group
        self.cursors = dict(cursors or {})

    def streams(self) -> list[str]:
        # The slash keeps job-1 from matching job-10.
        pages = self._logs.get_paginator("describe_log_streams").paginate(
            logGroupName=self._group, logStreamNamePrefix=f"{self._job_name}/"
        )
        try:
            return [stream["logStreamName"] for page in pages for stream in page["logStreams"]]
        except self._logs.exceptions.ResourceNotFoundException:  # No job in the account has logged yet.
            return []

    def pages(self, stream: str) -> Iterator[list[dict[str, Any]]]:
        """A page may be empty before the end, which is only reached when the same token comes back."""
        key = stream.partition("/")[2]
        while True:
            sent = {"nextToken": self.cursors[key]} if key in self.cursors else {}
            page = self._logs.get_log_events(
                logGroupName=self._group, logStreamName=stream, startFromHead=True, **sent
            )
            self.cursors[key] = page["nextForwardToken"]
            yield page["events"]
            if page["nextForwardToken"] == sent.get("nextToken"):
                return

    def tail(self) -> list[str]:
        """The last messages of the first host, which reports for all. After a restart, its newest stream counts."""
        if not (streams := self.streams()):
            return []
        stream = max([each for each in streams if "/algo-1-" in each] or streams)
        messages: list[str] = []
        sent: dict[str, str] = {}
        for _ in range(_TAIL_PAGES):
            page = self._logs.get_log_events(
                logGroupName=self._group, logStreamName=stream, limit=_TAIL_EVENTS - len(messages), **sent
            )
            messages[:0] = [event["message"] for event in page["events"]]
            if len(messages) >= _TAIL_EVENTS or page["nextBackwardToken"] == sent.get("nextToken"):
                break
            sent = {"nextToken": page["nextBackwardToken"]}
        return messages
