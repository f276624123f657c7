"""Fits a user's job into a pipeline: its channels, role, output path, key, network and tags."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pipelines.specs.aws.deployment_defaults import DeploymentDefaults
from pipelines.specs.aws.placeholders import TRAINING_ROLE, derive
from pipelines.specs.aws.tags import Tags, merge_tags
from pipelines.specs.jobs.image_packages import warn_of_missing_packages
from pipelines.specs.jobs.images import HelperImage
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.jobs.training_job import TrainingJob


@dataclass(frozen=True)
class JobDefaults:
    """What every job of a pipeline gets, unless it has its own."""

    role: str
    output_path: str
    tags: list[dict[str, str]]
    kms_key: str | None
    vpc_config: dict[str, Any] | None
    helper_image: str | None = None
    """Replaces the image of the library's own jobs."""

    @classmethod
    def like(cls, job: TrainingJob) -> "JobDefaults":
        """Those of a template's own training job."""
        request, output = job.request, job.request["OutputDataConfig"]
        tags = request.get("Tags", [])
        return cls(
            request["RoleArn"], output["S3OutputPath"], tags, output.get("KmsKeyId"), request.get("VpcConfig")
        )

    @classmethod
    def of(cls, output_path: str, tags: Tags | None, deployment: DeploymentDefaults) -> "JobDefaults":
        """For a template with no training job."""
        all_tags = merge_tags(deployment.tags, tags)
        return cls(TRAINING_ROLE, output_path, all_tags, deployment.kms_key, deployment.vpc_config)

    def for_training(self, job: TrainingJob) -> TrainingJob:
        warn_of_missing_packages(job.image, job.request)
        request = self._with_role(job.request)
        output = request.setdefault("OutputDataConfig", {})
        output.setdefault("S3OutputPath", self.output_path)
        self._add_key_and_network(output, request)
        return TrainingJob(request, traits=job.traits)

    def for_processing(self, job: ProcessingJob) -> dict[str, Any]:
        """Its request. An output with no fixed address gets the pipeline's, below which a run makes a folder."""
        warn_of_missing_packages(job.request["AppSpecification"]["ImageUri"], job.request)
        request = self._with_role(job.request)
        if self.helper_image and isinstance(request["AppSpecification"]["ImageUri"], HelperImage):
            request["AppSpecification"]["ImageUri"] = self.helper_image
        outputs, network = request.get("ProcessingOutputConfig", {}), request.pop("NetworkConfig", {})
        for each in outputs.get("Outputs", ()):
            each.get("S3Output", {}).setdefault("S3Uri", self.output_path)
        self._add_key_and_network(outputs, network)
        return request | ({"NetworkConfig": network} if network else {})

    def _with_role(self, given: dict[str, Any]) -> dict[str, Any]:
        merge_tags(self.tags, given.get("Tags"))  # Refuses too many.
        request = copy.deepcopy(given)
        return request | ({"RoleArn": self.role} if request["RoleArn"] is TRAINING_ROLE else {})

    def _add_key_and_network(self, output: dict[str, Any], network: dict[str, Any]) -> None:
        if self.kms_key:
            output.setdefault("KmsKeyId", self.kms_key)
        if self.vpc_config:
            network.setdefault("VpcConfig", self.vpc_config)


def placed(
    job: TrainingJob,
    channels: Sequence[dict[str, Any]],
    output: str,
    *,
    force_output: bool,
    tags: Tags | None,
) -> TrainingJob:
    warn_of_missing_packages(job.image, job.request)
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
