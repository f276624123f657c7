"""What is known about a job besides its log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class JobFacts:
    status: str = "InProgress"
    secondary_status: str = "Training"
    failure_reason: str = ""
    training_seconds: float = 0
    silent_seconds: float = 0
    """Since the last log event, while the job is `Training`."""
    caught_up: bool = True
    """Whether the log has been read to its present end."""
    instance_type: str = ""
    hyperparameters: Mapping[str, str] = field(default_factory=dict)
    gpu_utilization: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """By host, a value a minute, oldest first. CloudWatch sums over GPUs, so four can reach 400."""

    @property
    def is_training(self) -> bool:
        return self.status == "InProgress" and self.secondary_status == "Training"

    @property
    def has_completed(self) -> bool:
        """The job ended well and all of its log has been read."""
        return self.status == "Completed" and self.caught_up
