"""What training, processing and transform jobs share: each runs on a thread of its own, which records its end."""

import math
import re
import shutil
import threading
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from pipelines.local.api import Request, invalid
from pipelines.local.aws.s3 import StorageError
from pipelines.local.container import ContainerProcess
from pipelines.local.sagemaker.records import Backends, Records, RecordType
from pipelines.local.sagemaker.served_model import StartupFailed
from pipelines.local.sagemaker.training_host import CannotRunLocally
from pipelines.resource_kinds import ResourceKind

MAX_REASON = 1024
_CLOSING_SECONDS = 2


def side_job_type(kind: ResourceKind) -> RecordType:
    """AWS has the same texts for processing jobs and for transform jobs."""
    return RecordType(
        kind,
        f"{kind.name}Summaries",
        missing="Could not find requested job with name {arn}",
        exists="Job name must be unique within an AWS account and region, and a job with this name already "
        "exists ({arn})",
        exists_code="ResourceInUse",
    )


class JobThread(threading.Thread):
    grace_seconds: ClassVar[float] = 0
    """From the signal to stop until SIGKILL."""

    def __init__(self, backends: Backends, records: Records, name: str) -> None:
        super().__init__(name=name, daemon=True)
        self._backends, self._records, self._job = backends, records, records.get(name)
        self._folder = backends.root / "work" / records.kind.arn_type / name
        self._status_field = f"{records.kind.name}Status"
        self._began, self._kill_at = backends.clock.now(), math.inf
        self._deadline = self._began + self._job.get("StoppingCondition", {}).get(
            "MaxRuntimeInSeconds", 86_400
        )
        self._results: dict[str, Any] = {}
        """What the job's description gains at its end."""
        self._work = backends.clock.begin(is_job=True)

    @property
    def is_stopping(self) -> bool:
        return self._kill_at < math.inf

    def stop(self) -> None:
        """Does nothing if the job has ended, or is stopping already."""
        with self._records.lock:
            if self._records.get(self.name)[self._status_field] == "InProgress":
                self._kill_at = self._backends.clock.now() + self.grace_seconds
                self._records.update(self.name, **self._status("Stopping"))

    def shut_down(self) -> None:
        """Stop the job soon, because the cloud is closing."""
        self.stop()
        self._kill_at = min(self._kill_at, self._backends.clock.now() + _CLOSING_SECONDS)

    def run(self) -> None:
        try:
            failure = self._run_job()
        except CannotRunLocally as error:
            failure = f"ClientError: The local cloud cannot run this job. {error}"
        except (StartupFailed, StorageError, OSError, ValueError, re.error) as error:
            failure = f"ClientError: {error}"
        except Exception as error:  # Otherwise the job would stay InProgress, and its run would hang.
            failure = f"InternalServerError: {error!r}"
        try:
            self._end_processes()
            shutil.rmtree(self._folder, ignore_errors=True)
            self._finish(failure)
        finally:
            self._backends.clock.end(self._work)

    def _run_job(self) -> str | None:
        """Returns the `FailureReason`, or None."""
        raise NotImplementedError

    def _end_processes(self) -> None:
        raise NotImplementedError

    def _status(self, status: str) -> dict[str, Any]:
        """The fields that say so."""
        return {self._status_field: status}

    def _run_out_of_time(self) -> None:
        self.stop()

    def _finish(self, failure: str | None) -> None:
        self._results[f"{self._records.kind.name.removesuffix('Job')}EndTime"] = self._backends.clock.now()
        with self._records.lock:
            status = "Stopped" if self.is_stopping else "Failed" if failure else "Completed"
            reason = failure[:MAX_REASON] if failure and status == "Failed" else None
            self._records.update(self.name, FailureReason=reason, **self._status(status), **self._results)

    def _supervise(
        self,
        processes: Sequence[ContainerProcess],
        signal: Callable[[ContainerProcess], None],
        after_each_look: Callable[[], None] = lambda: None,
    ) -> ContainerProcess | None:
        """Wait until every process has ended, or one has failed. Returns that one. `signal` asks one to stop."""
        clock, running, were_asked = self._backends.clock, list(processes), False
        while running:
            if clock.now() > self._deadline:
                self._run_out_of_time()
            if self.is_stopping and not were_asked:
                were_asked = True
                for process in running:
                    signal(process)
            for process in list(running):
                if clock.now() > self._kill_at:
                    process.kill()
                code = process.wait(0.02)
                if process.output_error:
                    raise process.output_error
                after_each_look()
                if code and not self.is_stopping:
                    return process
                if code is not None:
                    running.remove(process)
        return None


class ThreadedJobs:
    """The API of one kind of job."""

    def __init__(self, backends: Backends, record_type: RecordType, **when_stopped: str) -> None:
        self._backends, self.records = backends, Records(backends, record_type)
        self._threads: dict[str, JobThread] = {}
        self.records.stop_interrupted_jobs(**when_stopped)

    def stop(self, request: Request) -> dict[str, Any]:
        kind = self.records.kind
        with self.records.lock:
            job = self.records.describe(request)
            if (status := job[f"{kind.name}Status"]) != "InProgress":
                noun = kind.arn_type.replace("-", " ")
                raise invalid(f"The request was rejected because the {noun} is in status {status}.")
            self._check_stop(job)
            self.interrupt(request[kind.name_field])
        return {}

    def interrupt(self, name: str) -> None:
        """Stop a job, unless it has ended."""
        if thread := self._threads.get(name.lower()):
            thread.stop()

    def close(self) -> None:
        threads = list(self._threads.values())
        for each in threads:
            each.shut_down()
        for each in threads:
            each.join()

    def _check_stop(self, job: Request) -> None:
        """Raises if this running job cannot be stopped."""

    def _start(self, thread: JobThread) -> None:
        alive = {key: each for key, each in self._threads.items() if each.is_alive()}
        self._threads = alive | {thread.name.lower(): thread}
        thread.start()
