"""`pipelines definition`."""

import click

from pipelines.cli.backend import assume_a_region, stage_option
from pipelines.cli.loading import FILE, TemplateFile
from pipelines.cli.terminal import print_json


@click.command()
@click.argument("file", type=FILE)
@stage_option
def definition(file: TemplateFile) -> None:
    """Print the state machine of the pipeline in FILE, in the Amazon States Language.

    What a deployment supplies, such as the bucket, shows as ${Name}.
    """
    assume_a_region()
    print_json(file.load().to_asl())
