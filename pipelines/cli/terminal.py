"""Writes for a person: colour in a terminal, plain lines anywhere else."""

import json
import os
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipelines.cli.failures import Refused
from pipelines.text import printable

if TYPE_CHECKING:
    from rich.console import Console

_ANY_WIDTH = 100_000
_STYLES = {
    "attempt": "bold",
    "heading": "bold",
    "finding": "yellow",
    "repair": "cyan",
    "good": "green",
    "bad": "red",
}


class Terminal:
    def __init__(self, *, stderr: bool = False) -> None:
        self._stream = sys.stderr if stderr else sys.stdout
        self.is_live = self._stream.isatty() and os.environ.get("TERM") != "dumb"
        self._has_colour = self.is_live and not os.environ.get("NO_COLOR")

    @cached_property
    def console(self) -> "Console":
        """rich's, which reads nothing in a text as markup."""
        from rich.console import Console

        return Console(
            file=self._stream,
            force_terminal=self.is_live,
            color_system="standard" if self._has_colour else None,
            markup=False,
            emoji=False,
            highlight=False,
            soft_wrap=True,
        )

    def say(self, text: str = "", kind: str = "") -> None:
        """Control characters are shown, not sent, since the text may be a job's own."""
        encoding = self._stream.encoding or "utf-8"
        text = printable(text).encode(encoding, "backslashreplace").decode(encoding)
        if self.is_live:
            self.console.print(text, style=_STYLES.get(kind))
        else:
            click.echo(text, self._stream)

    def table(self, heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """No cell is cut or folded, so that a name can be copied."""
        from rich.table import Table

        table = Table(*map(printable, heading), box=None, padding=(0, 2, 0, 0))
        for row in rows:
            table.add_row(*map(printable, row))
        wide = self.console.options.update(width=_ANY_WIDTH)
        for number, line in enumerate(self.console.render_lines(table, wide, pad=False)):
            self.say("".join(each.text for each in line).rstrip(), "" if number else "heading")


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
