"""Tells from S3's listing of a checkpoint folder which of its files a job could go on from.

A name such as `checkpoint-400/` or `epoch=3.ckpt` is one version in a series. Any other file, such as `last.ckpt`,
is overwritten in place.
"""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pipelines.functions.lib.s3 import objects_below, split_uri

_VERSION = re.compile(
    r"(.*?(?:checkpoint|ckpt|chkpt|snapshot|epoch|step|iter|iteration|round)s?[-_=.]?)(\d+)", re.I
)
_NO_CHECKPOINT = re.compile(r"tfevents|\.log$|metrics\.csv$|\.sagemaker-\w+$|/$")


class File(NamedTuple):
    uri: str
    size: int
    at: float
    """It was written before this time, in milliseconds."""
    etag: str


Files = dict[str, File]
"""By their names in the folder."""


def listing(uri: str) -> Files:
    bucket, prefix = split_uri(uri)
    return {
        # S3 cuts a time off at the second.
        each["Key"].removeprefix(prefix): File(
            f"s3://{bucket}/{each['Key']}",
            each["Size"],
            1000 * (each["LastModified"].timestamp() + 1),
            each["ETag"],
        )
        for each in objects_below(uri)
    }


def usable(files: Files, until: float = math.inf, secured: Files | None = None) -> Files:
    """What was complete by then. `secured` is a sound copy from earlier, which fills in for what is gone."""
    secured = secured or {}
    files = {
        name: file
        for name, file in files.items()
        if not _NO_CHECKPOINT.search(name) and f"{name}.sagemaker-uploading" not in files
    }
    plain, safe = _plain(files), _plain(secured)
    found = {name: file for name, file in plain.items() if file.at <= until}
    if safe and (found != plain or not plain):  # They belong together, as weights and their optimizer do.
        found = safe
    earlier, live = _series(secured), _series(files)
    for series, versions in live.items():
        numbers = sorted(versions)
        for index, number in enumerate(numbers):
            others = [*(versions[each] for each in numbers[:index][-1:]), *earlier.get(series, {}).values()]
            others = others[:1] or [versions[each] for each in numbers[1:2]]
            if written(versions[number]) <= until and _is_complete(versions[number], _joined(others)):
                found |= versions[number]
    has_none = not _series(found)
    for series, versions in earlier.items():
        if series in live or has_none:
            found = _joined(versions.values()) | found
    return found


def newest(files: Files) -> Files:
    """With only the last version of each series."""
    return _plain(files) | _joined(versions[max(versions)] for versions in _series(files).values())


def written(files: Files) -> float:
    return max((each.at for each in files.values()), default=0)


def name_of(files: Files) -> str:
    """What a person would call the newest checkpoint among them."""
    latest = newest(files)
    name = max(latest, key=lambda each: (bool(_VERSION.match(each)), latest[each].at, latest[each].size))
    version = _VERSION.match(name)
    return name[: version.end()] + name[version.end() :].partition("/")[0] if version else name


def _plain(files: Files) -> Files:
    return {name: file for name, file in files.items() if not _VERSION.match(name)}


def _series(files: Files) -> dict[str, dict[int, Files]]:
    series: dict[str, dict[int, Files]] = {}
    for name, file in files.items():
        if version := _VERSION.match(name):
            series.setdefault(version[1], {}).setdefault(int(version[2]), {})[name] = file
    return series


def _joined(parts: Iterable[Files]) -> Files:
    return {name: file for part in parts for name, file in part.items()}


def _is_complete(version: Files, neighbour: Files) -> bool:
    """Files are uploaded and deleted one by one. A whole version has the same ones as its neighbour."""
    own = _sizes(version)
    if any(name.endswith("/training_args.bin") for name in own) and not any(
        name.endswith("/trainer_state.json") for name in own
    ):
        return False
    return all(own.get(name, -1) >= size // 2 for name, size in _sizes(neighbour).items())


def _sizes(version: Mapping[str, File]) -> dict[str, int]:
    return {re.sub(r"\d+", "0", name): file.size for name, file in version.items()}
