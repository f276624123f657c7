"""What a run has tried, and how much it may try."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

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
