"""`pipelines report`."""

from pathlib import Path

import click

from pipelines.cli.backend import Backend, backend_options
from pipelines.cli.failures import Refused
from pipelines.cli.terminal import write_document
from pipelines.runs.report import report_html


@click.command()
@click.argument("run")
@click.option("-o", "--output", metavar="PATH", help="By default RUN.html. - is standard output.")
@click.option("--open", "opens", is_flag=True, help="Open the page in a browser.")
@backend_options
def report(run: str, output: str | None, opens: bool, backend: Backend) -> None:
    """Write one self-contained HTML page on RUN: its path, loss curves, repairs, costs and logs."""
    if output and Path(output).suffix.lower() not in ("", ".html", ".htm"):
        raise Refused(f"The report is HTML, so {output} would be misnamed. Give a name that ends in .html.")
    account = backend.reading()
    found = account.runs.find(run)
    output = output or f"{found['name']}.html"
    write_document(report_html(account.client, found["executionArn"]), output)
    if opens and output != "-":
        click.launch(Path(output).resolve().as_uri())
