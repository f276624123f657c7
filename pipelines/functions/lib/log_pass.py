"""One pass over what a job has printed since the last check."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from pipelines.functions.lib.job_log import JobLog
from pipelines.functions.lib.last_values import LastValues
from pipelines.functions.lib.slow_expressions import RegexSearch, refuse_slow
from pipelines.rules import Finding
from pipelines.rules.evaluation.evaluator import Evaluator
from pipelines.rules.parsing.expressions import is_linear
from pipelines.rules.parsing.text import plain_lines

_TIME_TO_SPARE_MS = 45_000

_Page = tuple[str, list[dict[str, Any]]]


@dataclass
class LogPass:
    finding: Finding | None = None
    last_event: int | None = None
    """The time of the newest event that was read, in milliseconds. None if there was nothing new."""
    behind: bool = False
    problem: str | None = None


def read_new_events(
    log: JobLog, evaluator: Evaluator, last_values: LastValues, context: Any, until: int | None
) -> LogPass:
    """Take a page from each host in turn. A running job's stream has no end, so stop at `until`."""
    read = LogPass()
    try:
        hosts = deque(_pages_by_host(log))
        if not hosts:
            read.problem = "it has no log stream. Check that the job's role may write to CloudWatch Logs"
        while hosts and not read.finding:
            if context.get_remaining_time_in_millis() < _TIME_TO_SPARE_MS:
                read.behind = True
                break
            if (page := next(host := hosts.popleft(), None)) is None:
                continue
            stream, events = page
            if events:
                messages = [event["message"] for event in events]
                read.last_event = max(read.last_event or 0, events[-1]["timestamp"])
                last_values.read(events)
                refuse_slow_patterns(evaluator, messages)
                read.finding = evaluator.read(stream.partition("/")[2], messages)
            if not (events and until is not None and events[-1]["timestamp"] >= until):
                hosts.append(host)
    except (BotoCoreError, ClientError) as error:
        # What was read so far stays read, and a job is not stopped because its log is out of reach.
        read.problem = str(error)
    return read


def refuse_slow_patterns(evaluator: Evaluator, messages: list[str]) -> None:
    risky = {series: each for series, each in evaluator.patterns.items() if not is_linear(each.pattern)}
    lines = plain_lines("\n".join(messages)) if risky else []
    refuse_slow(RegexSearch("a rule", [pattern], lines) for pattern in risky.values())


def _pages_by_host(log: JobLog) -> Iterator[Iterator[_Page]]:
    """A restart opens a new stream, `<job>/algo-<n>-<time>`, which must be read after the host's old one."""

    def pages(stream: str) -> Iterator[_Page]:
        return ((stream, events) for events in log.pages(stream))

    for _, streams in groupby(sorted(log.streams()), key=lambda stream: stream.rpartition("-")[0]):
        yield chain.from_iterable(map(pages, list(streams)))
