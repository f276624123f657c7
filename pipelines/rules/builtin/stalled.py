"""Rules for a job that is paid for but does little."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.instances import gpu_count
from pipelines.rules.repairs.repair import Repair
from pipelines.rules.rule import Finding, Rule
from pipelines.rules.validation import positive, whole


class Stalled(Rule):
    """No host has printed anything for `seconds` of training.

    A progress bar reaches CloudWatch only when its line ends, so allow more than the longest epoch.
    """

    def __init__(
        self,
        repair: Repair | Sequence[Repair] = (),
        *,
        seconds: float = 1800,
        stop: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(repair, stop=stop, name=name)
        self.seconds = positive(self.name, "seconds", seconds)

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"seconds": self.seconds}

    def check_job(self, job: JobFacts) -> Finding | None:
        if job.is_training and job.caught_up and job.silent_seconds >= self.seconds:
            return self.finding(f"the job has printed nothing for {job.silent_seconds:.0f} seconds")
        return None


class LowGpuUtilization(Rule):
    """A host's GPUs were busy less than `percent` of the time, in each of the last `minutes` minutes."""

    needs_gpu_metrics = True

    def __init__(
        self,
        repair: Repair | Sequence[Repair] = (),
        *,
        percent: float = 30,
        minutes: int = 15,
        stop: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(repair, stop=stop, name=name)
        self.percent = positive(self.name, "percent", percent, at_most=100)
        self.minutes = whole(self.name, "minutes", minutes)

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"percent": self.percent, "minutes": self.minutes}

    def check_job(self, job: JobFacts) -> Finding | None:
        gpus = gpu_count(job.instance_type)
        if not gpus or not job.is_training:
            return None
        for host, sums in job.gpu_utilization.items():
            recent = [value / gpus for value in sums[-self.minutes :]]
            if len(recent) == self.minutes and all(value < self.percent for value in recent):
                return self.finding(
                    f"GPU utilization on {host} averaged {fmean(recent):.0f}% over {gpus} "
                    f"GPU{'s' * (gpus > 1)} in the last {self.minutes} minutes"
                )
        return None
