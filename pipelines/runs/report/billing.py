"""What attempts have cost."""

from collections.abc import Iterable, Mapping
from typing import Any

from pipelines.runs.progress import duration


def billable_time(attempt: Mapping[str, Any]) -> str | None:
    if not (seconds := attempt.get("billable_seconds")):
        return None
    savings = spot_savings([attempt])
    return duration(seconds) + (
        f" of {duration(attempt['training_seconds'])}: spot saved {savings}" if savings else ""
    )


def spot_savings(attempts: Iterable[Mapping[str, Any]]) -> str | None:
    """By SageMaker's own formula, over the attempts that ran on spot instances and have been billed."""
    spot = [each for each in attempts if each.get("spot") and each.get("training_seconds")]
    billed = [each for each in spot if each.get("billable_seconds")]
    if not billed:
        return None
    share = sum(each["billable_seconds"] for each in billed) / sum(
        each["training_seconds"] for each in billed
    )
    return f"{max(1 - share, 0):.0%}"
