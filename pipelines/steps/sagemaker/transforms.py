"""Runs a batch transform job, and makes the model that it needs for that long."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pipelines.asl.expressions import Expr, value_of
from pipelines.graph.calls import FEW_RETRIES
from pipelines.graph.clean_up import track, untrack
from pipelines.graph.machine import Machine
from pipelines.graph.variables import tags
from pipelines.resource_kinds import MODEL, TRANSFORM_JOB
from pipelines.steps.sagemaker.jobs import Job, JobCall
from pipelines.steps.sagemaker.ownership import create_once


@contextmanager
def temporary_model(flow: Machine, noun: str, name: Expr, request: Expr, **options: Any) -> Iterator[None]:
    """`noun` stands in the states' names. `options` are those of `create_once`."""
    # A deletion that fails does not fail the run, so the clean-up makes up for it.
    flow.clean_up.is_needed = flow.clean_up.also_after_success = True
    flow.assign(f"Start {noun}", track(name, MODEL))
    create_once(flow, f"Create {noun}", MODEL, name, request, noun=noun, **options)
    yield
    delete_model(flow, noun, name)


def delete_model(flow: Machine, noun: str, name: Expr) -> None:
    """The run goes on if this fails."""
    delete = flow.call(
        f"Delete {noun}",
        "sagemaker:deleteModel",
        {"ModelName": name},
        on=flow.arns(MODEL),
        retries=FEW_RETRIES,
        assign=untrack(name),
    )
    delete.on_any_error(flow.next())


def run_transform(
    flow: Machine,
    state: str,
    noun: str,
    name: Expr,
    request: Mapping[str, Any],
    *,
    advice: Expr | str = "",
    **options: Any,
) -> None:
    """The job gets the pipeline's tags and key. `error` names a failure, whose cause has `preface` and `advice`."""
    job = _start(flow, state, noun, name, request, **options)
    job.expect_success(job.describe(), untrack(name), advice=advice)


def try_transform(
    flow: Machine, state: str, noun: str, name: Expr, request: Mapping[str, Any], *, error: str
) -> Job:
    """As `run_transform`, but it carries on if the model has started, and only refused some of the files."""
    job = _start(flow, state, noun, name, request, error=error)
    ended = job.describe()
    has_started = ~job.summary.reason.matches(
        "failed to respond to ping|Unable to provision|InternalServerError"
    )
    ended.when(job.summary.status.equals("Failed") & has_started, flow.next(untrack(name)), "some refused")
    job.expect_success(ended, untrack(name))
    return job


def _start(
    flow: Machine,
    state: str,
    noun: str,
    name: Expr,
    request: Mapping[str, Any],
    *,
    error: str,
    preface: Sequence[str] = (),
) -> Job:
    output = request["TransformOutput"]
    if key := flow.defaults.kms_key:
        output = output | {"KmsKeyId": flow.variable(f"{noun} key", key)}
    call = JobCall(
        TRANSFORM_JOB,
        noun,
        name,
        flow.naming.patterns()[:1],
        value_of({**request, "TransformOutput": output, "Tags": tags()}),
        sync=True,
        error=error,
        subject="Transform job",
        waits_for_quota=True,
    )
    job = Job(flow, call, preface)
    job.start()
    job.create(state)
    return job
