"""`pipelines stop`."""

import click

from pipelines.cli.backend import Place, place_options
from pipelines.cli.terminal import Terminal


@click.command()
@click.argument("run")
@click.option(
    "--reason", default="Stopped with `pipelines stop`.", help="The cause that its result will give."
)
@place_options
def stop(run: str, reason: str, place: Place) -> None:
    """Stop RUN and its training job."""
    found = place.reading().runs.find(run)
    if found["status"] != "RUNNING":
        Terminal().say(f"{found['name']} has already ended: {found['status']}.")
        return
    with place.visiting() as account:
        account.execution(found).stop(cause=reason)
    Terminal().say(f"Stopped {found['name']}.")
