"""What a run has tried, and how much it may try."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pipelines.rules.settings import Settings


@dataclass(frozen=True)
class Attempt:
    """A job that has ended. `outcome` is "Completed" or the name of the rule that fired."""

    settings: Settings
    outcome: str
    evidence: Mapping[str, Any] = field(default_factory=dict)
    billable_seconds: float = 0


@dataclass(frozen=True)
class Budget:
    max_attempts: int
    max_billable_seconds: float | None = None

    def reached_by(self, history: Sequence[Attempt]) -> str | None:
        """A sentence on the limit that allows no further attempt, if one does."""
        if len(history) >= self.max_attempts:
            return f"max_attempts is {self.max_attempts}."
        return self.spent_by(sum(attempt.billable_seconds for attempt in history))

    def spent_by(self, seconds: float) -> str | None:
        if self.max_billable_seconds is None or seconds < self.max_billable_seconds:
            return None
        return f"max_billable_seconds is {self.max_billable_seconds:.0f}, and {seconds:.0f} are spent."


class LastGood(NamedTuple):
    """The rate of the pipeline's last good model, and that model's `result`, as an attempt's evidence has it."""

    rate: float
    result: Mapping[str, float]


def last_good(history: Sequence[Attempt]) -> LastGood | None:
    """It is looked up once, and travels in the first attempt's evidence."""
    found = history[0].evidence.get("last_good") if history else None
    return LastGood(*found) if found else None
