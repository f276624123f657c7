"""`pipelines run`."""

from collections.abc import Sequence
from typing import Any

import click

from pipelines.cli.backend import Backend, backend_options, json_option, stage_option
from pipelines.cli.input_files import TypedFloat, json_object, key_values
from pipelines.cli.loading import FILE, TemplateFile
from pipelines.cli.watching import run_to_the_end, verbose_option
from pipelines.specs.jobs.channels import data_uri
from pipelines.targets.target import Target
from pipelines.templates.base import WorkflowTemplate


@click.command()
@click.argument("file", type=FILE)
@click.option(
    "-p",
    "--param",
    "params",
    multiple=True,
    metavar="KEY=VALUE",
    help="Set a Parameter, or else a hyperparameter.",
)
@click.option("--input", "given", metavar="JSON|@FILE", help="The run's input. Other options merge over it.")
@click.option("--name", "job_name", help="Name the run.")
@click.option("--recipe", help="For a RecipePipeline: the recipe to train.")
@click.option(
    "--from-job", metavar="JOB", help="Release this finished job of the pipeline, with no training."
)
@click.option("--from-model", metavar="ARN", help="Release this approved version from the Model Registry.")
@click.option(
    "--no-compare",
    "compare",
    flag_value=False,
    default=None,
    help="Release the model even if the live one is better.",
)
@click.option("--create", is_flag=True, help="With --aws: create or update the state machine first.")
@verbose_option
@json_option
@stage_option
@backend_options
def run(
    file: TemplateFile,
    params: Sequence[str],
    given: str | None,
    create: bool,
    verbose: bool,
    as_json: bool,
    backend: Backend,
    **keys: str | bool | None,
) -> None:
    """Run the pipeline in FILE, and follow it to the end.

    Exits with 0 if the run succeeds, 1 if it fails, and 2 if its input is refused.
    """
    run_input = _run_input(given, params) | {key: value for key, value in keys.items() if value is not None}
    with backend.running() as outlasts:
        template = file.load()
        run_input = _with_parameters(run_input, key_values("-p", params), template)
        if create or not backend.aws:
            template.create()
        if "inputs" in run_input:
            run_input["inputs"] = _uploaded(template.target(), run_input["inputs"], template.default_input)
        run_to_the_end(
            file, template, run_input, backend, outlasts=outlasts, as_json=as_json, verbose=verbose
        )


def _run_input(given: str | None, params: Sequence[str]) -> dict[str, Any]:
    run_input = {} if given is None else json_object("--input", given)
    own = run_input.get("hyperparameters", {})
    if not isinstance(own, dict):
        return run_input  # The machine says what is wrong with it.
    # As text, because the machine would turn the number 1.0 into 1.
    merged = {name: value.text if isinstance(value, TypedFloat) else value for name, value in own.items()}
    merged |= key_values("-p", params)
    return run_input | ({"hyperparameters": merged} if merged else {})


def _with_parameters(
    run_input: dict[str, Any], typed: dict[str, str], template: WorkflowTemplate
) -> dict[str, Any]:
    """Moves what `-p` says of the pipeline's parameters out of the hyperparameters."""
    if not typed or not (plan := template.plan()).parameters:
        return run_input
    known, given = plan.parameters, run_input.get("parameters", {})
    # Where there are no hyperparameters, the machine says which parameters it has.
    own = {
        name: text
        for name, text in typed.items()
        if name in known or "hyperparameters" not in plan.input_keys
    }
    if not (own and isinstance(given, dict) and isinstance(run_input["hyperparameters"], dict)):
        return run_input
    others = {name: value for name, value in run_input.pop("hyperparameters").items() if name not in own}
    parsed = {name: known[name].parsed(text) if name in known else text for name, text in own.items()}
    return run_input | {"parameters": given | parsed} | ({"hyperparameters": others} if others else {})


def _uploaded(target: Target, inputs: Any, default: str) -> Any:
    """`inputs` with S3 URIs in place of local paths. What else is wrong is left for the machine to refuse."""
    if _is_path(inputs):
        inputs = {default: inputs}
    if not isinstance(inputs, dict):
        return inputs
    uploads = {channel: data_uri(channel, source) for channel, source in inputs.items() if _is_path(source)}
    target.upload_all(uploads)
    return inputs | target.resolve(uploads)


def _is_path(source: object) -> bool:
    return isinstance(source, str) and "://" not in source.removeprefix("file://")
