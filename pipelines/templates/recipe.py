"""One machine for many models: the job is looked up by name when a run starts."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from pipelines.asl.expressions import Expr
from pipelines.constants import RECIPE_TAG
from pipelines.errors import InvalidInput, InvalidTemplate
from pipelines.graph.sizes import MAX_STATE, size_when_built
from pipelines.release.registry import Registry
from pipelines.release.stages import ReleaseStages
from pipelines.rules import Debugger, GateMissed, Rule, gate_rule
from pipelines.runs.result import RunResult
from pipelines.specs.aws.placeholders import BUCKET, join
from pipelines.specs.aws.resources import Table
from pipelines.specs.jobs.file_system import file_systems_in
from pipelines.specs.jobs.job_defaults import placed
from pipelines.specs.jobs.recipe import Recipe
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.names import MAX_NAME
from pipelines.specs.parameter import checked_values
from pipelines.specs.release.container import model_fields, on_training_hardware, serving_data
from pipelines.specs.release.serving import Batch, Serving
from pipelines.specs.values import check_is_known, listed
from pipelines.steps.inputs.file_systems import FindFileSystems
from pipelines.steps.inputs.job import defaults_of
from pipelines.steps.inputs.prepare import CheckInput, Prepare
from pipelines.steps.inputs.recipes import RECIPE, FindRecipe, OnlyIfServed, recipes_table
from pipelines.steps.inputs.sources import Sources
from pipelines.steps.repack import Repack
from pipelines.steps.stage import Stage
from pipelines.steps.train.options import Watch, check_job
from pipelines.steps.train.training import Training
from pipelines.templates.base import WorkflowTemplate
from pipelines.templates.deployed import Inputs
from pipelines.templates.options import Options

if TYPE_CHECKING:
    from pipelines.runs.execution import Execution
    from pipelines.runs.recipes import Recipes

# What the machine is built around, and each recipe replaces but for the role and the output.
_ANY_JOB = {
    "AlgorithmSpecification": {"TrainingImage": "recipe", "TrainingInputMode": "File"},
    "HyperParameters": {"sagemaker_program": '"recipe"'},
    "ResourceConfig": {"InstanceType": "ml.m5.large", "InstanceCount": 1, "VolumeSizeInGB": 30},
}
# The machine adds its own role, network and tags.
_LARGEST_RECIPE = MAX_STATE - 24 * 1024


class RecipePipeline(WorkflowTemplate):
    """Trains whichever recipe a run's input names, and releases it if the recipe asks for serving.

    Args:
        training_role: The role of every recipe's jobs and models. `LocalCloud` and the CDK construct supply one.
        reads: S3 prefixes that hold recipes' scripts and data, beside the pipeline's own.
        options: Those of `WorkflowTemplate`. `gate` applies to recipes that have none, and `serving` to those
            with `serving=True`. Rules apply to all.
    """

    required_keys = ("recipe",)

    def __init__(
        self,
        role: str | None = None,
        s3_bucket: str | None = None,
        client: Any = None,
        *,
        training_role: str | None = None,
        reads: Sequence[str] = (),
        **options: Unpack[Options],
    ) -> None:
        super().__init__(role=role, s3_bucket=s3_bucket, client=client, **options)
        self.training_role, self.reads = training_role, listed("reads", reads, str, "an S3 prefix")
        if wrong := [uri for uri in self.reads if not uri.startswith("s3://")]:
            raise InvalidTemplate(f"reads has {wrong[0]!r}. Give S3 prefixes, such as s3://bucket/folder/.")
        if any(isinstance(rule, Debugger) for rule in self.rules):
            raise InvalidTemplate("A RecipePipeline takes no Debugger rules. Use those that read the log.")
        if self.accept_from or self.share_with or isinstance(self.serving, Batch):
            raise InvalidTemplate(
                "A RecipePipeline takes no accept_from, share_with or Batch. Use a TrainingPipeline."
            )
        if self.serving and self.serving.asynchronous:
            raise InvalidTemplate("A RecipePipeline has no asynchronous endpoints. Use a TrainingPipeline.")
        if self.register and not self.deploy:
            raise InvalidTemplate(
                "A RecipePipeline registers only the models that it serves. Drop deploy=False."
            )
        self.plan()

    @property
    def recipes(self) -> "Recipes":
        from pipelines.runs.recipes import Recipes

        return Recipes(self)

    @property
    def table(self) -> Table:
        return recipes_table(self.naming())

    def execute(
        self,
        job_name: str | None = None,
        hyperparameters: Mapping[str, object] | None = None,
        *,
        recipe: str | None = None,
        inputs: Inputs | None = None,
        instance_type: str | None = None,
        instance_count: int | None = None,
        spot: bool | None = None,
        from_job: str | None = None,
        from_model: str | None = None,
        from_checkpoint: str | None = None,
        compare: bool | None = None,
        accept_data: bool | None = None,
        cache: bool | None = None,
        parameters: Mapping[str, Any] | None = None,
        resume: "Execution | RunResult | str | None" = None,
    ) -> "Execution":
        """Start a run of `recipe`. A `job_name` is your own key for it, by which its record can be found."""
        if resume is not None:
            raise InvalidInput("A RecipePipeline resumes no run. Use from_job, or cache=True.")
        hardware = {"instance_type": instance_type, "instance_count": instance_count, "spot": spot}
        return self._start(
            job_name,
            hyperparameters,
            inputs,
            recipe=_named(recipe),
            from_job=from_job,
            from_model=from_model,
            from_checkpoint=from_checkpoint,
            compare=compare,
            accept_data=accept_data,
            cache=cache,
            parameters=checked_values(parameters),
            **hardware,
        )

    def rollback(
        self,
        timeout: float | None = None,
        *,
        recipe: str | None = None,
        item: str | None = None,
        on_progress: Callable[[str], object] | None = None,
    ) -> RunResult:
        """Put the endpoint of `recipe` back on the model before the live one."""
        return self._start(None, None, None, recipe=_named(recipe), **self.rollback_input(item)).wait(
            timeout, on_progress=on_progress
        )

    def job(self) -> TrainingJob:
        job = TrainingJob(_ANY_JOB | {"RoleArn": self.training_role})
        return placed(job, (), self.output_path, force_output=True, tags=self.tags)

    def stages(self, job: TrainingJob) -> list[Stage]:
        if self.evaluation_gates:
            raise InvalidTemplate(
                "A RecipePipeline's gate cannot use an Evaluation. Name a metric of the jobs."
            )
        prefix = self.naming().prefix
        per_recipe = Expr("<<prefix>> & $lowercase(<<recipe>>)", prefix=f"{prefix}-", recipe=RECIPE)
        own = str(self.register).lower()
        registry = Registry(per_recipe, f"{prefix}-*") if self.register is True else Registry(own, own)
        release = ReleaseStages(
            deploy=True,
            endpoints=[f"{prefix}-*"],
            beat_live=True,
            smoke_tests=True,
            take_over=False,
            autoscaling=bool(self.serving and self.serving.autoscaling),
            registry=registry if self.register else None,
            approval=self.approval,
            before_model=[Repack(job)],
            key=self.serving.kms_key if self.serving else None,
            images=None,
            readable=[],
        )
        return [
            FindFileSystems({"EFS", "FSxLustre"}),
            *self._own_steps("Before Training", self.before_training, "TrainingFailed"),
            Sources(fingerprints=True, readable=self._readable()),
            Training(watch=Watch(self._all_rules(), [], self._limits(), gate_rule)),
            *self.after_training,
            *([OnlyIfServed(), *release.stages()] if self.deploy else []),
            *self._own_steps("After Deploy", self.after_deploy, "DeployFailed"),
        ]

    def variables(self, job: TrainingJob) -> Mapping[str, Any]:
        return {"gates": [], "serving": {"model": model_fields(job)}, "file_systems": {}}

    def recipe_variables(self, recipe: Recipe) -> dict[str, Any]:
        """What `Find Recipe` gives the machine for a recipe. Raises `InvalidTemplate` if it could not run."""
        given = recipe.job()
        check_is_known(f"Recipe {recipe.name}", given.request)
        # The machine puts in its own role and output path, so these need only be valid.
        stand_ins = {
            "RoleArn": "arn:aws:iam::000000000000:role/unused",
            "OutputDataConfig": {"S3OutputPath": self.output_path},
        }
        job, gates = TrainingJob(given.request | stand_ins, traits=given.traits), recipe.gates() or self.gates
        check_job(job, self._all_rules(), gates, self.fallback_instance_types)
        defaults = defaults_of(job)
        defaults["tags"] = [{"Key": RECIPE_TAG, "Value": recipe.name}]
        for key in stand_ins:
            del defaults["request"][key]
        serving = self._serving_of(recipe, job)
        data: dict[str, Any] | None = (
            serving_data(job, serving, self._endpoint_of(recipe, serving)) | {"model": {}}
            if serving
            else None
        )
        variables = {
            "defaults": defaults,
            "gates": [gate.to_dict() for gate in gates],
            "serving": data,
            "file_systems": file_systems_in(recipe.inputs),
        }
        if (size := size_when_built(variables)) > _LARGEST_RECIPE:
            raise InvalidTemplate(
                f"Recipe {recipe.name} takes {size:,} bytes, and a run has room for {_LARGEST_RECIPE:,}. "
                "Shorten its smoke tests or its hyperparameters."
            )
        return variables

    def _first_stages(self) -> list[Stage]:
        return [Prepare(), FindRecipe(self._readable()), CheckInput()]

    def _readable(self) -> list[str]:
        return [join("s3://", self.s3_bucket or BUCKET, f"/{self.name}/"), *self.reads]

    def _is_script_mode(self) -> bool:
        return True

    def _all_rules(self) -> list[Rule]:
        has_own = any(isinstance(rule, GateMissed) for rule in self.rules)
        return self.rules if has_own else [*self.rules, GateMissed(stop=True)]

    def _serving_of(self, recipe: Recipe, job: TrainingJob) -> Serving | None:
        if isinstance(recipe.serving, Batch):
            raise InvalidTemplate(f"Recipe {recipe.name} cannot have Batch serving. Give it a Serving.")
        if isinstance(recipe.serving, Serving) and recipe.serving.asynchronous:
            raise InvalidTemplate(f"Recipe {recipe.name} cannot be asynchronous. Use a TrainingPipeline.")
        if recipe.serving and not self.deploy:
            raise InvalidTemplate(f"Recipe {recipe.name} asks for serving, but {self.name} has deploy=False.")
        return (
            (self.serving or on_training_hardware(job)) if recipe.serving is True else recipe.serving or None
        )

    def _endpoint_of(self, recipe: Recipe, serving: Serving) -> str:
        """The machine's role covers only names that start with the pipeline's prefix."""
        prefix = f"{self.naming().prefix}-"
        name = serving.endpoint_name or prefix + recipe.name.lower()
        if not name.startswith(prefix) or serving.take_over:
            raise InvalidTemplate(
                f"Recipe {recipe.name}: an endpoint_name must start with {prefix!r}, and take_over is not allowed."
            )
        if serving.autoscaling and not (self.serving and self.serving.autoscaling):
            raise InvalidTemplate(
                f"Recipe {recipe.name} has autoscaling, which needs the serving of {self.name} to have some too."
            )
        if serving.kms_key and serving.kms_key != (self.serving and self.serving.kms_key):
            warnings.warn(
                f"Recipe {recipe.name} has a kms_key of its own. On AWS, grant the machine's role "
                "kms:CreateGrant and kms:DescribeKey on it, or its endpoint cannot be created.",
                stacklevel=4,
            )
        if len(name) > MAX_NAME:
            raise InvalidTemplate(
                f"Recipe {recipe.name} is served, so its name may have {MAX_NAME - len(prefix)} characters."
            )
        return name


def _named(recipe: str | None) -> str:
    if recipe is None:
        raise InvalidInput('Say which recipe, as in recipe="my-model".')
    return recipe
