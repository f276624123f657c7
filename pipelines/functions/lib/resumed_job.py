"""What `Check Rules` must know of a job that goes on from another's checkpoint."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypedDict

from pipelines.rules import ExplodingLoss, Finding, Rule
from pipelines.rules.evaluation.host import Host
from pipelines.rules.parsing import Wanted
from pipelines.rules.rule import Memory

AFRESH = "the same settings, with no checkpoint"
_LINES_CHECKED, _NEAR = 2, 0.15


class RateChange(TypedDict):
    logged: float
    """The rate in the log when the checkpoint reached S3. A schedule makes it differ from `old`."""
    course: list[list[float]]
    """`Health.rates_before` then. The schedule moves on while a checkpoint is uploaded."""
    old: float
    new: float


class KeptOldRate(Rule):
    """The checkpoint's optimizer has brought its own rate back, so the repair has not applied."""

    def __init__(self, change: RateChange) -> None:
        super().__init__(stop=True)
        self._change = change

    def subscribe(self, wanted: Wanted) -> list[str]:
        return ["loss"]

    def on_value(self, series: str, value: float, line: bytes, memory: Memory, host: Host) -> Finding | None:
        if memory.get("lines", 0) >= _LINES_CHECKED or not (rate := host.place.get("rate")):
            return None
        memory["lines"] = memory.get("lines", 0) + 1
        logged, old, new = self._change["logged"], self._change["old"], self._change["new"]
        has_moved = math.log(rate / logged) / math.log(new / old) > 0.5
        # A script that restores only the weights starts its schedule again.
        if has_moved or math.isclose(rate, new, rel_tol=0.02):
            return None
        there = _rate_at(host.share_done(), self._change["course"])
        if there and math.isclose(rate, there * new / old, rel_tol=_NEAR):
            return None
        return self.finding(
            f"its log shows a rate of {rate:.3g}, where the repair makes it {logged * new / old:.3g}"
        )


def _rate_at(done: float | None, course: Sequence[Sequence[float]]) -> float | None:
    for (start, first), (end, last) in pairwise(course):
        if done is not None and start <= round(done, 6) <= end and start < end:
            return first + (last - first) * (done - start) / (end - start)
    return None


def first_state(start: dict[str, Any], rules: Sequence[Rule]) -> dict[str, Any]:
    """The rules judge the whole curve, since its last part alone hardly falls.

    A Trainer that has no step left reports a mean loss of 0, which is no NaN here.
    """
    memories = {rule.name: {"was_finite": True} for rule in rules if isinstance(rule, ExplodingLoss)}
    host = {"curves": start["curves"], "place": start["place"], "values": 1, "memories": memories}
    return {"hosts": {"algo-1": host}}
