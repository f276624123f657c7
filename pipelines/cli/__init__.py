"""The `pipelines` command. To add to it, write `commands/<name>.py` and give it a line in `COMMANDS`."""

import atexit
import gc
import importlib
from typing import Any

import click

from pipelines.cli.failures import explained

COMMANDS = {
    "init": "Make a project that runs and deploys as it stands.",
    "run": "Run a pipeline, and follow it to the end.",
    "deploy": "Put a pipeline on AWS, with all that it needs.",
    "invoke": "Ask an endpoint for a prediction.",
    "runs": "List past and present runs.",
    "show": "Show a run's attempts and result, or follow it.",
    "status": "Show what is live, and where it came from.",
    "compare": "Show what changed between runs.",
    "logs": "Print what a run's jobs have printed.",
    "report": "Write one HTML page on a run.",
    "stop": "Stop a run and its job.",
    "approve": "Let a run that waits for approval release its model.",
    "reject": "End a run that waits for approval.",
    "resume": "Go on from the steps that a run finished.",
    "rollback": "Put an endpoint back on its previous model.",
    "recipes": "Manage the recipes of a RecipePipeline.",
    "delete": "Delete a pipeline's endpoints and its state machine.",
    "check": "Replay the default rules on a saved log.",
    "definition": "Print a pipeline's state machine as JSON.",
    "graph": "Draw a pipeline's state machine.",
    "up": "Keep the local cloud up for other processes.",
    "clean": "Free space in the local cloud's folder.",
}


class _LazyGroup(click.Group):
    """Imports only the command that is called, so that help and quick commands start at once."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the program. Its imports leave many lasting objects, which the collector need not scan."""
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            from pipelines.errors import did_you_mean

            if ctx.resilient_parsing:  # The shell is completing a word.
                return None
            ctx.fail(f"There is no command {cmd_name!r}.{did_you_mean(cmd_name, COMMANDS)}")
        module = importlib.import_module(f"pipelines.cli.commands.{cmd_name}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        with explained():
            return super().invoke(ctx)


@click.group("pipelines", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="stepfunctions-pipelines")
def main() -> None:
    """Train, repair and deploy SageMaker models. All but `deploy` is local unless --aws is given.

    FILE is a Python file that defines a pipeline, and FILE:NAME picks one of several.
    RUN is a run's name, the start of it, its ARN, or "last".
    """
