"""The last line of a terminal while a run goes on: what it is doing, how far that has got, and its loss."""

import time
from contextlib import AbstractContextManager, nullcontext

from pipelines.cli.terminal import Terminal
from pipelines.runs.progress import ProgressFormatter, duration
from pipelines.text import printable

_BAR_WIDTH = 24


def progress_bar(terminal: Terminal, progress: ProgressFormatter) -> AbstractContextManager[object]:
    """The bar pulses while it is unknown how much is left."""
    if not terminal.is_live:
        return nullcontext()
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    began = time.monotonic()

    def line() -> Table:
        share, row = progress.share_done, Table.grid(padding=(0, 1))
        parts = [
            progress.activity,
            share is not None and f"{share:.0%}",
            progress.loss and f"loss {progress.loss}",
            duration(time.monotonic() - began),
        ]
        text = " ".join(printable(", ".join(str(part) for part in parts if part)).splitlines())
        bar = ProgressBar(None if share is None else 1, share or 0, width=_BAR_WIDTH)
        row.add_row(bar, Text(text, "dim", no_wrap=True, overflow="ellipsis"))
        return row

    return Live(get_renderable=line, console=terminal.console, transient=True, redirect_stdout=False)
