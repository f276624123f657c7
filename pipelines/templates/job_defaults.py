"""Fits a user's job into a pipeline: its channels, output path, tags and each attempt's own folders."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pipelines.specs.aws.placeholders import derive
from pipelines.specs.aws.tags import Tags, merge_tags
from pipelines.specs.jobs.training_job import TrainingJob


def placed(
    job: TrainingJob,
    channels: Sequence[dict[str, Any]],
    output: str,
    *,
    force_output: bool,
    tags: Tags | None,
) -> TrainingJob:
    request = copy.deepcopy(job.request)
    if merged := {each["ChannelName"]: each for each in [*request.get("InputDataConfig", []), *channels]}:
        request["InputDataConfig"] = list(merged.values())
    config = request.setdefault("OutputDataConfig", {})
    if force_output or "S3OutputPath" not in config:
        config["S3OutputPath"] = output
    request["Tags"] = merge_tags(request.get("Tags"), tags)
    return TrainingJob(request, traits=job.traits)


def with_own_model_dir(job: TrainingJob) -> TrainingJob:
    """TensorFlow resumes from what it finds in `model_dir`, which after a divergence is NaN weights."""
    given = job.hyperparameters.get("model_dir", "")
    if "model_dir" in job.traits.holds_job_name or not given.lstrip('"').startswith("s3://"):
        return job
    around = (derive(lambda uri: uri.rstrip('"/') + "/", given), '"' if given.endswith('"') else "")
    traits = replace(job.traits, holds_job_name={**job.traits.holds_job_name, "model_dir": around})
    return TrainingJob(job.request, traits=traits)
