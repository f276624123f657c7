"""`Find Requests`: gathers what a new model must answer, and what it may be tried with besides."""

import base64
import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, TypedDict

from pipelines.functions.lib.clients import client, retried_by_the_machine, unless_refused
from pipelines.functions.lib.live_model import FollowedDict, LiveRelease, live_or_none
from pipelines.functions.lib.replies import has_non_finite
from pipelines.functions.lib.s3 import split_uri, write, write_json
from pipelines.functions.lib.training_rows import Request, new_request, requests_from

_CAPTURED, _LARGEST_CAPTURE = 5, 8 << 20
_RECENT = timedelta(days=2)


class Event(TypedDict):
    tests: list[Request]
    followed: FollowedDict
    data: list[str]
    keys: list[str]
    """Those that the serving script reads of a request."""
    folder: str
    key: str | None
    for_transform: bool
    now: str


def handler(event: Event, context: object) -> dict[str, Any]:
    """Writes `requests.json` to the `folder`, for `Smoke Test`. Gives a `content_type` if there is any request.

    A transform job reads each request from a file, and takes only one content type.
    """
    folder, key = event["folder"], event["key"]
    with retried_by_the_machine():
        live = live_or_none(event["followed"])
        live = live if live and live.is_of(event["followed"]) else None
        captured = list(islice(_captured(live, event["now"]), _CAPTURED)) if live else []
        answered = live.answered_requests() if live else []
        sources = {"smoke_test": event["tests"], "captured": captured, "live_release": answered}
        source, required = next((each for each in sources.items() if each[1]), (None, []))
        data = sorted(dict.fromkeys(event["data"]), key=lambda uri: "train" not in uri)
        samples = requests_from(data, event["keys"])
        if not (first := next(iter([*required, *samples]), None)):
            return {"content_type": None}
        if event["for_transform"]:
            samples = [each for each in samples if each["content_type"] == first["content_type"]]
            for number, each in enumerate([*required, *samples]):
                write(f"{folder}sent/{number}", base64.b64decode(each["body"]), key)
        found: dict[str, Any] = {
            "source": source,
            "required": required,
            "samples": samples,
            "like": live.answers.get("form") if live else None,
        }
        if answered and "rows" in answered[0] and (required is answered or not event["for_transform"]):
            found |= {"earlier": answered[0], "has_traffic": bool(captured)}
        write_json(f"{folder}requests.json", found, key)
    return {"content_type": first["content_type"]}


def _captured(live: LiveRelease, now: str) -> Iterator[Request]:
    """Requests that the live model answered well, from one recent file."""
    for line in _capture_file(live, datetime.fromisoformat(now).astimezone(UTC) - _RECENT).split(b"\n")[:-1]:
        halves = json.loads(line)["captureData"] if line.strip() else {}
        asked, answer = halves.get("endpointInput"), halves.get("endpointOutput")
        if asked and answer and asked.get("observedContentType") and not has_non_finite(_bytes_of(answer)):
            accept = (answer.get("observedContentType") or "").partition(";")[0]
            yield new_request(_bytes_of(asked), asked["observedContentType"], accept or None)


def _capture_file(live: LiveRelease, since: datetime) -> bytes:
    """An earlier release may have captured to a place that today's pipeline may not read."""
    s3 = client("s3")
    with unless_refused():
        if not (folder := live.capture_folder()):
            return b""
        bucket, prefix = split_uri(folder)
        for start in (f"{prefix}{since:%Y/%m/%d/%H}", prefix):
            if files := s3.list_objects_v2(Bucket=bucket, Prefix=prefix, StartAfter=start).get("Contents"):
                body = s3.get_object(Bucket=bucket, Key=files[-1]["Key"])["Body"].read(_LARGEST_CAPTURE)
                return bytes(body + b"\n" * (len(body) < _LARGEST_CAPTURE))
    return b""


def _bytes_of(half: Mapping[str, str]) -> bytes:
    return base64.b64decode(half["data"]) if half["encoding"] == "BASE64" else half["data"].encode()
