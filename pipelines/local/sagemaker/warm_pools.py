"""The status of warm pools. A local job starts at once anyway, so nothing is really kept."""

import math
from typing import Any

from pipelines.local.api import Request, invalid, unsupported
from pipelines.local.clock import Clock
from pipelines.local.sagemaker.records import Records

_KEEP_ALIVE = "KeepAlivePeriodInSeconds"
_HAND_OVER_SECONDS = 20
"""On AWS, a job that starts too soon after the last one's end does not get its pool."""


class WarmPools:
    def __init__(self, jobs: Records, clock: Clock) -> None:
        self._jobs, self._clock = jobs, clock

    def with_status(self, job: dict[str, Any]) -> dict[str, Any]:
        """A job's description. The status is stored only once the pool has been reused or released."""
        seconds = job["ResourceConfig"].get(_KEEP_ALIVE)
        if not seconds or "WarmPoolStatus" in job:
            return job
        if self._clock.now() < job.get("TrainingEndTime", math.inf) + _HAND_OVER_SECONDS:
            return job | {"WarmPoolStatus": {"Status": "InUse"}}
        is_kept = "BillableTimeInSeconds" in job and self._clock.now() < job["TrainingEndTime"] + seconds
        return job | {"WarmPoolStatus": {"Status": "Available" if is_kept else "Terminated"}}

    def reuse_for(self, request: Request) -> None:
        for job in filter(self._is_available, self._jobs.all()):
            if _must_match(job) == _must_match(request):
                status = {"Status": "Reused", "ReusedByJob": request["TrainingJobName"]}
                self._jobs.update(job["TrainingJobName"], WarmPoolStatus=status)
                return

    def update(self, request: Request) -> dict[str, Any]:
        """UpdateTrainingJob."""
        if other := request.keys() - {"TrainingJobName", "ResourceConfig"}:
            raise unsupported(f"{min(other)} in UpdateTrainingJob")
        with self._jobs.lock:
            job = self._jobs.describe(request)
            if not self._is_available(job):
                raise invalid("The keep-alive period can only be updated while the warm pool is Available.")
            resources = job["ResourceConfig"] | request.get("ResourceConfig", {})
            status = None if resources[_KEEP_ALIVE] else {"Status": "Terminated"}
            self._jobs.update(job["TrainingJobName"], ResourceConfig=resources, WarmPoolStatus=status)
        return {"TrainingJobArn": job["TrainingJobArn"]}

    def _is_available(self, job: dict[str, Any]) -> bool:
        return bool(self.with_status(job).get("WarmPoolStatus", {}).get("Status") == "Available")


def _must_match(job: Request) -> list[Any]:
    hardware = {key: value for key, value in job["ResourceConfig"].items() if key != _KEEP_ALIVE}
    others = ("RoleArn", "VpcConfig", "EnableInterContainerTrafficEncryption", "EnableNetworkIsolation")
    return [hardware, *(job.get(key) or None for key in (*others, "EnableManagedSpotTraining"))]
