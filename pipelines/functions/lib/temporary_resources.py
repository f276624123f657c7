"""Stops a run's jobs and deletes its temporary resources, and nobody else's."""

from collections.abc import Mapping
from enum import Enum
from typing import Any

from botocore import xform_name
from botocore.exceptions import ClientError

from pipelines.constants import RUN_TAG
from pipelines.functions.lib.run_history import step_of
from pipelines.functions.lib.tags import tags_of
from pipelines.resource_kinds import KINDS, WARM_POOL

JOBS = tuple(name for name, kind in KINDS.items() if kind.is_job)
_BUSY = ("Creating", "Updating", "SystemUpdating", "RollingBack")
_NOT_FOUND = ("Could not find", "not found", "can't find")


class Outcome(Enum):
    DONE = "done"
    ABSENT = "absent"
    """It was never made, or the call that makes it is still on its way."""
    BUSY = "busy"


def leftovers_of(values: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The kind and the name of all that a run may have left, from its last variables."""
    found = [(each["kind"], each["name"]) for each in values["leftovers"]]
    last_of_branches = {step_of(each): each for each in values["earlier"] if "step" in each}.values()
    attempts = filter(None, [*last_of_branches, values["attempt"]])
    found += [("TrainingJob", each["job_name"]) for each in attempts if each["outcome"] != "NotStarted"]
    return sorted(dict.fromkeys(found), key=lambda each: [*KINDS, WARM_POOL.name].index(each[0]))


def remove(sagemaker: Any, kind: str, name: str, run_id: str) -> Outcome:
    """Stop a job, or delete anything else, if the run's tag is on it."""
    noun, request = xform_name(kind), {f"{kind}Name": name}
    try:
        if kind == WARM_POOL.name:
            return _release_warm_pool(sagemaker, name, run_id)
        found = getattr(sagemaker, f"describe_{noun}")(**request)
        status = found.get(f"{kind}Status")
        if status == "Deleting" or (kind in JOBS and status != "InProgress"):
            return Outcome.DONE
        if not _has_tag(sagemaker, found[f"{kind}Arn"], run_id):
            return Outcome.DONE
        if status in _BUSY:
            return Outcome.BUSY
        getattr(sagemaker, xform_name(KINDS[kind].removal))(**request)
    except ClientError as error:
        code, message = error.response["Error"]["Code"], error.response["Error"].get("Message", "")
        if code == "ResourceNotFound" or (
            code == "ValidationException" and any(w in message for w in _NOT_FOUND)
        ):
            return Outcome.ABSENT
        if code != "ValidationException":
            raise
        return Outcome.BUSY  # Its status has changed since it was described.
    return Outcome.DONE


def _release_warm_pool(sagemaker: Any, job_name: str, run_id: str) -> Outcome:
    job = sagemaker.describe_training_job(TrainingJobName=job_name)
    if not _has_tag(sagemaker, job["TrainingJobArn"], run_id):
        return Outcome.DONE
    pool = job.get("WarmPoolStatus", {}).get("Status")
    if job["TrainingJobStatus"] in ("InProgress", "Stopping") or pool == "InUse":
        return Outcome.BUSY
    if pool == "Available":
        sagemaker.update_training_job(
            TrainingJobName=job_name, ResourceConfig={"KeepAlivePeriodInSeconds": 0}
        )
    return Outcome.DONE


def _has_tag(sagemaker: Any, arn: str, run_id: str) -> bool:
    """The id of an item starts with its run's."""
    return tags_of(sagemaker, arn).get(RUN_TAG, "").partition("-")[0] == run_id
