"""`pipelines reject`."""

import click

from pipelines.cli.backend import Place, place_options
from pipelines.cli.terminal import Terminal


@click.command()
@click.argument("run")
@click.option("--reason", help="The cause that its result and the Model Registry will give.")
@place_options
def reject(run: str, reason: str | None, place: Place) -> None:
    """End RUN, which waits for approval, with no release."""
    found = place.reading().runs.find(run)
    with place.visiting() as account:
        account.execution(found).reject(reason)
    Terminal().say(f"Rejected {found['name']}.")
