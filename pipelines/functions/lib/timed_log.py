"""The values in a job's log with the times at which they were printed, for its first host, which reports for all."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pipelines.functions.lib.clients import client
from pipelines.functions.lib.job_log import JobLog
from pipelines.functions.lib.measures import measure_of
from pipelines.rules.parsing import Place, Reader, Wanted
from pipelines.rules.parsing.expressions import is_linear
from pipelines.rules.parsing.metric import Metric
from pipelines.rules.source import also_non_finite


class Entry(NamedTuple):
    at: int
    """In milliseconds."""
    message: str
    values: list[tuple[str, float]]
    """Each with its series, as `Reader` names them."""


class TimedLog:
    """`job` is a description. `state` carries the place in the log from one call to the next."""

    def __init__(self, job: Mapping[str, Any], state: Mapping[str, Any] | None = None) -> None:
        state = state or {}
        self._log = JobLog(client("logs"), job["TrainingJobName"], state.get("cursors"))
        self.place: Place = state.get("place", {})
        self.metrics: dict[str, Metric] = {}
        """Those that the job declares, but for any whose expression could hang, or is not Python's."""
        for each in job["AlgorithmSpecification"].get("MetricDefinitions", ()):
            with suppress(re.error):
                if is_linear(each["Regex"]) and (metric := Metric(each["Regex"])).exact.groups:
                    self.metrics[each["Name"]] = metric
        wanted = Wanted()
        for name, metric in self.metrics.items():
            if "loss" in name.lower() and (measure := measure_of(name)):
                series = "validation_loss" if measure.held_out else "loss"
                wanted.patterns.setdefault(series, also_non_finite(metric.exact))
        self._reader = Reader(wanted)

    @property
    def state(self) -> dict[str, Any]:
        """It is right whenever a page has been read to its end."""
        return {"cursors": self._log.cursors, "place": self.place}

    def pages(self, until: int | None = None) -> Iterator[Iterator[Entry]]:
        """What is new. `place` follows the entries. A running job's stream has no end, so stop at `until`."""
        for stream in sorted(each for each in self._log.streams() if "/algo-1-" in each):
            for events in filter(None, self._log.pages(stream)):
                yield map(self._entry, events)
                if until is not None and events[-1]["timestamp"] >= until:
                    return

    def _entry(self, event: Mapping[str, Any]) -> Entry:
        readings = self._reader.read([event["message"]], self.place)
        return Entry(event["timestamp"], event["message"], [(series, value) for series, value, _ in readings])
