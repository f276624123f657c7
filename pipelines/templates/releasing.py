"""A template that may keep a live model, which other pipelines can follow."""

from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.rules.settings import unquote
from pipelines.specs.aws.permissions import Statement, s3_access
from pipelines.specs.aws.placeholders import resolve
from pipelines.specs.aws.uploads import uploads_in
from pipelines.specs.jobs.addresses import replaceable_channels
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.release.followed import Followed
from pipelines.specs.release.serving import Serving
from pipelines.specs.triggers import NewData
from pipelines.templates.base import WorkflowTemplate


class ReleasingTemplate(WorkflowTemplate):
    def released_job(self) -> TrainingJob:
        """The job that trains its models, or the first of several."""
        job: TrainingJob = self.job()
        return job

    @property
    def input_template(self) -> dict[str, Any]:
        """The input that `{}` stands for."""
        parameters = {name: each.default for name, each in self.plan().parameters.items()}
        template: dict[str, Any] = {"parameters": parameters or None}
        if job := self.job():
            own = set(job.settings.own_names()) - set(job.traits.holds_job_name)
            fixed = job.hyperparameters.items() & job.settings.hyperparameters.items()
            template |= {
                "hyperparameters": {
                    name: unquote(value)
                    for name, value in job.hyperparameters.items()
                    if name in own and (name, value) in fixed
                },
                "inputs": replaceable_channels(job),
                "instance_type": job.instance_type,
                "instance_count": job.request["ResourceConfig"].get("InstanceCount"),
                "spot": job.request.get("EnableManagedSpotTraining", False),
            }
        return {key: resolve(value, str) for key, value in template.items() if value is not None}

    def evaluates_rows(self) -> bool:
        """Whether a gate has each model predict labelled rows, as it is served."""
        return self.release_options().evaluates_rows

    def as_followed(self) -> Followed:
        """What a `ScoringPipeline` or a `DriftPipeline` needs to know of this one."""
        options = self.release_options()
        if not ((history := options.history(self.name)) and self.has_explicit_name):
            raise InvalidTemplate(
                f"{self.name} keeps no live model. Give it a pipeline_name, and serving=Serving(...) or "
                "serving=Batch(...)."
            )
        job = self.released_job()
        # Uploaded files never change, and their addresses belong to this pipeline alone.
        buckets = [
            resource
            for each in self.plan().sagemaker_statements
            for resource in each.resources
            if "s3:ListBucket" in each.actions and not uploads_in(resource)
        ]
        buckets += s3_access(
            [], [each.uri for each in self.triggers if isinstance(each, NewData)] or [self.output_path]
        )[1].resources
        return Followed(
            self.naming(),
            [history],
            job.request["OutputDataConfig"]["S3OutputPath"],
            next(iter(options.captured(job)), None),
            [Statement(["s3:ListBucket"], buckets)],
        )

    def _serving(self) -> Serving | None:
        return self.serving

    def _sagemaker_statements(self) -> list[Statement]:
        serving = self._serving()
        capture = serving and serving.data_capture and serving.data_capture.s3_uri
        own = s3_access(["s3:PutObject"], [capture] if capture else [])
        if serving and serving.asynchronous:
            own += serving.async_access(self.released_job().request["OutputDataConfig"]["S3OutputPath"])
        return super()._sagemaker_statements() + own
