"""`pipelines approve`."""

import click

from pipelines.cli.backend import Place, place_options
from pipelines.cli.terminal import Terminal


@click.command()
@click.argument("run")
@click.option("--reason", help="A note for the Model Registry.")
@place_options
def approve(run: str, reason: str | None, place: Place) -> None:
    """Let RUN, which waits for approval, release its model."""
    found = place.reading().runs.find(run)
    with place.visiting() as account:
        account.execution(found).approve(reason)
    Terminal().say(f"Approved {found['name']}. Follow it: {place.command('show', found['name'], '--follow')}")
