"""Makes a model of the artifact, and an endpoint config for the model. Both are named after the run.

These and the later stages read the variable `serving`: see `specs.release.serving_data`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.asl.expressions import Expr, updated
from pipelines.asl.states import Pass, Route, State
from pipelines.constants import JOB_TAG
from pipelines.specs.aws.permissions import Statement, pass_role
from pipelines.stages.attempt import TAGS
from pipelines.stages.calls import CAUSE, adopt_own, sdk_call
from pipelines.stages.clean_up import may_leave, resource_type
from pipelines.stages.stage import Context, Stage, StepId

RUN_NAME = Expr("$run.name")


def container(spec: str, artifact: str) -> Expr:
    """A `specs.release.Container` with its model's data."""
    return Expr(
        rf"""$merge([{spec}.definition, {spec}.is_archive ? {{"ModelDataUrl": {artifact}}}
        : {{"ModelDataSource": {{"S3DataSource": {{"S3DataType": "S3Prefix", "CompressionType": "None",
             "S3Uri": $replace({artifact}, /\/+$/, "") & "/"}}}}}}])"""
    )


MODEL_CONTAINER = container("$serving.container", "$artifact")


class StartRelease(Stage):
    """Assigns `artifact`, which a repack may replace. From here on a run that ends early leaves things behind."""

    def __init__(self, *, makes_model: bool) -> None:
        self._makes_model = makes_model

    def build(self, context: Context, then: State) -> State:
        variables = {"artifact": Expr("$release.model_data")}
        if self._makes_model:
            variables["leftovers"] = may_leave({"EndpointConfig": RUN_NAME, "Model": RUN_NAME})
        start = Pass("Start Release", assign=variables)
        start.next(then)
        return start


class CreateModel(Stage):
    """With several `containers`, each one's reply is the next one's request."""

    def __init__(
        self,
        state: StepId = StepId.CreateModel,
        containers: Sequence[Expr] = (MODEL_CONTAINER,),
        sagemaker_statements: Sequence[Statement] = (),
    ) -> None:
        self._state, self._containers, self._sagemaker_statements = state, containers, sagemaker_statements

    def build(self, context: Context, then: State) -> State:
        parts = {f"c{n}": each for n, each in enumerate(self._containers)}
        listed = ", ".join(f"<<{name}>>" for name in parts)
        field = f'"Containers": [{listed}]' if len(parts) > 1 else f'"PrimaryContainer": {listed}'
        return create_once(
            context,
            self._state.value,
            "Model",
            RUN_NAME,
            Expr(
                f'$merge([$serving.model, {{"ModelName": $run.name, "Tags": <<tags>>, {field}}}])',
                tags=TAGS,
                **parts,
            ),
            Route(then, {"release": updated("release", model_name=RUN_NAME)}),
            also=[pass_role(context.job.request["RoleArn"])],
            sagemaker_statements=self._sagemaker_statements,
        )


class ConfigureEndpoint(Stage):
    def build(self, context: Context, then: State) -> State:
        arguments = Expr(
            """$merge([$serving.config, {
            "EndpointConfigName": $run.name,
            "ProductionVariants": [$merge([$serving.variant, {"ModelName": $run.name}])],
            "Tags": $append(<<tags>>, [{"Key": <<job_tag>>, "Value": $attempt.job_name}])}])""",
            tags=TAGS,
            job_tag=JOB_TAG,
        )
        return create_once(
            context, StepId.ConfigureEndpoint.value, "EndpointConfig", RUN_NAME, arguments, Route(then)
        )


def create_once(
    context: Context,
    state: str,
    kind: str,
    name: Expr,
    arguments: Mapping[str, Any] | Expr,
    then: Route,
    *,
    noun: str | None = None,
    error: str = "DeployFailed",
    also: Sequence[Statement] = (),
    sagemaker_statements: Sequence[Statement] = (),
) -> State:
    """Create a model or a config, in a way that is safe to repeat."""
    noun, scope = noun or resource_type(kind).replace("-", " ").title(), context.scope(resource_type(kind))
    context.ending.clean_up.covers(kind, scope)
    create = sdk_call(
        state,
        f"sagemaker:create{kind}",
        arguments,
        on=scope,
        assign=dict(then.assign) or None,
        also=[Statement(["sagemaker:AddTags"], scope), *also],
        sagemaker_statements=sagemaker_statements,
    )
    refused = context.ending.fail(
        error, f"The {noun.lower()} ", name, " could not be created: ", Expr("$refusal")
    )
    create.on_any_error(
        Route(adopt_own(noun, kind, name, on=scope, ours=then, otherwise=refused), {"refusal": CAUSE})
    )
    create.next(then.to)
    return create
