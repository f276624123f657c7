"""`pipelines resume`."""

from pathlib import Path

import click

from pipelines.cli.backend import Backend, backend_options, json_option, stage_option
from pipelines.cli.failures import Refused
from pipelines.cli.input_files import json_object
from pipelines.cli.loading import FILE, TemplateFile
from pipelines.cli.watching import run_to_the_end, verbose_option
from pipelines.runs.listing import pipeline_of

_USUAL_FILE = Path("pipeline.py")


@click.command()
@click.argument("run")
@click.argument("file", type=FILE, required=False)
@click.option("--input", "given", metavar="JSON|@FILE", help="Keys that replace those of RUN's input.")
@click.option("--create", is_flag=True, help="With --aws: create or update the state machine first.")
@verbose_option
@json_option
@stage_option
@backend_options
def resume(
    run: str,
    file: TemplateFile | None,
    given: str | None,
    create: bool,
    verbose: bool,
    as_json: bool,
    backend: Backend,
) -> None:
    """Start a run with the input of RUN, which skips each step that RUN finished and that has not changed.

    FILE has the pipeline, and is pipeline.py by default. It exits as `run` does.
    """
    if file is None and not _USUAL_FILE.is_file():
        raise Refused(f"There is no {_USUAL_FILE} here. Name the file, as in `pipelines resume {run} FILE`.")
    file = file or TemplateFile(_USUAL_FILE, None)
    earlier = backend.reading().runs.find(run)
    run_input = (json_object("--input", given) if given else {}) | {"resume": earlier["name"]}
    with backend.running() as outlasts:
        if (template := file.load_deployed_as(pipeline_of(earlier))) is None:
            raise Refused(
                f"{earlier['name']} is a run of {pipeline_of(earlier)}, which {file} does not define. Name its "
                "file after the run, and give its --stage if it has one."
            )
        if create or not backend.aws:
            template.create()
        file = TemplateFile(
            file.path, template.pipeline_name
        )  # It need not be the one that `run` would pick.
        run_to_the_end(
            file, template, run_input, backend, outlasts=outlasts, as_json=as_json, verbose=verbose
        )
