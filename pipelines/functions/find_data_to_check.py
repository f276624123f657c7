"""`Find Data to Check`: gathers what the job that reads an evaluation's rows holds them against."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, TypedDict

from pipelines.functions.lib.clients import retried_by_the_machine, unless_refused
from pipelines.functions.lib.live_model import FollowedDict, LiveRelease, live_or_none
from pipelines.functions.lib.s3 import captured_since, files_below, read_json, write_json

_RECENT = timedelta(days=14)
# The job's volume must hold them, and a run should not wait long for them.
_MOST_FILES, _TRAINING_BYTES, _CAPTURED_BYTES, _LARGEST_FILE = 10_000, 1 << 30, 32 << 20, 10 << 30


class Event(TypedDict):
    name: str
    is_first: bool
    followed: FollowedDict | None
    compare: bool
    training: str | None
    folder: str
    key: str | None
    readable: list[str]
    now: str


def handler(event: Event, context: object) -> dict[str, Any]:
    """Gives the job's inputs. A job cannot have an empty one, so the settings stand in for what is not there."""
    folder, key = event["folder"], event["key"]
    with retried_by_the_machine():
        live = live_or_none(event["followed"]) if event["followed"] and event["compare"] else None
        names, profile = (
            _evaluated_on(live, event["name"], is_first=event["is_first"]) if live else (None, [])
        )
        manifests = {
            "profile": profile,
            "captured": _captured(live, event) if live and profile else [],
            "training": _training(event["training"]) if event["training"] else [],
        }
        found = {name: len(manifest) > 1 for name, manifest in manifests.items()}
        write_json(f"{folder}settings.json", {"live_columns": names, "has": found}, key)
        for name, manifest in manifests.items():
            write_json(
                f"{folder}{name}.json",
                manifest if found[name] else [{"prefix": folder}, "settings.json"],
                key,
            )
    return {name: f"{folder}{name}.json" for name in ("settings", *manifests)}


def _evaluated_on(live: LiveRelease, name: str, *, is_first: bool) -> tuple[list[str] | None, list[Any]]:
    """The names of its columns, and the manifest of its profile. A lifecycle rule may have removed both."""
    files = live.evaluation_files
    folder = files.get("profiles", {}).get(name)
    columns = f"{folder}columns.json" if folder else files.get("columns") if is_first else None
    with unless_refused():
        names = read_json(columns) if columns else None
        if not folder:
            return names, []
        return names, _manifest(
            folder, (each for each in files_below(folder) if each[0] == "profile.parquet")
        )
    return None, []


def _captured(live: LiveRelease, event: Event) -> list[Any]:
    """The latest files. An earlier release may have captured to a place that today's jobs may not read."""
    with unless_refused():
        if (folder := live.capture_folder()) and folder.startswith(tuple(event["readable"])):
            since = datetime.fromisoformat(event["now"]).astimezone(UTC) - _RECENT
            return _manifest(folder, reversed(list(captured_since(folder, since))), _CAPTURED_BYTES)
    return []


def _training(uri: str) -> list[Any]:
    """A run may name data that its jobs may read, and this function may not list."""
    with unless_refused():
        folder, _, start = (uri if "/" in uri.removeprefix("s3://") else f"{uri}/").rpartition("/")
        files = ((start + name, size) for name, size in files_below(f"{folder}/{start}"))
        return _manifest(f"{folder}/", files, _TRAINING_BYTES)
    return []


def _manifest(folder: str, files: Iterable[tuple[str, int]], room: int = _LARGEST_FILE) -> list[Any]:
    manifest: list[Any] = [{"prefix": folder}]
    for name, size in islice(files, _MOST_FILES):
        if room > 0 and size <= _LARGEST_FILE:
            manifest.append(name)
            room -= size
    return manifest
