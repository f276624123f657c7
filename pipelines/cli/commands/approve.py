"""`pipelines approve`."""

import click

from pipelines.cli.backend import Backend, backend_options
from pipelines.cli.terminal import Terminal


@click.command()
@click.argument("run")
@click.option("--reason", help="A note for the Model Registry.")
@backend_options
def approve(run: str, reason: str | None, backend: Backend) -> None:
    """Let RUN, which waits for approval, release its model."""
    found = backend.reading().runs.find(run)
    with backend.connected() as account:
        account.execution(found).approve(reason)
    Terminal().say(
        f"Approved {found['name']}. Follow it: {backend.command('show', found['name'], '--follow')}"
    )
