"""`Find Run to Resume`: gives the earlier run's input, and the steps that it finished."""

from typing import Any, TypedDict

from pipelines.functions.lib.clients import client, retried_by_the_machine
from pipelines.functions.lib.live_model import FollowedDict, live_or_none
from pipelines.functions.lib.resuming import resumed
from pipelines.functions.lib.run_history import RELEASE


class Event(TypedDict):
    given: dict[str, Any]
    execution: str
    """The ARN of the run that asks."""
    followed: FollowedDict | None


def handler(event: Event, context: object) -> dict[str, Any]:
    runs = event["execution"].rpartition(":")[0] + ":"
    with retried_by_the_machine():
        run_input, earlier = resumed(client("stepfunctions"), runs, event["given"])
        unreleased = [each for each in earlier["steps"] if each.get("kind") != RELEASE]
        # A model that has been replaced or rolled back since must face the judge again.
        if event["followed"] and unreleased != earlier["steps"]:
            live = live_or_none(event["followed"])
            if not live or live.name != earlier["result"]["model_name"]:
                earlier["steps"] = unreleased
    return {"input": run_input, "earlier": earlier}
