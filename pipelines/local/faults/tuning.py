"""Faults of tuning jobs. A trial is a training job, so the faults of those strike trials too."""

from dataclasses import KW_ONLY, dataclass

from pipelines.local.faults.fault import Fault


@dataclass(eq=False)
class TuningFails(Fault):
    """The tuning job fails with this `FailureReason` once `trials` trials have ended."""

    reason: str = "InternalServerError: We encountered an internal error. Please try again."
    trials: int = 0


@dataclass(eq=False)
class TrialStopRefused(Fault):
    """StopTrainingJob is refused for a trial, as it may be on AWS. This lasts unless `times` is given."""

    _: KW_ONLY
    times: int | None = None
