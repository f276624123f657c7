"""Fills `FinalMetricDataList` from a job's output."""

import contextlib
import math
import re
import struct
from collections.abc import Sequence
from typing import Any

from pipelines.functions.lib.slow_expressions import RegexSearch, refuse_slow
from pipelines.local.clock import Clock
from pipelines.rules.parsing.expressions import required_text

_LINES_AT_ONCE = 10_000


class FinalMetrics:
    """The last value of each metric. CloudWatch takes no NaN or infinity, so an earlier value then stays.

    Raises `SlowExpression` for an expression that would hang this process.
    """

    def __init__(self, definitions: Sequence[dict[str, str]], clock: Clock) -> None:
        self._clock = clock
        self._patterns = [(each["Name"], re.compile(each["Regex"], re.MULTILINE)) for each in definitions]
        self._last: dict[str, dict[str, Any]] = {}
        self._pending: list[str] = []
        self._printed_at = 0.0

    def scan(self, lines: Sequence[str]) -> None:
        # Lines are matched in bulk, because trying an expression for speed starts a process.
        if self._patterns and lines:
            self._pending += lines
            self._printed_at = self._clock.now()
        if len(self._pending) >= _LINES_AT_ONCE:
            self._match_pending()

    def values(self) -> list[dict[str, Any]]:
        self._match_pending()
        return list(self._last.values())

    def _match_pending(self) -> None:
        lines, self._pending = self._pending, []
        refuse_slow(RegexSearch(f"metric {name}", [pattern], lines) for name, pattern in self._patterns)
        for name, pattern in self._patterns:
            required = required_text(pattern)
            candidates = (line for line in reversed(lines) if required in line)
            matches = (match for line in candidates for match in reversed(list(pattern.finditer(line))))
            value = next((value for value in map(_value_of, matches) if value is not None), None)
            if value is not None:
                self._last[name] = {"MetricName": name, "Value": value, "Timestamp": self._printed_at}


def _value_of(match: re.Match[str]) -> float | None:
    with contextlib.suppress(IndexError, TypeError, ValueError, OverflowError):
        # SageMaker reports single precision.
        value: float = struct.unpack("f", struct.pack("f", float(match[1])))[0]
        return value if math.isfinite(value) else None
    return None
