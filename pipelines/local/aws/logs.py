"""CloudWatch Logs, for the groups that SageMaker writes. They are files, so a long log costs no memory."""

import math
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from werkzeug import wrappers

from pipelines.local.api import (
    ApiError,
    Request,
    RoutedCall,
    body_of,
    json_reply,
    page,
    target_of,
    unsupported,
    validate,
)
from pipelines.local.aws.log_files import PAGE_EVENTS, Event, LogStream, file_name
from pipelines.local.clock import Clock
from pipelines.local.faults.calls import EmptyLogPages
from pipelines.local.faults.fault import Faults

_OURS = "/aws/sagemaker"


class Logs:
    def __init__(self, folder: Path, clock: Clock, faults: Faults) -> None:
        self._folder, self._clock, self._faults = folder, clock, faults

    def stream(self, group: str, name: str) -> LogStream:
        return LogStream(self._folder / file_name(group) / f"{file_name(name)}.log", self._clock)

    def route(self, request: wrappers.Request) -> RoutedCall | None:
        service, operation = target_of(request)
        sent = body_of(request) if service.startswith("Logs_") else {}
        if str(sent.get("logGroupName") or sent.get("logGroupNamePrefix")).startswith(_OURS):
            return operation, lambda: json_reply(self.call(operation, sent))
        return None

    def call(self, operation: str, request: Request) -> dict[str, Any]:
        operations = {
            "DescribeLogGroups": self._describe_groups,
            "DescribeLogStreams": self._describe_streams,
            "FilterLogEvents": self._filter_events,
            "GetLogEvents": self._get_events,
        }
        if operation not in operations:
            raise unsupported(f"{operation} on SageMaker's log groups")
        validate("logs", operation, request, "InvalidParameterException")
        return operations[operation](request)

    def _describe_groups(self, request: Request) -> dict[str, Any]:
        names = sorted(unquote(path.name) for path in self._folder.glob("*"))
        groups = [{"logGroupName": name} for name in names if name.startswith(request["logGroupNamePrefix"])]
        return page(groups, "logGroups", "nextToken", request, request.get("limit", 50))

    def _describe_streams(self, request: Request) -> dict[str, Any]:
        by_time = request.get("orderBy") == "LastEventTime"
        if by_time and "logStreamNamePrefix" in request:
            raise ApiError(
                "InvalidParameterException", "Cannot order by LastEventTime with a logStreamNamePrefix."
            )
        streams = [
            {
                "logStreamName": stream.name,
                "creationTime": first[0]["timestamp"],
                "firstEventTimestamp": first[0]["timestamp"],
                "lastEventTimestamp": (stream.backward(None, 1)[0] or first)[0]["timestamp"],
            }
            for stream in self._streams(request)
            if (first := stream.forward(0, 1)[0])
        ]
        order = "lastEventTimestamp" if by_time else "logStreamName"
        streams.sort(key=lambda stream: stream[order], reverse=request.get("descending", False))
        return page(streams, "logStreams", "nextToken", request, request.get("limit", 50))

    def _get_events(self, request: Request) -> dict[str, Any]:
        stream = self.stream(request["logGroupName"], request["logStreamName"])
        if not stream.path.exists():
            raise ApiError("ResourceNotFoundException", "The specified log stream does not exist.")
        limit = request.get("limit", PAGE_EVENTS)
        direction, offset = _token(request) or (("f", 0) if request.get("startFromHead") else ("b", None))
        if direction == "f" and self._faults.take(EmptyLogPages):
            # Zeros in front make a new token for the same place.
            token = f"f/0{request.get('nextToken', 'f/0').removeprefix('f/')}"
            return {"events": [], "nextForwardToken": token, "nextBackwardToken": f"b/{offset}"}
        if direction == "f":
            start = offset or 0
            events, end = stream.forward(start, limit)
        else:
            events, start, end = stream.backward(offset, limit)
        return {
            "events": _in_range(events, request),
            "nextForwardToken": f"f/{end}",
            "nextBackwardToken": f"b/{start}",
        }

    def _filter_events(self, request: Request) -> dict[str, Any]:
        if request.get("filterPattern"):
            raise unsupported("filterPattern")
        streams = [s for s in self._streams(request) if s.name in request.get("logStreamNames", [s.name])]
        index, offset = _token(request) or ("0", 0)
        for number, stream in enumerate(streams):
            if index.isdecimal() and number >= int(index):
                events, end = stream.forward(
                    offset if number == int(index) else 0, request.get("limit", PAGE_EVENTS)
                )
                if events:
                    named = [event | {"logStreamName": stream.name} for event in _in_range(events, request)]
                    return {"events": named, "nextToken": f"{number}/{end}"}
        return {"events": []}

    def _streams(self, request: Request) -> list[LogStream]:
        group = self._folder / file_name(request["logGroupName"])
        if not group.is_dir():
            raise ApiError("ResourceNotFoundException", "The specified log group does not exist.")
        pattern = f"{file_name(request.get('logStreamNamePrefix', ''))}*.log"
        return [LogStream(path, self._clock) for path in sorted(group.glob(pattern))]


def _token(request: Request) -> tuple[str, int] | None:
    if "nextToken" not in request:
        return None
    kind, _, offset = request["nextToken"].partition("/")
    if not offset.isdecimal():
        raise ApiError("InvalidParameterException", "The specified nextToken is invalid.")
    return kind, int(offset)


def _in_range(events: list[Event], request: Request) -> list[Event]:
    start, end = request.get("startTime", 0), request.get("endTime", math.inf)
    return [event for event in events if start <= event["timestamp"] < end]
