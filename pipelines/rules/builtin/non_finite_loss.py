"""The rule that no template goes without."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

from pipelines.rules.builtin import nan_messages
from pipelines.rules.builtin.exploding_loss import ExplodingLoss
from pipelines.rules.evaluation.host import Host
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.rule import Finding, Memory, Rule

_LOSSES = {
    "loss": "the last loss",
    "mean_loss": "the mean loss of the whole job",
    "peer_loss": "the last loss of another process",
    "other_loss": "the last value of one of the losses",
}


class NonFiniteLoss(ExplodingLoss):
    """A job has completed, and a loss ended as NaN or infinite. One that recovered or only grew does not count."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.loss_series = ()  # The user asked for no rule, so a log with no loss needs no remark.

    def on_value(self, series: str, value: float, line: bytes, memory: Memory, host: Host) -> Finding | None:
        super().on_value(series, value, line, memory, host)
        ended = memory.setdefault("not_finite", {})
        if series in _LOSSES and not math.isfinite(value):
            ended[series] = [str(value), zlib.crc32(line)]
        elif series in ended and ended[series][1] != zlib.crc32(line):  # One line may have several losses.
            del ended[series]
        return None

    def check_host(self, job: JobFacts, memory: Memory, host: Host) -> Finding | None:
        if not job.has_completed:
            return None
        ended = (
            f"{_LOSSES[series]} was {value}" for series, (value, _) in memory.get("not_finite", {}).items()
        )
        detail = (
            next(ended, None) or self._ended_not_finite(memory) or nan_messages.in_the_log(job, memory, host)
        )
        return self.finding(detail) if detail else None

    def check_job(self, job: JobFacts) -> Finding | None:
        return None


def with_finite_loss(rules: Sequence[Rule]) -> list[Rule]:
    """`ExplodingLoss` sees to it already, unless it follows a loss of the user's choice."""
    is_covered = any(isinstance(each, ExplodingLoss) and "loss" in each.loss_series for each in rules)
    return [*rules] if is_covered else [*rules, NonFiniteLoss()]
