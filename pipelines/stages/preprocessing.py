"""Fits a preprocessor, and transforms each channel with it, once a run.

Train Preprocessor → Create Preprocessor Model → Transform Input (for each channel) → Delete Preprocessor Model
"""

from collections.abc import Mapping
from typing import Any

from pipelines.asl.expressions import Expr, updated
from pipelines.asl.states import Choice, Pass, Route, State
from pipelines.constants import PREPROCESSOR_TAG
from pipelines.specs.aws.permissions import pass_role
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.names import PREPROCESSOR_PREFIX
from pipelines.specs.release.container import Container, model_fields
from pipelines.stages.attempt import CHANNELS, TAGS
from pipelines.stages.calls import CAUSE, FEW_RETRIES, sdk_call
from pipelines.stages.clean_up import forget, may_leave
from pipelines.stages.job_request import can_sync, sagemaker_statements
from pipelines.stages.model import container, create_once
from pipelines.stages.repack import Repack
from pipelines.stages.side_job import SideJob
from pipelines.stages.stage import Context, Stage, StepId

PREPROCESSOR_CONTAINER = container("$preprocessor.for_serving", "$preprocessor_artifact")

_NAME = Expr(
    '$run.original_names ? <<prefix>> & $run.name : $run.stem & "-preprocessor"', prefix=PREPROCESSOR_PREFIX
)

_TRAINING = Expr(
    r"""($base := $preprocessor.request; $name := <<name>>;
    $merge([$base, {
      "InputDataConfig": <<channels>>,
      "Tags": $append($preprocessor.tags, $run.tags),
      "HyperParameters": $merge([{}, $each($base.HyperParameters, function($value, $key) {(
        $around := $lookup($preprocessor.holds_job_name, $key);
        {$key: $key = "sagemaker_job_name" ? "\"" & $name & "\""
           : $exists($around) ? $around[0] & $name & $around[1] : $value})})])}]))""",
    name=_NAME,
    channels=CHANNELS,
)

_CHANNEL = Expr("$preprocessor.transforms[$transformed]")
_OUTPUT = Expr(
    r"""$replace($defaults.request.OutputDataConfig.S3OutputPath, /\/+$/, "")
    & "/" & $run.stem & "-transformed/" & <<channel>>.channel & "/" """,
    channel=_CHANNEL,
)
_TRANSFORM = Expr(
    """($own := <<channel>>; $given := $lookup($settings.inputs, $own.channel);
    $source := $merge([$own.source, {"S3Uri": $given}]);
    $merge([$own.request, {
      "ModelName": <<name>>, "Tags": <<tags>>,
      "TransformInput": $merge([$own.request.TransformInput, {"DataSource": {"S3DataSource": $source}}]),
      "TransformOutput": $merge([$own.request.TransformOutput, {"S3OutputPath": <<output>>}])}]))""",
    channel=_CHANNEL,
    name=_NAME,
    tags=TAGS,
    output=_OUTPUT,
)


class Preprocess(Stage):
    """Afterwards `settings.inputs` names the transformed data, so that a retrain does not repeat any of this."""

    def __init__(
        self, job: TrainingJob, containers: Mapping[str, Container], transforms: list[dict[str, Any]]
    ) -> None:
        self.job, self.containers, self.transforms = job, containers, transforms

    def build(self, context: Context, then: State) -> State:
        job, request = self.job, dict(self.job.request)
        data = {
            "tags": request.pop("Tags", []),
            "request": request,
            "holds_job_name": {name: list(around) for name, around in job.traits.holds_job_name.items()},
            "model": model_fields(job),
            "transforms": self.transforms,
            **{key: each.to_dict() for key, each in self.containers.items()},
        }
        context.declare({"preprocessor": data, "transformed": 0})

        arguments = Expr(
            """$merge([$preprocessor.model,
            {"ModelName": <<name>>, "Tags": <<tags>>, "PrimaryContainer": <<container>>}])""",
            name=_NAME,
            tags=TAGS,
            container=container("$preprocessor.for_transform", "$artifact"),
        )
        first = create_once(
            context,
            StepId.CreatePreprocessorModel.value,
            "Model",
            _NAME,
            arguments,
            Route(self._transform(context, then)),
            noun="Preprocessor Model",
            error="TrainingFailed",
            also=[pass_role(job.request["RoleArn"])],
        )
        # `from_job` finds the preprocessor that belongs to a job by this tag.
        tags = Expr(
            '$append($defaults.tags, [{"Key": <<key>>, "Value": $artifact_job}])', key=PREPROCESSOR_TAG
        )
        fitted = {"preprocessor_job": Expr("$artifact_job"), "defaults": updated("defaults", tags=tags)}
        keep = Pass("Keep Preprocessor", assign=fitted | {"leftovers": may_leave({"Model": _NAME})})
        keep.next(first)
        first = keep
        if self.containers["for_transform"].code_to_add:
            first = Repack(job, of="$preprocessor.for_transform", role="preprocessor").build(context, first)
        return SideJob(
            StepId.TrainPreprocessor.value,
            "Preprocessor Job",
            "TrainingJob",
            _NAME,
            _TRAINING,
            context.name_patterns(PREPROCESSOR_PREFIX),
            sync=can_sync(job.request),
            also=[pass_role(job.request["RoleArn"])],
            sagemaker_statements=sagemaker_statements(job),
            assign={"artifact": Expr("$job.artifact"), "artifact_job": Expr("$request.TrainingJobName")},
        ).build(context, first)

    def _transform(self, context: Context, then: State) -> State:
        delete = sdk_call(
            "Delete Preprocessor Model",
            "sagemaker:deleteModel",
            {"ModelName": _NAME},
            on=context.scope("model"),
            retries=FEW_RETRIES,
            assign={"leftovers": forget(_NAME)},
        )
        delete.on_any_error(Route(then))
        delete.next(then)

        more = Choice("Is there another channel?")
        inputs = Expr(
            "$merge([$settings.inputs, {<<channel>>.channel: <<output>>}])", channel=_CHANNEL, output=_OUTPUT
        )
        transform = SideJob(
            StepId.TransformInput.value,
            "Transform Job",
            "TransformJob",
            Expr('$run.stem & "-transform-" & $string($transformed + 1)'),
            _TRANSFORM,
            context.name_patterns()[:1],
            sync=True,
            assign={"settings": updated("settings", inputs=inputs), "transformed": Expr("$transformed + 1")},
        ).build(context, more)
        more.when("$transformed < $count($preprocessor.transforms)", Route(transform), "yes")
        more.default_choice(delete)
        return transform


class FindPreprocessor(Stage):
    """Assigns `preprocessor_artifact`, of this run or of the one whose job it reuses."""

    def build(self, context: Context, then: State) -> State:
        find = sdk_call(
            "Find Preprocessor",
            "sagemaker:describeTrainingJob",
            {"TrainingJobName": Expr("$preprocessor_job")},
            on=context.scope("training-job", PREPROCESSOR_PREFIX),
            assign={"preprocessor_artifact": Expr("$states.result.ModelArtifacts.S3ModelArtifacts")},
        )
        find.on_any_error(
            context.ending.fail("DeployFailed", "The job's preprocessor could not be found: ", CAUSE)
        )
        find.next(then)
        return find
