"""`pipelines up`."""

import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from pipelines.cli.backend import json_option, root_option, stage_option
from pipelines.cli.failures import Refused
from pipelines.cli.loading import FILE, TemplateFile
from pipelines.cli.terminal import Terminal, print_json
from pipelines.local.cloud import LastingCloud
from pipelines.local.locking import host_of


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=FILE)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default any free one.")
@click.option("--region", help="For a new folder. By default the one that boto3 would use.")
@click.option(
    "--settings", "only_settings", is_flag=True, help="Only print the settings of the cloud that is up."
)
@json_option
@stage_option
@root_option
def up(
    files: Sequence[TemplateFile],
    port: int,
    region: str | None,
    only_settings: bool,
    as_json: bool,
    root: Path,
) -> None:
    """Keep the local cloud up until Ctrl-C, and print the settings that lead boto3 and the AWS CLI to it.

    The pipelines in each FILE are created first, and their triggers fire while the cloud is up.
    Other `pipelines` commands find the cloud by themselves.
    """
    cloud, notes = LastingCloud(root, region=region, port=port), Terminal(stderr=True)
    if only_settings and not ((host := host_of(cloud.root)) and host.lasting):
        raise Refused(f"The local cloud in {root} is not up. Start it with `pipelines up`.")
    with cloud:
        for template in (each for file in files for each in file.load_all()):
            notes.say(f"Created {template.create()}")
        if as_json:
            print_json(cloud.settings())
        else:
            click.echo(
                "\n".join(f"export {name}={shlex.quote(value)}" for name, value in cloud.settings().items())
            )
        if cloud.host:
            if not only_settings:
                notes.say(f"The local cloud is already up, in process {cloud.host.pid}.")
            return
        notes.say(
            f"The local cloud is up at {cloud.url}. Paste the settings into another shell. Ctrl-C stops it."
        )
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(3600)
