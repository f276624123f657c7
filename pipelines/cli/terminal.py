"""Writes for a person: colour and a live status line in a terminal, plain lines anywhere else."""

import json
import os
import shutil
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any, TextIO, cast

import click

from pipelines.cli.failures import Refused
from pipelines.runs.progress import printable

_ERASE_LINE = "\r\x1b[K"
_STYLES: dict[str, dict[str, Any]] = {
    "attempt": {"bold": True},
    "heading": {"bold": True},
    "finding": {"fg": "yellow"},
    "repair": {"fg": "cyan"},
    "good": {"fg": "green"},
    "bad": {"fg": "red"},
    "status": {"dim": True},
}


class Terminal:
    def __init__(self, *, stderr: bool = False) -> None:
        self._stream = sys.stderr if stderr else sys.stdout
        self.is_live = self._stream.isatty() and os.environ.get("TERM") != "dumb"
        self._has_colour = self.is_live and not os.environ.get("NO_COLOR")
        self._status = ""
        self._lock = threading.RLock()

    def say(self, text: str = "", kind: str = "") -> None:
        """Control characters are shown, not sent, since the text may be a job's own."""
        with self._lock:
            self.status("")
            self._write(self._styled(printable(text), kind) + "\n")

    def status(self, text: str) -> None:
        """Show a line that the next one replaces. Only a terminal gets it."""
        with self._lock:
            if self.is_live and text != self._status:
                self._status = text
                fitted = " ".join(printable(text).splitlines())[: shutil.get_terminal_size().columns - 1]
                self._write(_ERASE_LINE + self._styled(fitted, "status"))

    @contextmanager
    def showing_status(self) -> Iterator[None]:
        """Inside the block, the status line is erased before another thread prints, as for a notification."""
        try:
            with redirect_stderr(cast(TextIO, _Interrupting(self, sys.stderr))):
                yield
        finally:
            self.status("")

    def table(self, heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
        for row in [heading, *rows]:
            line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
            self.say(line.rstrip(), "heading" if row is heading else "")

    def _styled(self, text: str, kind: str) -> str:
        return click.style(text, **_STYLES[kind]) if text and self._has_colour and kind in _STYLES else text

    def _write(self, text: str) -> None:
        encoding = self._stream.encoding or "utf-8"
        click.echo(
            text.encode(encoding, "backslashreplace").decode(encoding), self._stream, False, color=True
        )


class _Interrupting:
    def __init__(self, terminal: Terminal, stream: TextIO) -> None:
        self._terminal, self._stream = terminal, stream

    def write(self, text: str) -> int:
        self._terminal.status("")
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, default=lambda moment: moment.isoformat()))


def write_document(text: str, output: str) -> None:
    """To standard output for `-`. A document is UTF-8, whatever the locale."""
    data = text.encode(errors="replace")
    if output == "-":
        click.echo(data, nl=False)
        return
    path = Path(output)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    Terminal().say(f"Wrote {path}")


def confirm(question: str, yes: bool) -> None:
    """Go on only with --yes, or with a person's consent."""
    if not yes and not sys.stdin.isatty():
        raise Refused(f"{question} There is no terminal to ask in, so give --yes.")
    if not yes:
        click.confirm(printable(question), abort=True, err=True)


def duration(seconds: float) -> str:
    minutes, rest = divmod(max(round(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {rest:02}s" if minutes else f"{rest}s"
