"""Local code and data that a target must make available in S3."""

import gzip
import hashlib
import os
import tarfile
import warnings
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from pipelines.errors import InvalidTemplate, LikelyToFail, did_you_mean
from pipelines.specs.aws.placeholders import Placeholder, placeholders_in

PathLike = str | os.PathLike[str]

NOT_CODE = ("__pycache__", ".git", ".venv", ".pipelines", "cdk.out", "node_modules")


def existing_path(argument: str, given: PathLike) -> Path:
    """The absolute form of a path, or an error that says where it was looked for."""
    if not isinstance(given, str | os.PathLike) or given in ("", "file://"):
        raise InvalidTemplate(f"{argument} is {given!r}. Give a path.")
    text = os.fspath(given).removeprefix("file://")
    path = Path(os.path.abspath(Path(text).expanduser()))  # noqa: PTH100 - a link keeps its own name
    if path.exists():
        return path
    siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    hint = did_you_mean(path.name, siblings)
    if not hint:
        hint = " Create it, or correct the path."
        hint += "" if Path(text).is_absolute() else " A relative path starts at the current directory."
    raise InvalidTemplate(f"{argument} is {os.fspath(given)!r}, but {path} does not exist.{hint}")


def files_under(root: Path, skip: Collection[str] = ()) -> Iterator[tuple[str, Path]]:
    """Each file with its name relative to `root`, in a fixed order. Links are followed, but not in circles.

    `skip` holds shell patterns for the names of files and folders to leave out.
    """

    def walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[tuple[str, Path]]:
        real = folder.resolve()
        for entry in [] if real in above else sorted(folder.iterdir()):
            if any(fnmatchcase(entry.name, pattern) for pattern in skip):
                continue
            if entry.is_dir():
                yield from walk(entry, f"{prefix}{entry.name}/", above | {real})
            elif entry.is_file():
                yield prefix + entry.name, entry

    return iter([(root.name, root)]) if root.is_file() else walk(root, "", frozenset())


class Upload(Placeholder):
    """Stands for the S3 URI of local files."""

    def files(self) -> Iterator[tuple[str, Path]]:
        raise NotImplementedError

    def digest(self) -> str:
        """A hash of the files' names and contents, so that an unchanged upload keeps its S3 key."""
        digest = hashlib.sha256()
        for name, path in self.files():
            with path.open("rb") as file:
                digest.update(os.fsencode(name) + b"\0" + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:20]


class LocalData(Upload):
    """A file or folder that feeds a channel. It stands for a prefix that holds its files."""

    channel: str
    path: Path
    _skip: tuple[str, ...]

    def __new__(cls, channel: str, path: PathLike, ignore: Sequence[str] = ()) -> Self:
        self = super().__new__(cls, f"${{Data:{channel}}}")
        self._skip = (".pipelines", *ignore)
        self.channel, self.path = channel, existing_path(f"The data of channel {channel!r}", path)
        if next(self.files(), None) is None:
            raise InvalidTemplate(f"The data of channel {channel!r} is {self.path}, which holds no files.")
        # Only a warning: a script may go by the files' names alone.
        if not any(each.stat().st_size for _, each in self.files()):
            warnings.warn(
                f"The data of channel {channel!r} is {self.path}, and every file of it is empty. Fill it, or "
                "correct the path.",
                LikelyToFail,
                stacklevel=1,
            )
        return self

    def files(self) -> Iterator[tuple[str, Path]]:
        return files_under(self.path, self._skip)


class CodeFolder(LocalData):
    """Code that a job gets as a channel, file by file. Like `Code`, it is copied and never linked."""


class Code(Upload):
    """A script, with its folder and dependencies. It stands for their `sourcedir.tar.gz`."""

    program: str
    _source: Path
    _dependencies: list[Path]
    _skip: tuple[str, ...]

    def __new__(
        cls,
        script: PathLike,
        source_dir: PathLike | None = None,
        dependencies: Sequence[PathLike] = (),
        ignore: Sequence[str] = (),
    ) -> Self:
        self = super().__new__(cls, "${Code}")
        self._skip = (*NOT_CODE, *ignore)
        if isinstance(dependencies, str | os.PathLike):
            raise InvalidTemplate(f"dependencies is {dependencies!r}. Give a list of files and folders.")
        if source_dir is None:
            self._source = path = existing_path("The script", script)
            self.program = path.name
        else:
            self._source = existing_path("source_dir", source_dir)
            if not self._source.is_dir():
                raise InvalidTemplate(
                    f"source_dir is {self._source}, a file. Give the folder that holds the script."
                )
            beside = self._source / script
            path = existing_path(
                "The script", script if Path(script).exists() and not beside.exists() else beside
            )
            if not path.is_relative_to(self._source):
                raise InvalidTemplate(
                    f"The script {path} must lie inside source_dir, which is {self._source}."
                )
            self.program = path.relative_to(self._source).as_posix()
        if not path.is_file():
            raise InvalidTemplate(
                f"The script is {path}, a folder. Name a file, and give the folder as source_dir."
            )
        self._dependencies = [existing_path("A dependency", each) for each in dependencies]
        return self

    def with_file(self, path: Path) -> "Code":
        """The same code, with one more file at the top of its archive."""
        extended = str.__new__(Code, self)
        vars(extended).update(vars(self), _dependencies=list(dict.fromkeys([*self._dependencies, path])))
        return extended

    @property
    def is_package(self) -> bool:
        """Whether it has a `setup.py`. The toolkits then install it, and import only what that lists."""
        return (self._source / "setup.py").is_file()

    @property
    def script(self) -> Path:
        return self._source / self.program if self._source.is_dir() else self._source

    def files(self) -> Iterator[tuple[str, Path]]:
        yield from files_under(self._source, self._skip)
        for dependency in self._dependencies:
            prefix = f"{dependency.name}/" if dependency.is_dir() else ""
            yield from ((prefix + name, path) for name, path in files_under(dependency, self._skip))

    def pack(self, destination: Path) -> None:
        """Write the archive, with no times or owners, so that the same code gives the same bytes."""
        with (
            destination.open("wb") as raw,
            gzip.GzipFile(filename="", fileobj=raw, mode="wb", mtime=0) as zipped,
            tarfile.open(fileobj=zipped, mode="w") as archive,
        ):
            for name, path in self.files():
                entry, status = tarfile.TarInfo(name), path.stat()
                entry.size, entry.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
                with path.open("rb") as file:
                    archive.addfile(entry, file)


class GeneratedCode(Code):
    """Written to a temporary folder, from the user's file `origin`."""

    origin: Path


def uploads_in(tree: object) -> list[Upload]:
    """The uploads in a JSON tree, each once. They are compared by identity, since two may have one text."""
    return list({id(each): each for each in placeholders_in(tree) if isinstance(each, Upload)}.values())
