"""Batch predictions from another pipeline's live model."""

from collections.abc import Sequence
from typing import Unpack

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.placeholders import BUCKET, is_deferred, join
from pipelines.specs.aws.uploads import PathLike
from pipelines.specs.jobs.channels import data_uri
from pipelines.specs.jobs.table_format import table_format
from pipelines.specs.triggers import NewData
from pipelines.steps.predict import Prediction
from pipelines.steps.score import Score
from pipelines.steps.stage import Stage
from pipelines.templates.following import FollowingPipeline
from pipelines.templates.options import MachineOptions
from pipelines.templates.releasing import ReleasingTemplate


def default_scores(bucket: str | None, pipeline: str) -> str:
    return join("s3://", bucket or BUCKET, f"/{pipeline}/scores")


class ScoringPipeline(FollowingPipeline):
    """Scores `data` with the live model of `pipeline`, into a new folder below `output` for each run.

    Args:
        pipeline: A template with `serving`, or the name under which one is deployed.
        data: An S3 prefix, a local path, or a processing job's output. A run's `inputs` may replace it.
        output: An S3 prefix. By default one in the pipeline's bucket.
        keep_input: Each row of the output is the input's row and then its prediction.
        exclude: Columns that the model is not sent, by name or index. A model that was evaluated on named
            columns is sent just those anyway.
        sep, decimal, thousands, header: As in pandas, for CSV that could be read in two ways.
        content_type: In which the model is sent rows. As for an `Evaluation`, JSON is for text.
            With `keep_input=False` and another type than CSV or JSON Lines, it is sent each file.
        accept: In which it is asked to reply. By default the rows' type, or JSON for files.
        instance_type: By default that of the other pipeline's `Batch`, or else ml.m5.large.
        instance_count: By default that of its `Batch`, or else 1.
        volume_size: In GB, for the jobs that read the rows. It must hold them three times.
        endpoint_name: For a pipeline that is given by its name, if its endpoint has another.
        options: `pipeline_name`, `triggers`, `notify` and others of `WorkflowTemplate`.
    """

    default_input = "data"

    def __init__(
        self,
        pipeline: ReleasingTemplate | str,
        data: PathLike,
        output: str | None = None,
        *,
        keep_input: bool = True,
        exclude: str | int | Sequence[str | int] = (),
        sep: str | None = None,
        decimal: str | None = None,
        thousands: str | None = None,
        header: bool | None = None,
        content_type: str = "text/csv",
        accept: str | None = None,
        instance_type: str | None = None,
        instance_count: int | None = None,
        volume_size: int = 30,
        endpoint_name: str | None = None,
        **options: Unpack[MachineOptions],
    ) -> None:
        super().__init__(pipeline, endpoint_name, "scores", **options)
        hardware = {"InstanceType": instance_type, "InstanceCount": instance_count}
        reading = table_format(sep, decimal, thousands, header)
        self._how = Prediction.checked(
            keep_input, exclude, reading, content_type, accept, hardware, volume_size
        )
        self.data, self.output = data_uri("data", data), output
        self._check_output()
        self.plan()

    @property
    def scores(self) -> str:
        """Below which each run makes its folder."""
        return self.output or default_scores(self.s3_bucket, self.name)

    @property
    def keeps_rows(self) -> bool:
        return self._how.keeps_rows

    def stages(self, job: None) -> list[Stage]:
        return [Score(self._followed(), self.data, self.scores, self._how)]

    def _check_output(self) -> None:
        if self.output is None or is_deferred(self.output):
            return
        if not (
            isinstance(self.output, str) and self.output.startswith("s3://") and self.output[5:].strip("/")
        ):
            raise InvalidTemplate(f"output is {self.output!r}. Give an S3 prefix, such as s3://lake/scores/.")
        for read in [self.data, *(each.uri for each in self.triggers if isinstance(each, NewData))]:
            if f"{self.output.rstrip('/')}/".startswith(read):
                raise InvalidTemplate(
                    f"output is {self.output}, which lies within {read}, so the next run would score these scores. "
                    "Give another prefix."
                )
