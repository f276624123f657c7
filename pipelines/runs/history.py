"""A run's result, from its execution history."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pipelines.functions.lib.run_history import (
    Event,
    assigned,
    attempts_of,
    last_values,
    newest_first,
    result_of,
)
from pipelines.runs.result import RunResult

__all__ = ["Event", "assigned", "attempts_of", "last_values", "newest_first", "result"]


def result(description: Mapping[str, Any], events: Iterable[Event]) -> RunResult:
    """For an execution that has ended. Events come newest first, and are only read as far as needed."""
    if description["status"] == "SUCCEEDED":
        return RunResult.from_dict(json.loads(description["output"]))
    return RunResult.from_dict(result_of(description, last_values(events)))
