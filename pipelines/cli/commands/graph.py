"""`pipelines graph`."""

import sys
from pathlib import Path

import click

from pipelines.cli.backend import assume_a_region, stage_option
from pipelines.cli.loading import FILE, TemplateFile
from pipelines.cli.terminal import Terminal, write_document
from pipelines.pictures import Picture


@click.command()
@click.argument("file", type=FILE)
@click.option(
    "--format", "kind", type=click.Choice(["svg", "mermaid"]), help="By default svg, or as PATH ends."
)
@click.option(
    "-o", "--output", metavar="PATH", help="A .svg, .html, .mmd or .md file, or - for standard output."
)
@click.option("--landscape", is_flag=True, help="Draw from left to right.")
@click.option("--states", is_flag=True, help="Draw every state instead of the steps.")
@stage_option
def graph(file: TemplateFile, kind: str | None, output: str | None, landscape: bool, states: bool) -> None:
    """Draw the steps of the pipeline in FILE.

    The picture goes to standard output. If that is a terminal, an SVG goes to <pipeline>.svg instead.
    """
    assume_a_region()
    template = file.load()
    picture = Picture(template.to_asl(), portrait=not landscape, states=states)
    if output is None:
        output = f"{template.name}.svg" if sys.stdout.isatty() and kind != "mermaid" else "-"
    suits = {"svg": (".svg", ".html", ".htm"), "mermaid": (".mmd", ".mermaid", ".md")}
    if output != "-" and (kind is None or Path(output).suffix.lower() in suits[kind]):
        Terminal().say(f"Wrote {picture.save(output)}")
    else:
        write_document(picture.mermaid if kind == "mermaid" else picture.svg, output)
