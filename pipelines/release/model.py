"""Makes a model of the artifact, and an endpoint config for the model. Both are named after the run."""

from collections.abc import Sequence
from dataclasses import replace

from pipelines.asl.expressions import Expr
from pipelines.constants import JOB_TAG
from pipelines.graph.clean_up import track
from pipelines.graph.variables import RUN, RUN_RESULT, SERVING, tags
from pipelines.resource_kinds import ENDPOINT_CONFIG, MODEL, ResourceKind
from pipelines.specs.aws.permissions import pass_role
from pipelines.steps.sagemaker.containers import container
from pipelines.steps.sagemaker.ownership import create_once
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import StepId, TrainedModel

# A captured request does not say which model answered it, so each release has a folder of its own.
_OWN_CAPTURE = Expr(
    r"""($capture := <<serving.config>>.DataCaptureConfig; $exists($capture) ? $merge([$capture,
    {"DestinationS3Uri": $replace($capture.DestinationS3Uri, /\/+$/, "") & "/" & <<run.name>>}]))""",
    serving=SERVING,
    run=RUN,
)


def containers_of(model: TrainedModel) -> list[Expr]:
    """With several, each one's reply is the next one's request."""
    return [*filter(None, [model.preprocessor]), container(SERVING.container, model.artifact)]


def model_request(model: TrainedModel, name: Expr) -> Expr:
    """That of CreateModel."""
    only, *more = containers = containers_of(model)
    served = {"Containers": containers} if more else {"PrimaryContainer": only}
    return SERVING.model.updated(ModelName=name, Tags=tags(), **served)


class StartRelease(Stage):
    """From here on, a run that ends early leaves resources of these kinds for the clean-up."""

    def __init__(self, kinds: Sequence[ResourceKind]) -> None:
        self._kinds = kinds

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        artifact = flow.variable("artifact")
        tracked = track(RUN.name, *self._kinds) if self._kinds else {}
        chosen = {artifact: model.artifact, RUN_RESULT: RUN_RESULT.updated(model_data=model.artifact)}
        flow.assign("Start Release", {**chosen, **tracked})
        return replace(model, artifact=artifact)


class CreateModel(Stage):
    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        create_once(
            flow,
            (StepId.CreatePipelineModel if model.preprocessor else StepId.CreateModel).value,
            MODEL,
            RUN.name,
            model_request(model, RUN.name),
            assign={RUN_RESULT: RUN_RESULT.updated(model_name=RUN.name)},
            also=[pass_role(flow.defaults.role)],
        )
        return model


class ConfigureEndpoint(Stage):
    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        arguments = SERVING.config.updated(
            EndpointConfigName=RUN.name,
            DataCaptureConfig=_OWN_CAPTURE,
            ProductionVariants=[SERVING.variant.updated(ModelName=RUN.name)],
            Tags=tags([{"Key": JOB_TAG, "Value": model.job_name}]),
        )
        create_once(flow, StepId.ConfigureEndpoint.value, ENDPOINT_CONFIG, RUN.name, arguments)
        return model
