"""`Find Predictions`: lists what each release predicted in the window, for the job that joins it to the labels."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import Any, TypedDict

from pipelines.functions.lib.check_inputs import CannotCheck, capture_folder, write_inputs
from pipelines.functions.lib.clients import client, ignoring, retried_by_the_machine
from pipelines.functions.lib.lineage import SCORES
from pipelines.functions.lib.live_model import FollowedDict, LiveRelease, NoLiveModel, live_release
from pipelines.functions.lib.records import read_records
from pipelines.functions.lib.s3 import (
    captured_since,
    files_below,
    objects_below,
    read_json_or_none,
    split_uri,
)

_Releases = dict[str, dict[str, str | None]]
"""The folders of each release's predictions. One of scores comes with their time."""


class Event(TypedDict):
    followed: FollowedDict
    now: str
    window: int
    wait: int
    has_ids: bool
    reads_capture: bool
    """Where the live model has an endpoint. Otherwise its scores are judged."""
    scores: str | None
    labels: str | None
    timeline: str
    folder: str
    key: str | None


def handler(event: Event, context: object) -> dict[str, Any]:
    """Gives the live model's name, and either the job's `inputs` or a `note` on why there is nothing to check."""
    end = datetime.fromisoformat(event["now"]).astimezone(UTC) - timedelta(seconds=event["wait"])
    start = end - timedelta(seconds=event["window"])
    with retried_by_the_machine():
        try:
            live = live_release(event["followed"])
        except NoLiveModel as error:
            return {"name": None, "note": str(error)}
        if is_batch := not (live.endpoint and event["reads_capture"]):
            root, releases, keys = _scores(event, start, end)
        else:
            root, releases, keys, start = _captured(live, start, end)
        if not keys:
            span = f"from {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC"
            what = "No scores were written" if is_batch else "No request was captured"
            return {
                "name": live.name,
                "note": f"{what} {span}. Later predictions still wait for their labels.",
            }
        if (uploaded := _upload_times(event["labels"])) == {}:
            return {"name": live.name, "note": f"There are no labels in {event['labels']} yet."}
        settings = {
            "live": live.name,
            "releases": releases,
            "is_batch": is_batch,
            "start": f"{start:%Y-%m-%dT%H:%M:%SZ}",
            "end": f"{end:%Y-%m-%dT%H:%M:%SZ}",
            "columns": None if is_batch else live.columns(),
            "uploaded": uploaded,
            "points": read_json_or_none(event["timeline"]) or [],
        }
        manifest, settings_uri = write_inputs(event["folder"], root, keys, settings, event["key"])
    return {"name": live.name, "note": None, "inputs": {"predictions": manifest, "settings": settings_uri}}


def _captured(
    live: LiveRelease, start: datetime, end: datetime
) -> tuple[str, _Releases, list[str], datetime]:
    """The folders tell of releases that have long left the history."""
    root, is_own, below = (folder := capture_folder(live)).rpartition(f"/{live.name}/")
    if is_own and below.count("/") == 2:
        root, folders = f"{root}/", {name: f"{name}/{below}" for name in _subfolders(f"{root}/")}
    else:  # Releases of earlier versions of this library share one folder.
        root, folders = folder, {live.name: ""}
        start = max(start, live.since)
    releases: _Releases = {}
    keys: list[str] = []
    for name, own in folders.items():
        files = (key for key, _ in captured_since(root + own, start))
        if found := [own + key for key in takewhile(lambda key: key[:13] <= f"{end:%Y/%m/%d/%H}", files)]:
            releases[name] = {own: None}
            keys += found
    return root, releases, keys, start


def _subfolders(uri: str) -> Iterator[str]:
    bucket, prefix = split_uri(uri)
    pages = (
        client("s3").get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix, Delimiter="/")
    )
    return (each["Prefix"][len(prefix) : -1] for page in pages for each in page.get("CommonPrefixes", ()))


def _scores(event: Event, start: datetime, end: datetime) -> tuple[str, _Releases, list[str]]:
    if event["has_ids"] or not event["scores"]:
        raise CannotCheck(
            f"{event['followed']['name']} has Batch serving, whose scores have no InferenceId. Give the "
            "QualityPipeline on=..., their key column."
        )
    root = f"{event['scores'].rstrip('/')}/"
    records = read_records(
        client("dynamodb"), event["followed"]["table"], SCORES, f"{start:%Y-%m-%dT%H:%M:%S}"
    )
    due = [each for each in records if datetime.fromisoformat(each["scored"]) <= end]
    own = [each for each in due if each["output"].rstrip("/").rpartition("/")[0] == root[:-1]]
    if due and not own:
        raise CannotCheck(
            f"The scores are in {due[-1]['output']}, and not in {root}. Give the QualityPipeline their "
            "ScoringPipeline as its pipeline."
        )
    releases: _Releases = {}
    keys: list[str] = []
    for each in own:
        folder = each["output"].removeprefix(root)
        # A lifecycle rule may have removed them.
        if found := [folder + name for name, _ in files_below(each["output"])]:
            releases.setdefault(each["model_name"], {})[folder] = each["scored"]
            keys += found
    return root, releases, keys


def _upload_times(labels: str | None) -> dict[str, float] | None:
    """By the name that each file has in the job. None if they are unknown."""
    if labels is None:
        return None
    prefix = split_uri(labels)[1]
    folder, parent = f"{prefix}/", prefix[: prefix.rfind("/") + 1]
    with ignoring("AccessDenied"):  # A run's own inputs may name any bucket.
        times = {
            each["Key"]: each["LastModified"].timestamp() for each in objects_below(labels) if each["Size"]
        }
        return {
            key.removeprefix(folder if key.startswith(folder) else parent): at for key, at in times.items()
        }
    return None
