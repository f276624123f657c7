"""The last value of each of a job's metrics.

`FinalMetricDataList` is no safe source. It keeps an earlier value when the last was NaN or too large for
single precision, it holds whatever part of a number the expression matched, and it can arrive late.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pipelines.functions.lib.slow_expressions import RegexSearch, refuse_slow
from pipelines.rules.parsing.metric import Metric, Printed

Reading = dict[str, Any]


class LastValues:
    """Follows the metrics through the log. `state` carries them from one check to the next.

    `ours` maps names to the template's expressions. Without it, those of the job's description count as ours.

    The expression of a gated metric may match a training score and another, such as a validation score. If the
    training score comes last, the worse of the two counts.
    """

    def __init__(
        self,
        job: Mapping[str, Any],
        ours: Mapping[str, str] | None,
        state: Mapping[str, Any] | None,
        gates: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        self._gates = gates
        described = job["AlgorithmSpecification"].get("MetricDefinitions", ())
        self.expressions = {each["Name"]: each["Regex"] for each in described} | dict(ours or {})
        self.state = dict(state or {})
        self._metrics: dict[str, Metric] = {}
        for name, expression in self.expressions.items():
            with suppress(re.error):  # SageMaker accepts some expressions that Python does not.
                if (metric := Metric(expression)).exact.groups:
                    self._metrics[name] = metric
        self._only_from_log = {name for name in self._metrics if ours is None or name in ours}
        # SageMaker keeps single precision, in which 0.9 is 0.89999998 and would miss a floor of 0.9.
        self._listed = {
            each["MetricName"]: float(f"{each['Value']:.7g}")
            for each in job.get("FinalMetricDataList", ())
            if each["MetricName"] not in self._only_from_log
        }

    def read(self, events: Sequence[Mapping[str, Any]]) -> None:
        """Take in a page of one stream. Among hosts, the one that printed last counts."""
        messages = [event["message"] for event in events]
        candidates = {name: metric.candidates(messages) for name, metric in self._metrics.items()}
        refuse_slow(
            RegexSearch(
                f"metric {name}", (metric.exact, metric.widened), [line for _, line in candidates[name]]
            )
            for name, metric in self._metrics.items()
        )
        for name, metric in self._metrics.items():
            lines = [(events[index]["timestamp"], line) for index, line in candidates[name]]
            before = self.state.get(name, {})
            last = _latest(before, lines, metric.last_in)
            if any(gate["metric"] == name for gate in self._gates):
                other = _latest(before.get("other", before), lines, metric.last_not_of_training)
                last |= {} if other == last else {"other": other}
            if last:
                self.state[name] = last

    @property
    def _counted(self) -> dict[str, Reading]:
        return {
            name: min(last.get("other") or last, last, key=lambda each: self._margin(name, each))
            for name, last in self.state.items()
        }

    def _margin(self, name: str, reading: Reading) -> float:
        """The higher, the better the metric's gates like this reading."""
        if (value := reading.get("value")) is None:
            return -math.inf
        margins = []
        for gate in (each for each in self._gates if each["metric"] == name):
            if gate.get("minimum") is not None or gate.get("beat_live") == "higher":
                margins.append(value - (gate.get("minimum") or 0))
            if gate.get("maximum") is not None or gate.get("beat_live") == "lower":
                margins.append((gate.get("maximum") or 0) - value)
        return float(min(margins, default=0))

    def too_low_as_fractions(self, minimums: Mapping[str, float]) -> dict[str, str]:
        """10% is above a minimum of 0.9, and nobody means that. Gives a sentence for each such metric."""
        return {
            name: f"the last {name} was {last['value']:g}%, and its minimum of {minimums[name]:g} looks like a fraction"
            for name, last in self._counted.items()
            if last.get("percent") and last["value"] / 100 < minimums.get(name, 0) <= min(last["value"], 1)
        }

    def may_arrive(self, name: str) -> bool:
        """Whether the metric has no value yet, and SageMaker may still list one."""
        return name not in {*self._only_from_log, *self.state, *self._listed}

    @property
    def values(self) -> dict[str, float]:
        listed = {name: value for name, value in self._listed.items() if name not in self.state}
        printed = {name: last["value"] for name, last in self._counted.items() if "value" in last}
        return {name: value for name, value in (listed | printed).items() if math.isfinite(value)}

    @property
    def unreadable(self) -> dict[str, str]:
        """For each metric whose last value is not a finite number, a sentence that says so."""
        listed = {
            name: f"the last {name} was {value}, not a finite number"
            for name, value in self._listed.items()
            if not math.isfinite(value) and name not in self.state
        }
        return listed | {
            name: f"the last {name} was {last['text']!r}, not a finite number, in the line {last['line']!r}"
            for name, last in self._counted.items()
            if "line" in last
        }


def _latest(
    before: Reading, lines: Sequence[tuple[int, str]], find: Callable[[str], Printed | None]
) -> Reading:
    """The last value in these timed lines, unless the one from before is later."""
    for at, line in reversed(lines):
        if at < before.get("at", 0):
            break
        if printed := find(line):
            if printed.value is None:
                return {"at": at, "text": printed.text, "line": printed.line}
            return {"at": at, "value": printed.value, "percent": "%" in printed.text}
    return {key: value for key, value in before.items() if key != "other"}
