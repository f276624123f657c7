"""Local commands that stand in for an image's own `train` and `serve` programs."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipelines.errors import TargetError

Command = str | Sequence[str | os.PathLike[str]]
"""A list of words, or one line that is split as a shell would split it."""


@dataclass(frozen=True)
class ImagePrograms:
    train: list[str]
    serve: list[str]
    folder: Path
    port: int | None


class Images:
    def __init__(self) -> None:
        self._programs: dict[str, ImagePrograms] = {}

    def add(self, image: str, train: Command, serve: Command, folder: Path, port: int | None) -> None:
        programs = ImagePrograms(_words("train", train), _words("serve", serve), folder, port)
        if not (programs.train or programs.serve):
            raise TargetError(f'Give {image} a command, as in train="python train.py" or serve="./serve".')
        self._programs[image] = programs

    def get(self, image: str | None) -> ImagePrograms | None:
        """Look up an image by its whole URI, then by `repository:tag`, then by its repository."""
        tagged = (image or "").partition("/")[2] or image or ""
        names = (image, tagged, tagged.partition("@")[0].partition(":")[0])
        return next((self._programs[name] for name in names if name in self._programs), None)


def _words(argument: str, command: Command) -> list[str]:
    try:
        if isinstance(command, os.PathLike):
            return [os.fspath(command)]
        return shlex.split(command) if isinstance(command, str) else [os.fspath(word) for word in command]
    except (TypeError, ValueError) as error:
        raise TargetError(
            f"{argument} is {command!r}: {error}. Give a command as a list of strings."
        ) from None
