"""The kinds of SageMaker resource that a run creates. Stages, the clean-up and the local cloud share this table."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class ResourceKind:
    name: str
    """The API's word, as in CreateTrainingJob and TrainingJobName."""

    @property
    def is_job(self) -> bool:
        return self.name.endswith("Job")

    @property
    def arn_type(self) -> str:
        """As in `training-job/<name>`."""
        return re.sub("(?<=[a-z])(?=[A-Z])", "-", self.name).lower()

    @property
    def name_field(self) -> str:
        return f"{self.name}Name"

    @property
    def removal(self) -> str:
        """The operation after which it costs nothing."""
        return f"{'Stop' if self.is_job else 'Delete'}{self.name}"

    @property
    def log_group(self) -> str:
        """Of a job."""
        return f"/aws/sagemaker/{self.name}s"

    @property
    def sync_rule(self) -> str:
        """The event rule that Step Functions makes to wait for a `.sync` job."""
        return f"StepFunctionsGetEventsForSageMaker{self.name.removeprefix('HyperParameter')}sRule"


TRAINING_JOB = ResourceKind("TrainingJob")
TUNING_JOB = ResourceKind("HyperParameterTuningJob")
PROCESSING_JOB = ResourceKind("ProcessingJob")
TRANSFORM_JOB = ResourceKind("TransformJob")
ENDPOINT = ResourceKind("Endpoint")
ENDPOINT_CONFIG = ResourceKind("EndpointConfig")
MODEL = ResourceKind("Model")

KINDS = {
    kind.name: kind
    for kind in (TUNING_JOB, TRAINING_JOB, PROCESSING_JOB, TRANSFORM_JOB, ENDPOINT, ENDPOINT_CONFIG, MODEL)
}
"""In the order of their removal: an endpoint needs its config and model until it is gone."""

WARM_POOL = ResourceKind("WarmPool")
"""The instances that a training job keeps after its end. It has that job's name, and no API of its own."""
