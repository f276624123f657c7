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


class LastGood(NamedTuple):
    """The rate of the pipeline's last good model, and that model's `result`, as an attempt's evidence has it."""

    rate: float
    result: Mapping[str, float]


def last_good(history: Sequence[Attempt]) -> LastGood | None:
    """It is looked up once, and travels in the first attempt's evidence."""
    found = history[0].evidence.get("last_good") if history else None
    return LastGood(*found) if found else None
