"""`pipelines reject`."""

import click

from pipelines.cli.backend import Backend, backend_options
from pipelines.cli.terminal import Terminal


@click.command()
@click.argument("run")
@click.option("--reason", help="The cause that its result and the Model Registry will give.")
@backend_options
def reject(run: str, reason: str | None, backend: Backend) -> None:
    """End RUN, which waits for approval, with no release."""
    found = backend.reading().runs.find(run)
    with backend.connected() as account:
        account.execution(found).reject(reason)
    Terminal().say(f"Rejected {found['name']}.")
