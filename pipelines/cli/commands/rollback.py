"""`pipelines rollback`."""

import click

from pipelines.cli.backend import Backend, backend_options, json_option, stage_option
from pipelines.cli.failures import Refused
from pipelines.cli.loading import FILE, TemplateFile
from pipelines.cli.watching import run_to_the_end


@click.command()
@click.argument("file", type=FILE)
@click.option("--recipe", help="For a RecipePipeline: the recipe whose endpoint it is.")
@click.option("--item", help="For a Release in a ForEach: the item whose endpoint it is.")
@json_option
@stage_option
@backend_options
def rollback(
    file: TemplateFile, recipe: str | None, item: str | None, as_json: bool, backend: Backend
) -> None:
    """Put the endpoint of the pipeline in FILE back on the model before the live one.

    Each call goes one model further back. It exits as `run` does.
    """
    if not backend.aws:
        backend.check_folder()
    with backend.running() as outlasts:
        template = file.load()
        if template.follows:
            raise Refused(
                f"{template.name} releases no model: it follows {template.follows}. "
                "Give `pipelines rollback` the file of that pipeline."
            )
        run_input = template.rollback_input(item) | ({"recipe": recipe} if recipe else {})
        run_to_the_end(file, template, run_input, backend, outlasts=outlasts, as_json=as_json)
