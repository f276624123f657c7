"""`pipelines compare`."""

import click

from pipelines.cli.backend import Backend, backend_options, json_option
from pipelines.cli.terminal import Terminal, print_json
from pipelines.runs.differences import differences


@click.command()
@click.argument("first", metavar="RUN")
@click.argument("others", metavar="RUN...", nargs=-1, required=True)
@json_option
@backend_options
def compare(first: str, others: tuple[str, ...], as_json: bool, backend: Backend) -> None:
    """Show what changed between runs: their data, code, image, settings, losses and scores."""
    account, terminal = backend.reading(), Terminal()
    runs = [account.runs.find(each) for each in (first, *others)]
    names = [run["name"] for run in runs]
    found = differences([account.result_so_far(run) for run in runs], account.client("logs"))
    if as_json:
        print_json({"runs": names, **found})
        return
    if found["changed"]:
        rows = [[name, *map(_shown, values)] for name, values in found["changed"].items()]
        terminal.table(["CHANGED", *names], rows)
    else:
        terminal.say("Nothing that the runs recorded differs.")
    terminal.say(f"\nThe same: {', '.join(found['same']) or 'nothing'}.")


def _shown(value: object) -> str:
    return "-" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)
