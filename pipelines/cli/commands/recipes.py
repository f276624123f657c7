"""`pipelines recipes`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

import click

from pipelines.cli.backend import Backend, backend_options, json_option, stage_option
from pipelines.cli.failures import Refused
from pipelines.cli.input_files import json_object, key_values
from pipelines.cli.loading import FILE, TemplateFile
from pipelines.cli.terminal import Terminal, print_json
from pipelines.runs.differences import kept_job
from pipelines.runs.progress import pairs
from pipelines.runs.recipes import Recipes
from pipelines.specs.jobs.recipe import fields_from_json

_file = click.argument("file", type=FILE)


@click.group()
def recipes() -> None:
    """Manage the recipes of the RecipePipeline in FILE. `pipelines run FILE --recipe NAME` trains one."""


@contextmanager
def _recipes_of(file: TemplateFile, backend: Backend) -> Iterator[Recipes]:
    with backend.connected(makes_folder=True):
        found = Recipes(template := file.load())
        if not backend.aws:
            template.create()
        yield found


@recipes.command()
@_file
@click.argument("name")
@click.argument("script", required=False)
@click.option(
    "--fields", "given", metavar="JSON|@FILE", help="Any of the recipe's fields. Options merge over it."
)
@click.option("--entry-point", help="The script inside SCRIPT, if that is an archive.")
@click.option("--framework", help="Such as sklearn or pytorch.")
@click.option("--version", help="The framework's.")
@click.option("--serving-version", help="That of the image that serves, if it is another.")
@click.option("--image", help="In place of a framework.")
@click.option("--instance-type", help="By default ml.m5.large.")
@click.option("-p", "--param", "params", multiple=True, metavar="KEY=VALUE", help="Set a hyperparameter.")
@click.option(
    "--channel", "channels", multiple=True, metavar="NAME=URI", help="Add a channel: in S3, or local."
)
@click.option("--metric", "metrics", multiple=True, metavar="NAME=REGEX", help="Define a metric.")
@click.option("--serve", "serving", is_flag=True, default=None, help="Release each model to an endpoint.")
@stage_option
@backend_options
def put(
    file: TemplateFile,
    name: str,
    given: str | None,
    params: list[str],
    channels: list[str],
    metrics: list[str],
    backend: Backend,
    **options: object,
) -> None:
    """Store the recipe NAME, in place of any of that name.

    SCRIPT is a .py or a .tar.gz in S3, or a local script, which is uploaded.
    """
    fields = fields_from_json({} if given is None else json_object("--fields", given))
    fields |= {key: value for key, value in options.items() if value is not None}
    for field, option, texts in (
        ("hyperparameters", "-p", params),
        ("inputs", "--channel", channels),
        ("metrics", "--metric", metrics),
    ):
        if texts:
            if not isinstance(own := fields.get(field) or {}, dict):
                raise Refused(
                    f"--fields has {own!r} as {field}, to which {option} cannot add. Give an object."
                )
            fields[field] = own | key_values(option, texts)
    with _recipes_of(file, backend) as stored:
        stored.put(name, **fields)
    Terminal().say(f"Stored {name}. Train it: {backend.command('run', str(file), '--recipe', name)}")


@recipes.command()
@_file
@click.argument("name")
@stage_option
@backend_options
def get(file: TemplateFile, name: str, backend: Backend) -> None:
    """Print the recipe NAME as JSON, which `put --fields` takes."""
    with _recipes_of(file, backend) as stored:
        print_json(stored.get(name))


@recipes.command("list")
@_file
@json_option
@stage_option
@backend_options
def list_names(file: TemplateFile, as_json: bool, backend: Backend) -> None:
    """List the recipes' names."""
    with _recipes_of(file, backend) as stored:
        names = stored.list()
    if as_json:
        print_json(names)
    else:
        Terminal().say("\n".join(names) or "No recipes yet. `pipelines recipes put` stores one.")


@recipes.command()
@_file
@click.argument("name")
@stage_option
@backend_options
def delete(file: TemplateFile, name: str, backend: Backend) -> None:
    """Delete the recipe NAME. The records of its runs stay, and so does its endpoint."""
    with _recipes_of(file, backend) as stored:
        stored.delete(name)
    Terminal().say(f"Deleted {name}.")


@recipes.command()
@_file
@click.argument("name")
@click.option(
    "-n", "--limit", type=click.IntRange(min=1), default=20, show_default=True, help="Show so many."
)
@click.option("--token", help="Go on where an earlier call stopped.")
@json_option
@stage_option
@backend_options
def runs(
    file: TemplateFile, name: str, limit: int, token: str | None, as_json: bool, backend: Backend
) -> None:
    """List the records of the runs of the recipe NAME, the newest first."""
    with _recipes_of(file, backend) as stored:
        page = stored.runs(name, limit=limit, token=token)
    if as_json:
        records = [asdict(each) | {"result": each.result and each.result.to_dict()} for each in page.records]
        print_json({"records": records, "next_token": page.next_token})
        return
    rows = [
        [
            record.run,
            record.started,
            (record.result and record.result.error) or record.status,
            pairs(kept_job(record.result).get("metrics") or {}) if record.result else "",
        ]
        for record in page.records
    ]
    if rows:
        Terminal().table(["RUN", "STARTED", "ENDING", "METRICS"], rows)
    else:
        Terminal().say(f"No runs of {name} are recorded.")
    if page.next_token:
        Terminal(stderr=True).say(f"There are older runs. --token {page.next_token} shows them.")
