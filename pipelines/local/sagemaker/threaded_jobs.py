"""What the APIs of processing jobs and of transform jobs share."""

from typing import Any, Protocol

from pipelines.local.api import Request, invalid
from pipelines.local.sagemaker.records import Backends, Records, RecordType


class JobThread(Protocol):
    def stop(self) -> None: ...
    def is_alive(self) -> bool: ...
    def join(self) -> None: ...


class ThreadedJobs:
    """Jobs of one kind, each of which runs on a thread of its own."""

    def __init__(self, backends: Backends, record_type: RecordType) -> None:
        self._backends, self.records = backends, Records(backends, record_type)
        self._threads: dict[str, JobThread] = {}
        self.records.stop_interrupted_jobs()

    def stop(self, request: Request) -> dict[str, Any]:
        kind = self.records.kind
        with self.records.lock:
            if (status := self.records.describe(request)[f"{kind.name}Status"]) != "InProgress":
                noun = kind.arn_type.replace("-", " ")
                raise invalid(f"The request was rejected because the {noun} is in status {status}.")
            self._threads[request[kind.name_field].lower()].stop()
        return {}

    def close(self) -> None:
        threads = list(self._threads.values())
        for each in threads:
            each.stop()
        for each in threads:
            each.join()

    def _add(self, name: str, thread: JobThread) -> None:
        self._threads = {key: each for key, each in self._threads.items() if each.is_alive()} | {
            name.lower(): thread
        }
