"""`pipelines compare`."""

import click

from pipelines.cli.backend import Backend, backend_options, json_option
from pipelines.cli.terminal import Terminal, print_json
from pipelines.runs.differences import differences


@click.command()
@click.argument("first", metavar="RUN")
@click.argument("second", metavar="RUN")
@json_option
@backend_options
def compare(first: str, second: str, as_json: bool, backend: Backend) -> None:
    """Show what changed between two runs: their data, code, image, settings and scores."""
    account, terminal = backend.reading(), Terminal()
    runs = [account.runs.find(each) for each in (first, second)]
    names, found = [run["name"] for run in runs], differences(*map(account.result_so_far, runs))
    if as_json:
        print_json({"runs": names, **found})
        return
    if found["changed"]:
        rows = [[name, *map(_shown, pair)] for name, pair in found["changed"].items()]
        terminal.table(["CHANGED", *names], rows)
    else:
        terminal.say("Nothing that the two runs recorded differs.")
    terminal.say(f"\nThe same: {', '.join(found['same']) or 'nothing'}.")


def _shown(value: object) -> str:
    return "-" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)
