"""What a stage is, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from pipelines.asl.states import Route, State
from pipelines.specs.aws.permissions import arn
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.names import Naming
from pipelines.stages.ending import Ending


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
class Context:
    """What all the stages of one machine share. The job's request has its channels, tags and output path.

    Stages are built last to first, so an early one finds here what the later ones have put in.
    """

    job: TrainingJob
    naming: Naming
    ending: Ending
    required_keys: Sequence[str] = ()
    """Keys that the input must have, and that a stage of their own checks."""
    variables: dict[str, Any] = field(default_factory=dict)
    """What variables hold when a run starts."""
    shortcuts: dict[str, Route] = field(default_factory=dict)
    """Keys of the input that take a run straight to a later stage."""
    own_keys: set[str] = field(default_factory=set)
    """Keys of the input that the user's own steps read."""

    def declare(self, variables: Mapping[str, Any]) -> None:
        self.variables.update(variables)

    def name_patterns(self, original_prefix: str = "") -> list[str]:
        """Wildcards for every name that a run may give to a resource."""
        return [f"{self.naming.prefix}*", *([f"{original_prefix}*"] if self.naming.original_names else [])]

    def scope(self, resource_type: str, original_prefix: str = "") -> list[str]:
        """The ARNs of this pipeline's SageMaker resources of one type."""
        return [arn("sagemaker", f"{resource_type}/{name}") for name in self.name_patterns(original_prefix)]


class Stage(ABC):
    """One piece of a machine."""

    @abstractmethod
    def build(self, context: Context, then: State) -> State:
        """Make the stage's states, which lead to `then` if all goes well, and return the first."""
