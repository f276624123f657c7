"""What the checks of drift and of quality both need, to gather the inputs of their jobs."""

from typing import Any

from pipelines.functions.lib.live_model import LiveRelease
from pipelines.functions.lib.s3 import write_json


class CannotCheck(Exception):
    """No later check of this release could do better."""


def write_inputs(
    folder: str, prefix: str, keys: list[str], settings: dict[str, Any], key: str | None
) -> tuple[str, str]:
    """Gives the addresses of a job's manifest, and of its settings."""
    write_json(manifest := f"{folder}manifest.json", [{"prefix": prefix}, *keys], key)
    write_json(uri := f"{folder}settings.json", settings, key)
    return manifest, uri


def capture_folder(live: LiveRelease) -> str:
    if not (folder := live.capture_folder()):
        raise CannotCheck(
            f"{live.name} was released with no data capture. Give its pipeline's Serving "
            "data_capture=DataCapture(), and release a model."
        )
    return folder
