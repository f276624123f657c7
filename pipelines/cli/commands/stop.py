"""`pipelines stop`."""

import click

from pipelines.cli.backend import Backend, backend_options
from pipelines.cli.terminal import Terminal


@click.command()
@click.argument("run")
@click.option(
    "--reason", default="Stopped with `pipelines stop`.", help="The cause that its result will give."
)
@backend_options
def stop(run: str, reason: str, backend: Backend) -> None:
    """Stop RUN and its training job."""
    found = backend.reading().runs.find(run)
    if found["status"] != "RUNNING":
        Terminal().say(f"{found['name']} has already ended: {found['status']}.")
        return
    with backend.connected() as account:
        account.execution(found).stop(cause=reason)
    Terminal().say(f"Stopped {found['name']}.")
