"""What the templates share that work with another pipeline's live model."""

from dataclasses import replace
from typing import Any, Unpack

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.deployment_defaults import DeploymentDefaults
from pipelines.specs.aws.placeholders import BUCKET, join
from pipelines.specs.jobs.job_defaults import JobDefaults
from pipelines.specs.names import name_problem
from pipelines.specs.release.followed import Followed
from pipelines.specs.values import check_flag, check_whole
from pipelines.templates.base import WorkflowTemplate
from pipelines.templates.options import MachineOptions
from pipelines.templates.releasing import ReleasingTemplate

DAY = 86_400


class FollowingPipeline(WorkflowTemplate):
    """Its jobs have the bucket, the role, the key and the network of the pipeline that it follows."""

    def __init__(
        self,
        pipeline: ReleasingTemplate | str,
        endpoint_name: str | None,
        suffix: str,
        **options: Unpack[MachineOptions],
    ) -> None:
        kind = type(self).__name__
        if unknown := sorted(options.keys() - MachineOptions.__annotations__):
            raise InvalidTemplate(f"A {kind} trains and releases nothing, so it takes no {unknown[0]}.")
        if isinstance(pipeline, ReleasingTemplate):
            if endpoint_name is not None:
                raise InvalidTemplate(
                    f"{kind}: endpoint_name is only for a pipeline that is given by its name."
                )
            inherited: MachineOptions = {
                "s3_bucket": pipeline.s3_bucket,
                "client": pipeline.client,
                "pipeline_name": f"{pipeline.pipeline_name}-{suffix}",
                "helper_image": pipeline.helper_image,
                "stage": pipeline.stage,
            }
        elif not isinstance(pipeline, str):
            raise InvalidTemplate(
                f"{kind}: pipeline is {pipeline!r}. Give a TrainingPipeline, a RetrainingPipeline, an "
                "InferencePipeline or a GraphPipeline, or the name under which one is deployed."
            )
        elif problem := name_problem("pipeline", pipeline, 80, machine=True) or (
            endpoint_name is not None and name_problem("endpoint_name", endpoint_name)
        ):
            raise InvalidTemplate(f"{kind}: {problem}")
        else:
            inherited = {"pipeline_name": f"{pipeline}-{suffix}"}
        given: Any = {key: value for key, value in options.items() if value is not None}
        super().__init__(**(inherited | given))
        self.pipeline, self.followed_endpoint = pipeline, endpoint_name
        if self.name == self.follows:
            raise InvalidTemplate(
                f"{kind}: pipeline_name is {self.name!r}, as the other pipeline's is. Give it its own."
            )

    @property
    def follows(self) -> str:
        return self.pipeline if isinstance(self.pipeline, str) else self.pipeline.name

    @property
    def output_path(self) -> str:
        return join("s3://", self.s3_bucket or BUCKET, f"/{self.name}/jobs")

    def _followed(self) -> Followed:
        if isinstance(self.pipeline, str):
            return Followed.by_name(self.pipeline, self.followed_endpoint, self.s3_bucket)
        return self.pipeline.as_followed()

    def _no_capture(self, lacking: str) -> InvalidTemplate:
        serving = None if isinstance(self.pipeline, str) else self.pipeline.release_options().serving
        advice = (
            "AWS captures none of an asynchronous endpoint"
            if serving and serving.asynchronous
            else 'Give it serving=Serving("ml.m5.large", data_capture=DataCapture())'
        )
        return InvalidTemplate(f"{self.follows} has no data capture, so {lacking}. {advice}.")

    def _job_defaults(self, deployment: DeploymentDefaults) -> JobDefaults:
        own = super()._job_defaults(deployment)
        if isinstance(self.pipeline, str):
            return own
        theirs = JobDefaults.like(deployment.around(self.pipeline.released_job()))
        return replace(theirs, output_path=own.output_path, tags=own.tags)


def check_settings(window: int, min_rows: int, retrain: bool, pause: int, volume_size: int) -> dict[str, Any]:
    """The fields that each `steps.check.Check` has."""
    check_whole("window", window, 60, 366 * DAY)
    check_whole("min_rows", min_rows, 20, 50_000)
    check_whole("pause", pause, 0, 366 * DAY)
    check_flag("retrain", retrain)
    return {
        "window": window,
        "min_rows": min_rows,
        "pause": pause if retrain else None,
        "volume_size": volume_size,
    }
