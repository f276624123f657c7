"""The names of a pipeline and of all that its runs create."""

import hashlib
import os
import re
import secrets
from dataclasses import dataclass

from pipelines.errors import InvalidInput, InvalidTemplate

MAX_NAME = 63
RUN_DIGITS = 10
ORIGINAL_JOB_PREFIX = "estimator-"

PREPROCESSOR_PREFIX = "preprocessor-"
RETRY_SUFFIX = "-99"
"""The longest that a later attempt appends."""

_SAGEMAKER_NAME = re.compile(r"[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?")
_MACHINE_NAME = re.compile(r"[a-zA-Z0-9]([a-zA-Z0-9_-]*[a-zA-Z0-9])?")
_MAX_MACHINE_NAME = 80


def name_problem(argument: str, name: object, limit: int = MAX_NAME, *, machine: bool = False) -> str | None:
    """Why `name` cannot name a SageMaker resource (or a state machine), with a name that could."""
    pattern = _MACHINE_NAME if machine else _SAGEMAKER_NAME
    if isinstance(name, str) and len(name) <= limit and pattern.fullmatch(name):
        return None
    fixed = re.sub(r"[^a-zA-Z0-9]+", "-", str(name)).strip("-")[:limit].rstrip("-") or "my-model"
    allowed = "letters, digits, hyphens and underscores" if machine else "letters, digits and hyphens"
    return (
        f"{argument} is {name!r}. Use 1 to {limit} {allowed}, with a letter or digit at each end, "
        f'such as "{fixed}".'
    )


def deployed_name(pipeline_name: str, stage: str | None) -> str:
    """`pipeline_name[-stage]`, where the stage falls back to PIPELINES_STAGE."""
    source = "stage" if stage is not None else "PIPELINES_STAGE"
    stage = os.environ.get("PIPELINES_STAGE") if stage is None else stage
    name = f"{pipeline_name}-{stage}" if stage else pipeline_name
    parts = [("pipeline_name", pipeline_name), (source, stage), ("pipeline_name with its stage", name)]
    for argument, value in parts if stage else parts[:1]:
        if problem := name_problem(argument, value, _MAX_MACHINE_NAME, machine=True):
            raise InvalidTemplate(problem)
    return name


@dataclass(frozen=True)
class Naming:
    """How one pipeline names things.

    With `original_names`, a run that is given a `job_name` names things as `stepfunctions.template` did.
    That needs a role which is not scoped to the prefix, so it holds only where the user brings the role.
    """

    pipeline: str
    original_names: bool
    retries: bool
    """Whether a run may start more than one attempt."""
    longest_job_prefix: str = ORIGINAL_JOB_PREFIX

    @property
    def prefix(self) -> str:
        """Ends in a hash, so that a role scoped to `digits` does not cover `digits-v2`."""
        readable = self.pipeline[:24].lower().replace("_", "-").rstrip("-")
        return f"{readable}-{hashlib.sha256(self.pipeline.encode()).hexdigest()[:6]}"

    @property
    def tuning_prefix(self) -> str:
        """Of its tuning jobs, whose names have 32 characters, and so of their trials."""
        readable, _, digest = self.prefix.rpartition("-")
        return f"{readable[:15].rstrip('-')}-{digest}"

    def patterns(self, original_prefix: str = "") -> list[str]:
        """IAM's wildcards for every name that a run may give to a resource. The first covers our own names."""
        return [f"{self.prefix}*", *([f"{original_prefix}*"] if self.original_names else [])]

    @property
    def max_job_name(self) -> int:
        return MAX_NAME - len(self.longest_job_prefix) - len(RETRY_SUFFIX) * self.retries

    def execution_name(self, job_name: str | None) -> str:
        """The user's name for a run, or a new one that its jobs and models will share."""
        if job_name is None:
            return self.prefix + secrets.token_hex(RUN_DIGITS // 2)
        if problem := name_problem("job_name", job_name, self.max_job_name):
            raise InvalidInput(problem)
        return job_name
