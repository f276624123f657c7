"""S3 as jobs and endpoints see it: what the cloud itself stores is a file, and local data stays where it is."""

import gzip
import json
import shutil
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from pipelines.files import atomically
from pipelines.functions.lib.s3 import split_uri
from pipelines.local.engine.buckets import Buckets
from pipelines.specs.aws.uploads import LocalData, files_under

NO_OBJECTS = 'No S3 objects found under S3 URL "{}" given in input data source.'


class StorageError(Exception):
    """An object is missing, or cannot be a file."""


@dataclass(frozen=True)
class Stored:
    """One object, and the name that it has in a channel."""

    uri: str
    name: str
    opener: Callable[[], IO[bytes]]
    local_path: Path | None = None
    """Set if it is one of the user's own files."""

    @contextmanager
    def open(self, compression: str | None = None) -> Iterator[IO[bytes]]:
        with self.opener() as file:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if compression == "Gzip" else file


class Objects:
    def __init__(self, folder: Path, scratch: Path, buckets: Buckets) -> None:
        self._folder, self._scratch, self._buckets = folder, scratch, buckets
        self._local_data: dict[str, LocalData] = {}
        for name, path in files_under(folder) if folder.is_dir() else ():
            buckets.attach(*split_uri(name), path)

    def ensure_bucket(self, name: str) -> None:
        self._buckets.ensure(name)

    def link(self, uri: str, data: LocalData) -> None:
        """Let `uri` stand for local files, as a channel's data."""
        self._local_data[uri] = data

    @contextmanager
    def writing(self, uri: str) -> Iterator[Path]:
        """A path to write to. The object appears whole once the block has ended well."""
        bucket, key = split_uri(uri)
        destination = _inside(self._folder, f"{bucket}/{key}")
        with atomically(destination, self._scratch) as unfinished:
            yield unfinished
        self._buckets.attach(bucket, key, destination)

    def store_files(self, uri: str, files: dict[str, Path]) -> None:
        for name, path in files.items():
            with self.writing(f"{uri.rstrip('/')}/{name}") as destination:
                shutil.copyfile(path, destination)

    def store_archive(self, uri: str, files: dict[str, Path]) -> None:
        with (
            self.writing(uri) as path,
            tarfile.open(path, "w:gz", compresslevel=1, dereference=True) as archive,
        ):
            for name, file in files.items():
                archive.add(file, name)

    def is_linked(self, uri: str) -> bool:
        return uri.startswith(tuple(self._local_data))

    def has_any(self, uri: str) -> bool:
        return uri in self._local_data or bool(self.under(uri))

    def under(self, prefix: str) -> list[Stored]:
        """The objects whose URI starts with a prefix, named as SageMaker names them in a channel."""
        bucket, start = split_uri(prefix)
        prefix = f"s3://{bucket}/{start}"
        found = [
            Stored(f"s3://{bucket}/{key}", "", partial(self._buckets.open, bucket, key))
            for key in self._buckets.keys(bucket, start)
            if not key.endswith("/")
        ] + [
            Stored(root + name, "", partial(_open, path), path)
            for root, data in list(self._local_data.items())
            if prefix.startswith(root)
            for name, path in data.files()
            if (root + name).startswith(prefix)
        ]
        folder, parent = f"{prefix}/", prefix[: prefix.rfind("/") + 1]
        return [
            replace(each, name=each.uri.removeprefix(folder if each.uri.startswith(folder) else parent))
            for each in found
        ]

    def get(self, uri: str) -> Stored:
        bucket, key = split_uri(uri)
        name = key.rpartition("/")[2]
        if self._buckets.has(bucket, key):
            return Stored(uri, name, partial(self._buckets.open, bucket, key))
        for each in self.under(uri):
            if each.uri == uri:
                return each
        raise StorageError(f"There is no object {uri}.")

    def named_by(self, source: Mapping[str, Any]) -> list[Stored]:
        """The objects of an `S3DataSource`: those under its prefix, or those that its manifest lists."""
        uri, kind = source["S3Uri"], source["S3DataType"]
        if kind == "S3Prefix":
            return self.under(uri)
        if kind != "ManifestFile":
            raise StorageError(f"The local cloud cannot read {uri} as {kind} here.")
        try:
            with self.get(uri).open() as file:
                head, *names = json.load(file)
            return [replace(self.get(head["prefix"] + name), name=name) for name in names]
        except (ValueError, TypeError, KeyError):
            raise StorageError(
                f'{uri} is not a manifest, such as [{{"prefix": "s3://bucket/data/"}}, "a.csv", "b.csv"].'
            ) from None

    def input_of(self, source: Mapping[str, Any]) -> list[Stored]:
        """Like `named_by`, for a job that fails if there are none."""
        if not (objects := self.named_by(source)):
            raise StorageError(NO_OBJECTS.format(source["S3Uri"]))
        return objects

    def fetch_prefix(self, uri: str, destination: Path) -> None:
        lay_out(self.under(uri), destination)

    def unpack(self, uri: str, destination: Path) -> None:
        destination.mkdir(parents=True, exist_ok=True)
        try:
            with self.get(uri).open("Gzip") as source, tarfile.open(fileobj=source, mode="r:") as archive:
                for member in archive:
                    if content := _content(archive, member):
                        with (path := _new_file(destination, member.name)).open("wb") as file:
                            shutil.copyfileobj(content, file)
                        path.chmod(member.mode & 0o755 | 0o600)
        except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise StorageError(f"{uri} is not a tar.gz archive: {error}") from None


def lay_out(objects: Iterable[Stored], destination: Path) -> None:
    """Make objects the files of a folder. They are copies, as on AWS, so a script cannot change the user's own."""
    destination.mkdir(parents=True, exist_ok=True)
    for each in objects:
        path = _new_file(destination, each.name)
        if each.local_path:
            shutil.copyfile(each.local_path, path)
            path.chmod(each.local_path.stat().st_mode & 0o755 | 0o600)
        else:
            with each.open() as source, path.open("wb") as file:
                shutil.copyfileobj(source, file)


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes] | None:
    """A link becomes a copy of the member that it names, so nothing can point out of the folder."""
    try:
        return archive.extractfile(member)
    except (KeyError, RecursionError):
        return None


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _inside(folder: Path, name: str) -> Path:
    parts = PurePosixPath(name.lstrip("/")).parts
    if ".." in parts or not parts:
        raise StorageError(f"{name!r} cannot be a file in the local cloud.")
    return folder.joinpath(*parts)


def _new_file(folder: Path, name: str) -> Path:
    path = _inside(folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
