"""Faults of training jobs. `times` and `after` count jobs."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from pipelines.local.faults.fault import Fault


class JobEnds(Fault):
    """The job ends before its script starts."""

    def applies_to(self, job: Mapping[str, Any]) -> bool:
        return True

    def ending(self) -> tuple[str, str]:
        """The job's status, and its `FailureReason` if `Failed` or its `SecondaryStatus` if `Stopped`."""
        raise NotImplementedError


@dataclass(eq=False)
class JobFails(JobEnds):
    """The job fails with this `FailureReason`."""

    reason: str

    def ending(self) -> tuple[str, str]:
        return "Failed", self.reason


@dataclass(eq=False)
class InternalError(JobFails):
    reason: str = "InternalServerError: We encountered an internal error. Please try again."


@dataclass(eq=False)
class OutOfHostMemory(JobFails):
    reason: str = (
        "ClientError: Please use an instance type with more memory, or reduce the size of job data "
        "processed on an instance."
    )


@dataclass(eq=False)
class OutOfGpuMemory(JobFails):
    reason: str = (
        "AlgorithmError: ExecuteUserScriptError:\nExitCode 1\n"
        'ErrorMessage "RuntimeError: CUDA out of memory. Tried to allocate 2.87 GiB"'
    )


@dataclass(eq=False)
class OutOfDisk(JobFails):
    reason: str = "ClientError: Data download failed:Insufficient disk space"


@dataclass(eq=False)
class NoCapacity(JobEnds):
    """AWS has no instance for the job: of any type, or only none of `instance_type`."""

    instance_type: str | None = None

    def applies_to(self, job: Mapping[str, Any]) -> bool:
        return self.instance_type in (None, job["ResourceConfig"].get("InstanceType"))

    def ending(self) -> tuple[str, str]:
        return "Failed", (
            "CapacityError: Unable to provision requested ML compute capacity. "
            "Please retry using a different ML instance type."
        )


class SpotUnavailable(JobEnds):
    """A spot job waits for capacity until its time is up."""

    def applies_to(self, job: Mapping[str, Any]) -> bool:
        return bool(job.get("EnableManagedSpotTraining"))

    def ending(self) -> tuple[str, str]:
        return "Stopped", "MaxWaitTimeExceeded"


class TimeLimit(JobEnds):
    """The job reaches its `MaxRuntimeInSeconds`."""

    def ending(self) -> tuple[str, str]:
        return "Stopped", "MaxRuntimeExceeded"


class StoppedByPerson(JobEnds):
    """Somebody stops the job in the console."""

    def ending(self) -> tuple[str, str]:
        return "Stopped", "Stopped"


@dataclass(eq=False)
class Prints(Fault):
    """The job's log starts with `text`, before the script's own output."""

    text: str


@dataclass(eq=False)
class Silence(Fault):
    """The job trains in silence for `seconds` before its script starts. They take no real time."""

    seconds: float


@dataclass(eq=False)
class SpotInterruption(Fault):
    """A spot job is `Interrupted` for `seconds`, and then starts again with new log streams.

    With `at`, the script is killed at the first line of its log that holds this text. Only its checkpoints remain.
    """

    seconds: float = 600
    at: str | None = None


@dataclass(eq=False)
class LateLogs(Fault):
    """What a script prints reaches CloudWatch `seconds` later. This lasts unless `times` is given."""

    seconds: float
    _: KW_ONLY
    times: int | None = None


@dataclass(eq=False)
class LateMetrics(Fault):
    """The first `descriptions` replies of DescribeTrainingJob after the job's end lack `FinalMetricDataList`.

    With None, the list never appears.
    """

    descriptions: int | None = 1


@dataclass(eq=False)
class GpuUtilization(Fault):
    """For a day, CloudWatch reports `percent` for each host: the sum over its GPUs, as on AWS."""

    percent: float


@dataclass(eq=False)
class DebuggerFinding(Fault):
    """The Debugger or profiler rule of this name gets `status`, `delay` seconds after the job's creation.

    With no such fault a rule ends in `Error`, because only AWS can evaluate it.
    """

    rule: str
    status: str = "IssuesFound"
    delay: float = 0
