"""`pipelines clean`."""

import sys
from pathlib import Path

import click

from pipelines.cli.backend import root_option, yes_option
from pipelines.cli.failures import Refused
from pipelines.cli.terminal import Terminal, confirm
from pipelines.local import cleaning, folder, locking


@click.command()
@click.option(
    "--keep", type=click.IntRange(min=0), metavar="N", help="Keep only each pipeline's last N runs."
)
@click.option("--all", "everything", is_flag=True, help="Remove everything, endpoints included.")
@click.option("-n", "--dry-run", is_flag=True, help="Only list what would go.")
@yes_option
@root_option
def clean(keep: int | None, everything: bool, dry_run: bool, yes: bool, root: Path) -> None:
    """Free space in the local cloud's folder.

    Removes the models, checkpoints and code that nothing refers to. An endpoint's models stay, as do those of
    each pipeline's last successful run and of failed releases; --from-job cannot release the others afterwards.
    Runs and their logs stay, unless --keep or --all is given.
    """
    root, terminal = root.expanduser(), Terminal()
    if folder.region_of(root, any_format=everything) is None:
        terminal.say(f"There is no local cloud in {root}, so nothing to clean.")
        return
    with locking.held(root) as is_ours:
        if not is_ours:
            raise Refused(
                f"Another process is using {root}. Let it end, or stop `pipelines up`, and try again."
            )
        paths = cleaning.everything_in(root) if everything else cleaning.unneeded_in(root, keep)
        size = _in_words(sum(map(cleaning.size_of, paths)))
        if dry_run:
            for path in paths:
                terminal.say(str(path))
            terminal.say(f"That would free {size}.")
            return
        if everything or keep is not None:
            confirm(
                f"Delete {'everything' if everything else 'old runs and their files'} in {root} ({size})?",
                yes,
            )
        elif paths and sys.stdin.isatty():
            confirm(f"Delete the models and code in {root} that nothing refers to ({size})?", yes)
        cleaning.remove(paths)
    terminal.say(
        f"Freed {size}." + ("" if everything or keep is not None else " --keep N removes old runs too.")
    )


def _in_words(size: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if size < 1000:
            return f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"
