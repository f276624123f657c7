"""`Find Earlier Run`: a `from_job` run judges a model on the data of the run that trained it."""

from collections.abc import Mapping
from typing import Any, TypedDict

from botocore.exceptions import ClientError

from pipelines.constants import EXECUTION_TAG
from pipelines.functions.lib.clients import client, is_transient, retried_by_the_machine
from pipelines.functions.lib.resuming import read_run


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
        run_input, steps = _of_run(execution)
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
    sagemaker = client("sagemaker")
    try:
        arn = sagemaker.describe_training_job(TrainingJobName=job_name)["TrainingJobArn"]
    except ClientError as error:
        if is_transient(error):
            raise
        return None
    tags = sagemaker.list_tags(ResourceArn=arn, MaxResults=100)["Tags"]
    return next(
        (tag["Value"] for tag in tags if tag["Key"] == EXECUTION_TAG and own_runs in tag["Value"]), None
    )


def _of_run(execution: str) -> tuple[Mapping[str, Any] | None, list[dict[str, Any]]]:
    """AWS keeps a run for 90 days."""
    run = read_run(client("stepfunctions"), execution)
    return (run.input, run.values["steps"]) if run else (None, [])
