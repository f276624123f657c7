"""Answers a run that waits for approval."""

import json
from collections.abc import Iterable

from pipelines.runs.history import Event
from pipelines.specs.release.gate import APPROVAL_STATE


def task_token(events: Iterable[Event]) -> str | None:
    """The token of the Task that waits now, if one does. Events come newest first."""
    token = None
    for event in events:
        # Steps beside the release go on writing events meanwhile.
        if (
            event["type"].startswith("Execution")
            or event.get("stateExitedEventDetails", {}).get("name") == APPROVAL_STATE
        ):
            return None
        if (scheduled := event.get("taskScheduledEventDetails")) and scheduled[
            "resource"
        ] == "getItem.waitForTaskToken":
            key = json.loads(scheduled["parameters"]).get("Key", {})
            token = token or (key["pk"]["S"] if key.get("sk") == {"S": "approval"} else None)
        if event.get("stateEnteredEventDetails", {}).get("name") == APPROVAL_STATE:
            return token
    return None
