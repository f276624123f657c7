"""`Find Traffic`: lists the live model's captured requests of the window, for the job that compares them."""

from datetime import datetime, timedelta
from typing import Any, TypedDict

from pipelines.functions.lib.check_inputs import CannotCheck, capture_folder, write_inputs
from pipelines.functions.lib.clients import retried_by_the_machine
from pipelines.functions.lib.live_model import FollowedDict, NoLiveModel, live_release
from pipelines.functions.lib.s3 import captured_since


class Event(TypedDict):
    followed: FollowedDict
    now: str
    window: int
    has_reference: bool
    settings: dict[str, Any]
    folder: str
    key: str | None


def handler(event: Event, context: object) -> dict[str, Any]:
    """Gives the live model's name, and either the job's `inputs` or a `note` on why there is nothing to check."""
    with retried_by_the_machine():
        try:
            live = live_release(event["followed"])
        except NoLiveModel as error:
            return {"name": None, "note": str(error)}
        folder, files = capture_folder(live), live.evaluation_files
        if not (files or event["has_reference"]):
            raise CannotCheck(
                f"{live.name} was released with no Evaluation, so it has no rows to compare its traffic with. "
                "Give the DriftPipeline a reference."
            )
        # Releases of earlier versions of this library share one folder.
        start = max(datetime.fromisoformat(event["now"]) - timedelta(seconds=event["window"]), live.since)
        if not (keys := [name for name, _ in captured_since(folder, start)]):
            since = f"{start:%Y-%m-%d %H:%M} UTC"
            return {"name": live.name, "note": f"No request to {live.name} has been captured since {since}."}
        of_the_release = {
            "start": f"{start:%Y-%m-%dT%H:%M:%SZ}",
            "columns": live.columns(),
            "is_evaluation": not event["has_reference"],
        }
        manifest, settings = write_inputs(
            event["folder"], folder, keys, event["settings"] | of_the_release, event["key"]
        )
    # A job cannot have an empty input, so the settings stand in for one that the release lacks.
    inputs = {"reference": files.get("features", settings), "predictions": files.get("predictions", settings)}
    return {"name": live.name, "note": None, "inputs": {"captured": manifest, "settings": settings, **inputs}}
