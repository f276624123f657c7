"""`pipelines delete`."""

import warnings

import click

from pipelines.cli.backend import Backend, backend_options, stage_option, yes_option
from pipelines.cli.loading import FILE, TemplateFile
from pipelines.cli.terminal import Terminal, confirm
from pipelines.errors import MachineStays


@click.command()
@click.argument("file", type=FILE)
@click.option("--keep-endpoints", is_flag=True, help="Delete only the state machine.")
@yes_option
@stage_option
@backend_options
def delete(file: TemplateFile, keep_endpoints: bool, yes: bool, backend: Backend) -> None:
    """Delete the endpoints, configs and models of the pipeline in FILE, and its machine with its runs and stack.

    Artifacts stay. A machine of your own CDK app is left to `cdk destroy`, before or after this.
    """
    if not backend.aws:
        backend.check_folder()
    with backend.running():
        template, terminal = file.load(), Terminal()
        what = "state machine and runs" if keep_endpoints else "endpoints, models, state machine and runs"
        confirm(
            f"Delete the {what} of {template.name} {'on AWS' if backend.aws else f'in {backend.root}'}?", yes
        )
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as remarks:
            endpoints = template.delete(endpoints=not keep_endpoints)
    if not keep_endpoints:
        terminal.say(
            f"Deleted endpoints: {', '.join(endpoints)}." if endpoints else "There were no endpoints."
        )
    stays = [str(each.message) for each in remarks if each.category in (UserWarning, MachineStays)]
    is_kept = any(each.category is MachineStays for each in remarks)
    terminal.say("\n".join(stays if is_kept else [*stays, f"The machine {template.name} is gone."]))
