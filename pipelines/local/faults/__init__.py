"""Failures of AWS that `LocalCloud.inject()` can simulate."""

from pipelines.local.faults.calls import (
    Denied,
    EmptyLogPages,
    LostReply,
    QuotaExceeded,
    ServerError,
    Throttle,
)
from pipelines.local.faults.endpoints import AlarmFires, EndpointFails, EndpointQuota
from pipelines.local.faults.fault import Fault
from pipelines.local.faults.jobs import (
    DebuggerFinding,
    GpuUtilization,
    InternalError,
    JobFails,
    LateLogs,
    LateMetrics,
    NoCapacity,
    OutOfDisk,
    OutOfGpuMemory,
    OutOfHostMemory,
    Prints,
    Silence,
    SpotInterruption,
    SpotUnavailable,
    StoppedByPerson,
    TimeLimit,
)
from pipelines.local.faults.tuning import TrialStopRefused, TuningFails

__all__ = [
    "AlarmFires",
    "DebuggerFinding",
    "Denied",
    "EmptyLogPages",
    "EndpointFails",
    "EndpointQuota",
    "Fault",
    "GpuUtilization",
    "InternalError",
    "JobFails",
    "LateLogs",
    "LateMetrics",
    "LostReply",
    "NoCapacity",
    "OutOfDisk",
    "OutOfGpuMemory",
    "OutOfHostMemory",
    "Prints",
    "QuotaExceeded",
    "ServerError",
    "Silence",
    "SpotInterruption",
    "SpotUnavailable",
    "StoppedByPerson",
    "Throttle",
    "TimeLimit",
    "TrialStopRefused",
    "TuningFails",
]
