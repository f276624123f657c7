"""Answers a run that waits for approval."""

import json
from collections.abc import Iterable

from pipelines.runs.history import Event
from pipelines.specs.release.gate import APPROVAL_STATE


def task_token(events: Iterable[Event]) -> str | None:
    """The token of the Task that waits now, if one does. Events come newest first."""
    token = None
    for event in events:
        if token is None and (scheduled := event.get("taskScheduledEventDetails")):
            token = json.loads(scheduled["parameters"]).get("Key", {}).get("pk", {}).get("S")
        elif entered := event.get("stateEnteredEventDetails"):
            return token if entered["name"] == APPROVAL_STATE else None
        elif token is None and event["type"] not in ("TaskSubmitted", "TaskStarted"):
            return None
    return None
