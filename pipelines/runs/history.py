"""A run's result, from its execution history."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pipelines.constants import ENDPOINT_LOGS, STAGING_SUFFIX, VARIANT
from pipelines.functions.lib.run_history import (
    Event,
    assigned,
    attempts_of,
    label_of,
    last_values,
    newest_first,
    result_of,
    shown_steps,
    step_of,
)
from pipelines.resource_kinds import PROCESSING_JOB, TRAINING_JOB, TRANSFORM_JOB, ResourceKind
from pipelines.runs import trials
from pipelines.runs.result import RunResult

__all__ = [
    "Event",
    "attempts_of",
    "is_rollback",
    "label_of",
    "last_values",
    "logged_jobs",
    "logged_step",
    "logged_trial",
    "logs_of_failure",
    "newest_first",
    "result",
    "result_so_far",
    "shown_steps",
]


def is_rollback(run_input: object) -> bool:
    given = run_input if isinstance(run_input, Mapping) else {}
    return any(str(given.get(key)).lower() == "true" for key in ("rollback", "restore"))


def logged_jobs(values: Mapping[str, Any], attempt: int | None = None) -> list[tuple[str, str]]:
    """The name and log group of each job of a run, or of one attempt, counted from 1.

    A job that was refused for its name is somebody else's, and is left out.
    """
    # A training's jobs are among the attempts.
    steps, attempts = (
        [each for each in values["steps"] if each["job_name"] and "kind" not in each],
        attempts_of(values),
    )
    jobs: list[tuple[Mapping[str, Any], ResourceKind]]
    jobs = [(each, TRAINING_JOB) for each in (attempts[attempt - 1 : attempt] if attempt else attempts)]
    if not attempt:
        kept = {each["job_name"] for each in attempts}
        tried = trials.in_order(values["release"]) if "tuning" in values["release"] else []
        others = [(each, TRAINING_JOB) for each in tried if each["job_name"] not in kept]
        jobs = [*((each, PROCESSING_JOB) for each in steps), *others, *jobs]
    return [(job["job_name"], kind.log_group) for job, kind in jobs if job["outcome"] != "NotStarted"]


def logs_of_failure(values: Mapping[str, Any], events: Iterable[Event]) -> list[tuple[str, str]]:
    """As `logged_jobs`, for the transform job or the staging endpoint on which the run failed.

    `events` come newest first.
    """
    if not values["failure"]:
        return []
    if values["failure"]["error"] in ("SmokeTestFailed", "DeployFailed"):
        staging = f"{values.get('run', {}).get('stem')}{STAGING_SUFFIX}"
        return [(staging, TRANSFORM_JOB.log_group), (VARIANT, ENDPOINT_LOGS + staging)]
    search: Mapping[str, str] = next(
        filter(None, (assigned(each)[1].get("log_search") for each in events)), {}
    )
    if search.get("LogGroupName") != TRANSFORM_JOB.log_group:
        return []
    return [(search["LogStreamNamePrefix"].removesuffix("/"), TRANSFORM_JOB.log_group)]


def logged_trial(values: Mapping[str, Any], number: int) -> list[tuple[str, str]]:
    found = (each for each in trials.in_order(values["release"]) if trials.number(each) == number)
    return [(each["job_name"], TRAINING_JOB.log_group) for each in found]


def result(description: Mapping[str, Any], events: Iterable[Event]) -> RunResult:
    """For an execution that has ended. Events come newest first, and are only read as far as needed."""
    if description["status"] == "SUCCEEDED":
        return RunResult.from_dict(json.loads(description["output"]))
    return RunResult.from_dict(result_of(description, last_values(events)))


def result_so_far(values: Mapping[str, Any], name: str) -> RunResult:
    """For an execution that is running."""
    so_far = {"status": "RUNNING", "run": values.get("run", {}).get("name", name)}
    return RunResult.from_dict(
        values["release"] | so_far | {"attempts": attempts_of(values), "steps": shown_steps(values)}
    )


def logged_step(values: Mapping[str, Any], name: str) -> list[tuple[str, str]]:
    """`name` may have an item, as in train[eu]."""
    records = [each for each in values["steps"] if name in (each["name"], label_of(each))]
    records += [each for each in attempts_of(values) if name in (each.get("step"), step_of(each))]
    own = {each["job_name"] for each in records}
    return [(job, group) for job, group in logged_jobs(values) if job in own]
