"""`Find Earlier Run`: a `from_job` run judges a model on the data of the run that trained it."""

from typing import Any, TypedDict

from pipelines.constants import EXECUTION_TAG
from pipelines.functions.lib.clients import client, retried_by_the_machine, unless_refused
from pipelines.functions.lib.resuming import read_run
from pipelines.functions.lib.tags import tags_of


class RunUnknown(Exception):
    """The message is the end of a sentence about the job."""


class Event(TypedDict):
    job_name: str
    own_runs: str
    given: dict[str, str]
    names: list[str]
    """The inputs that this run reads."""
    steps: dict[str, list[str]]
    """The steps that need not run again, each with the inputs that it comes from."""


def handler(event: Event, context: object) -> dict[str, Any]:
    """Gives that run's `inputs`, and the `steps` whose outputs stand in for running them again.

    A step may split at random, and a second split would test a model on its training rows.
    """
    given = event["given"]
    with retried_by_the_machine():
        if not (execution := _execution_of(event["job_name"], event["own_runs"])):
            return {"inputs": {}, "steps": []}  # Later states say why the job cannot be released.
        run = read_run(client("stepfunctions"), execution)
    run_input, steps = (run.input, run.values["steps"]) if run else (None, [])
    to_reuse = [name for name, inputs in event["steps"].items() if given.keys().isdisjoint(inputs)]
    if run_input is None and (unknown := [name for name in event["names"] if name not in given]):
        raise RunUnknown(
            "whose run has no history any more, so the data to judge it on is unknown. Give the inputs "
            + ", ".join(unknown)
        )
    return {
        "inputs": {
            name: uri for name, uri in (run_input or {}).get("inputs", {}).items() if name in event["names"]
        },
        "steps": [
            each | {"pinned": True}
            for each in steps
            if each["name"] in to_reuse and each["outcome"] == "Completed"
        ],
    }


def _execution_of(job_name: str, own_runs: str) -> str | None:
    job = None
    with unless_refused():
        job = client("sagemaker").describe_training_job(TrainingJobName=job_name)
    execution = tags_of(client("sagemaker"), job["TrainingJobArn"]).get(EXECUTION_TAG, "") if job else ""
    return execution if own_runs in execution else None
