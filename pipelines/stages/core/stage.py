"""What a stage is, and what it hands to the next."""

from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar, cast

from pipelines.asl.expressions import Expr
from pipelines.errors import InvalidTemplate

if TYPE_CHECKING:
    from pipelines.stages.core.builder import Builder


class StepId(Enum):
    """The names of the main states, which are those of `stepfunctions.template`."""

    Train = "Training"
    CreateModel = "Create Model"
    ConfigureEndpoint = "Configure Endpoint"
    Deploy = "Deploy"
    TrainPreprocessor = "Train Preprocessor"
    CreatePreprocessorModel = "Create Preprocessor Model"
    TransformInput = "Transform Input"
    CreatePipelineModel = "Create Pipeline Model"


class StageError(InvalidTemplate):
    """A mistake in the stage that is being built. The builder puts the stage's name in front."""


@dataclass(frozen=True)
class TrainedModel:
    """A model, as expressions that later states evaluate. Use `dataclasses.replace` to hand on a changed one."""

    artifact: Expr
    """Its S3 URI."""
    job_name: Expr
    """For a model that was promoted, the ARN of its version in the registry."""
    metrics: Expr
    """The last value of each of its job's metrics, by name."""
    data: Expr
    """The addresses of the data that its job read, as one string."""
    preprocessor: Expr | None = None
    """The definition of a container that serves in front of it."""


def is_promoted(job_name: Expr) -> Expr:
    return job_name.matches("^arn:")


class _NoModel:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise StageError(f"it reads model.{name}, but no stage before it trains a model.")


NO_MODEL = cast(TrainedModel, _NoModel())
"""What the stages before the first training get."""


class Stage:
    """One piece of a machine. A subclass overrides `add_to`."""

    state_prefix: str | None = None
    """Goes before the names of its states and variables, so that a machine can hold the stage twice."""
    notifies: ClassVar[bool] = False
    """Whether a template with this stage sends notifications by default."""

    def add_to(self, flow: "Builder", model: TrainedModel) -> TrainedModel:
        """Add the stage's states to `flow`, first to last, and return the model for the next stage."""
        raise StageError("it has no states. Override add_to(self, flow, model).")
