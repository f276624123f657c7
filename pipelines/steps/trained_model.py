"""The model that one stage hands to the next."""

from dataclasses import dataclass
from enum import Enum
from typing import Any, cast

from pipelines.asl.expressions import Expr
from pipelines.graph.flow import StageError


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
    to_release: Expr | None = None
    """The input of a run that releases it whatever is live, where `from_job` cannot."""


def is_promoted(job_name: Expr) -> Expr:
    return job_name.matches("^arn:")


class _NoModel:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise StageError(f"it reads model.{name}, but no stage before it trains a model.")


NO_MODEL = cast(TrainedModel, _NoModel())
"""What the stages before the first training get."""
