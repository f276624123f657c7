"""`pipelines deploy`."""

from pathlib import Path

import click

from pipelines.cli.backend import Backend, stage_option
from pipelines.cli.loading import FILE, TemplateFile
from pipelines.cli.terminal import Terminal


@click.command()
@click.argument("file", type=FILE)
@click.option("--profile", help="The profile whose credentials to use.")
@click.option("--region", help="By default the one that boto3 would use.")
@click.option("--aws", is_flag=True, expose_value=False, help="Implied.")
@stage_option
def deploy(file: TemplateFile, profile: str | None, region: str | None) -> None:
    """Create or update the pipelines in FILE in your AWS account, with all that they need. It starts no run.

    FILE:NAME deploys only one. `pipelines delete FILE:NAME --aws` removes one again.
    """
    backend, terminal = Backend(True, Path(), region, profile), Terminal()
    with backend.running():
        for template in sorted(file.load_all(), key=lambda each: bool(each.follows)):
            terminal.say(f"Deployed {template.create()}")
            run = backend.command("run", f"{file.path}:{template.pipeline_name}")
            terminal.say(f"Start it with: {run}")
