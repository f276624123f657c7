"""A template's `inputs`, as the channels of a training request."""

import copy
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.placeholders import is_deferred, join
from pipelines.specs.aws.uploads import LocalData
from pipelines.specs.jobs.references import Reference, Text, holds_reference, restored
from pipelines.specs.jobs.sagemaker_sdk import import_sagemaker, is_instance
from pipelines.specs.node import Node
from pipelines.specs.parameter import Parameter

DEFAULT_CHANNEL = "training"


def channels_from(inputs: object) -> list[dict[str, Any]]:
    """A channel for each entry of a dict or a list. As in the SDK, unnamed data is `training`."""
    if inputs is None:
        return []
    if isinstance(inputs, Mapping) and "DataSource" not in inputs:
        named = list(inputs.items())
    elif isinstance(inputs, list | tuple):
        named = [(_channel_name(each), each) for each in inputs]
    else:
        named = [(_channel_name(inputs) or DEFAULT_CHANNEL, inputs)]
    channels: dict[str, dict[str, Any]] = {}
    for name, source in named:
        if not isinstance(name, str):
            raise InvalidTemplate(
                f"inputs holds {source!r} with no name for its channel. Give a dict, as in {{'train': ...}}."
            )
        if name in channels:
            raise InvalidTemplate(f"inputs has the channel {name!r} twice. Give each channel once.")
        channels[name] = _channel(name, source) | {"ChannelName": name}
    return list(channels.values())


def add_channels(
    request: dict[str, Any], channels: Sequence[dict[str, Any]], managed: Sequence[dict[str, Any]] = ()
) -> None:
    """Add `channels`, replacing any of the same name. Then add `managed`, which hold code or a model."""
    merged = {each["ChannelName"]: each for each in [*request.pop("InputDataConfig", []), *channels]}
    for name in (each["ChannelName"] for each in managed):
        if name in merged:
            raise InvalidTemplate(
                f"inputs has a channel {name!r}, and the job uses that name for its code or model. Rename it."
            )
    if merged or managed:
        request["InputDataConfig"] = [*merged.values(), *managed]


def data_uri(channel: str, source: str | os.PathLike[str]) -> str:
    """An S3 URI as it is; a local path as the placeholder for its upload."""
    source = source.result if isinstance(source, Node) else source
    if not isinstance(source, str | os.PathLike):
        raise InvalidTemplate(f"The data of channel {channel!r} is {source!r}. Give s3://... or a path.")
    if holds_reference(str(source)):
        return _known_during_a_run(channel, restored(source if isinstance(source, str) else str(source)))
    if isinstance(source, str) and is_deferred(source):
        return source
    if isinstance(source, str) and re.match(r"(?!file://)[a-zA-Z0-9]+://", source):
        if not re.match(r"s3://[^/\s]+", source):
            raise InvalidTemplate(f"The data of channel {channel!r} is {source!r}. Give s3://... or a path.")
        return source
    return LocalData(channel, source)


def known_prefixes(uri: str) -> list[str]:
    """What a role must reach to read it. A step's output lies in the pipeline's own bucket, and needs none."""
    parts = uri.parts if isinstance(uri := restored(uri), Text) else [uri]
    if isinstance(first := parts[0], Parameter):
        return [each for each in first.choices or [first.default] if str(each).startswith("s3://")]
    return [first] * (not isinstance(first, Reference) and (len(parts) == 1 or first.startswith("s3://")))


def _known_during_a_run(channel: str, uri: str) -> str:
    first = uri.parts[0] if isinstance(uri, Text) else uri
    start = first.default if isinstance(first, Parameter) else first
    if not (isinstance(start, Reference) or re.match(r"s3://[^/\s]+/", str(start))):
        raise InvalidTemplate(
            f"The data of channel {channel!r} is {uri!r}. An address that a run completes must start with "
            "s3://, a bucket and a slash, or with a step's output."
        )
    return uri


def s3_source(channel: Mapping[str, Any]) -> dict[str, Any]:
    """Where a channel's S3 data is. Empty for a file system."""
    source: dict[str, Any] = channel["DataSource"].get("S3DataSource", {})
    return source


def _channel_name(source: object) -> Any:
    if isinstance(source, Mapping):
        return source.get("ChannelName")
    if isinstance(source, str | os.PathLike):
        return None
    return getattr(source, "channel_name", None) or getattr(source, "channel", None)


def _channel(name: str, source: Any) -> dict[str, Any]:
    channel = copy.deepcopy(_as_in_request(source))
    if not isinstance(channel, dict) or not isinstance(channel.get("DataSource"), dict):
        raise InvalidTemplate(
            f"The data of channel {name!r} is {source!r}. Give an S3 URI, a local path, or one of the SDK's "
            "TrainingInput, FileSystemInput, RecordSet and InputData."
        )
    if file := channel["DataSource"].get("FileDataSource"):  # The SDK's file_input
        channel |= _as_in_request(file["FileUri"])
    if location := s3_source(channel):
        uri = location["S3Uri"] = data_uri(name, location.get("S3Uri", ""))
        if isinstance(uri, LocalData) and location.get("S3DataType", "").endswith("ManifestFile"):
            if not uri.path.is_file():
                raise InvalidTemplate(
                    f"The manifest of channel {name!r} is {uri.path}, a folder. Name a file, or give "
                    's3_data_type="S3Prefix".'
                )
            location["S3Uri"] = join(uri, uri.path.name)
    return channel


def _as_in_request(source: Any) -> Any:
    source = source.result if isinstance(source, Node) else source
    if isinstance(source, str | os.PathLike):
        location = {"S3DataType": "S3Prefix", "S3Uri": source, "S3DataDistributionType": "FullyReplicated"}
        return {"DataSource": {"S3DataSource": location}}
    if isinstance(source, Mapping):
        is_short = isinstance(source.get("DataSource"), str | os.PathLike)
        return dict(source) | (_as_in_request(source["DataSource"]) if is_short else {})
    if hasattr(source, "data_channel"):  # RecordSet and FileSystemRecordSet
        return source.data_channel()[source.channel].config
    if is_instance(source, "InputData"):
        inner = _as_in_request(source.data_source)
        mode = {"InputMode": "File"} if isinstance(source.data_source, str) else {}
        return inner and inner | mode | ({"ContentType": source.content_type} if source.content_type else {})
    for shape in ("Channel", "S3DataSource", "FileSystemDataSource"):
        if is_instance(source, shape):
            fields = import_sagemaker("sagemaker_core.main.utils", "sagemaker.core.utils.utils").serialize(
                source
            )
            return fields if shape == "Channel" else {"DataSource": {shape: fields}}
    return getattr(source, "config", None)  # TrainingInput and FileSystemInput
