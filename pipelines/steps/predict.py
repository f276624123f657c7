"""Has a model predict data by batch transform. `ScoringPipeline` and `Transform` both use this.

Process rows → Create Model → Score → Delete Model → Process scores
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from pipelines.asl.expressions import Expr, concat
from pipelines.errors import InvalidTemplate
from pipelines.graph.variables import RUN, tags
from pipelines.specs.aws.permissions import pass_role
from pipelines.specs.jobs.own_scripts import own_job, read_as
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.jobs.references import Located
from pipelines.specs.jobs.table_format import excluded_columns
from pipelines.specs.jobs.transform import TABLE_TYPES, check_transform, transform_request
from pipelines.specs.release.evaluation import in_pieces
from pipelines.specs.values import check_flag
from pipelines.steps.process import run_processing_job
from pipelines.steps.sagemaker.requests import container_statements
from pipelines.steps.sagemaker.transforms import run_transform, temporary_model
from pipelines.steps.stage import Builder

ERROR = "ScoringFailed"


class _ScoringJob(ProcessingJob):
    error = ERROR


class Places(NamedTuple):
    data: Expr
    work: Expr
    """A folder of the run's own."""
    output: Expr
    reads: Sequence[str]
    """For the model's role, as `writes` is."""
    writes: Sequence[str]
    settings: Expr | None = None
    """A file that says how to read the rows, where a function has found the model's columns."""


@dataclass(frozen=True)
class Prediction:
    content_type: str
    accept: str
    table: Mapping[str, Any] | None
    """How to read the data as rows. None sends the model each file as it is."""
    keep_input: bool
    hardware: Mapping[str, Any]
    """What the user has said of it."""
    volume_size: int

    @classmethod
    def checked(
        cls,
        keep_input: bool,
        exclude: Any,
        reading: Mapping[str, Any],
        content_type: str,
        accept: str | None,
        hardware: Mapping[str, Any],
        volume_size: int,
    ) -> Self:
        check_flag("keep_input", keep_input)
        has_rows = keep_input or exclude or any(each is not None for each in reading.values())
        is_table = content_type in TABLE_TYPES or (content_type == "application/json" and has_rows)
        if has_rows and not is_table:
            raise InvalidTemplate(
                f"content_type is {content_type!r}, which has no rows to keep or columns to exclude. Give only "
                f"keep_input=False, or one of {', '.join(TABLE_TYPES)}."
            )
        given = {key: value for key, value in hardware.items() if value is not None}
        accept = accept or (content_type if is_table else "application/json")
        check_transform({"InstanceType": "ml.m5.large", "InstanceCount": 1} | given, content_type, accept)
        table = {**reading, "exclude": excluded_columns(exclude), "content_type": content_type}
        return cls(content_type, accept, table if is_table else None, keep_input, given, volume_size)

    @property
    def keeps_rows(self) -> bool:
        """Only such scores have a key for their labels."""
        return self.table is not None and self.keep_input

    def add_to(self, flow: Builder, model: Expr, hardware: Expr, places: Places, label: str = "") -> None:
        """`model` is a CreateModel request. `label` goes before the names of the jobs' records."""
        if self.table is None:
            self._transform(flow, model, hardware, places)
            return
        # A transform job can skip no header and hold back no column, so a job before it and one after it do.
        hint, predictions = flow.variable("hint", ""), concat(places.work, "predictions/")
        inputs, count = (
            {"settings": places.settings} if places.settings else {},
            hardware.get("InstanceCount"),
        )
        known = {**self.table, "columns": None, "instances": self.hardware.get("InstanceCount")}
        cut = self._sharing_job(
            "scoring_rows",
            "rows",
            {"data": places.data},
            outputs=["features", "rows", "plans"],
            arguments=[] if inputs else in_pieces(known),
        )
        rows = run_processing_job(
            flow, "Process rows", cut, inputs, step=f"{label}rows", instances=count, message=hint
        )
        self._transform(
            flow, model, hardware, places._replace(data=rows.output("features"), output=predictions), hint
        )
        arguments = ["--keep-input"] * self.keep_input
        join = self._sharing_job(
            "scoring_join", "scores", {"rows": rows.output("rows")}, outputs=["scores"], arguments=arguments
        )
        inputs = {"plans": rows.output("plans"), "predictions": predictions}
        run_processing_job(
            flow,
            "Process scores",
            join,
            inputs,
            step=f"{label}scores",
            output_at=places.output,
            instances=count,
        )

    def _sharing_job(
        self, script: str, name: str, shared: Mapping[str, Expr], **arguments: Any
    ) -> ProcessingJob:
        """Each of its instances gets some of the files in `shared`, and all of the other inputs."""
        inputs = {key: Located(uri) for key, uri in shared.items()}
        job = own_job(_ScoringJob, script, name, inputs=inputs, volume_size=self.volume_size, **arguments)
        for key in shared:
            read_as(job, key, S3DataDistributionType="ShardedByS3Key")
        return job

    def _transform(
        self, flow: Builder, model: Expr, hardware: Expr, places: Places, hint: Expr | str = ""
    ) -> None:
        name = concat(RUN.stem, "-model")
        with temporary_model(
            flow,
            "Model",
            name,
            model.updated(ModelName=name, Tags=tags()),
            error=ERROR,
            also=[pass_role(flow.defaults.role)],
            sagemaker_statements=container_statements(places.reads, places.writes),
        ):
            request = transform_request(
                name, places.data, places.output, hardware, self.content_type, self.accept
            )
            run_transform(
                flow, "Score", "Transform Job", concat(RUN.stem, "-score"), request, error=ERROR, advice=hint
            )
