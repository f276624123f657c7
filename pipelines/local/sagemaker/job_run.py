"""One training job, from its start to its artifact."""

import math
import re
import shutil
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipelines.constants import TRAINING_LOGS
from pipelines.local.aws.s3 import StorageError
from pipelines.local.container.runtime import free_port
from pipelines.local.faults.jobs import SpotInterruption
from pipelines.local.sagemaker.host_run import HostRun
from pipelines.local.sagemaker.job_faults import JobFaults
from pipelines.local.sagemaker.metrics import FinalMetrics
from pipelines.local.sagemaker.records import Backends, Records
from pipelines.local.sagemaker.training_host import CannotRunLocally, TrainingHost, host_names
from pipelines.specs.aws.uploads import files_under

_GRACE_SECONDS = 120
_MAX_REASON = 1024


@dataclass(frozen=True)
class JobListener:
    """How a tuning job follows one of its trials."""

    on_output: Callable[[Sequence[str]], None] = lambda lines: None
    on_end: Callable[[], None] = lambda: None


class JobRun(threading.Thread):
    """The thread that runs a job and records each change of its status. The constructor starts it."""

    def __init__(
        self, backends: Backends, records: Records, name: str, job_faults: JobFaults, listener: JobListener
    ) -> None:
        super().__init__(name=name, daemon=True)
        self._backends, self._records, self._job = backends, records, records.get(name)
        self._folder = backends.root / "work" / "jobs" / name
        self._runs: list[HostRun] = []
        self._stopped_as: str | None = None
        self._interruption: SpotInterruption | None = None
        self._kill_at = math.inf
        self._began = backends.clock.now()
        limits = self._job.get("StoppingCondition", {})
        self._deadline = self._began + limits.get("MaxRuntimeInSeconds", 86_400)
        self._job_faults, self._listener = job_faults, listener
        self._work = backends.clock.begin(is_job=True)
        self.start()

    def stop(self, secondary_status: str) -> None:
        """SIGTERM now, and SIGKILL after two minutes."""
        with self._records.lock:
            if self._stopped_as is None and self._records.get(self.name)["TrainingJobStatus"] == "InProgress":
                self._stopped_as, self._kill_at = (
                    secondary_status,
                    self._backends.clock.now() + _GRACE_SECONDS,
                )
                self._records.update(self.name, TrainingJobStatus="Stopping", SecondaryStatus="Stopping")

    def shut_down(self) -> None:
        """Stop the job because the cloud is closing. SIGKILL follows after two seconds."""
        self.stop("Stopped")
        self._kill_at = min(self._kill_at, self._backends.clock.now() + 2)

    def run(self) -> None:
        fields: dict[str, Any] = {}
        try:
            failure = self._train(fields)
        except CannotRunLocally as error:
            failure = f"ClientError: The local cloud cannot run this job. {error}"
        except (StorageError, OSError, re.error, ValueError) as error:
            failure = f"ClientError: {error}"
        except Exception as error:  # Otherwise the job would stay InProgress, and its run would hang.
            failure = f"InternalServerError: {error!r}"
        for run in self._runs:
            run.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        try:
            self._finish(failure, fields)
        finally:
            try:
                self._listener.on_end()
            finally:
                self._backends.clock.end(self._work)

    def _train(self, fields: dict[str, Any]) -> str | None:
        """Run the job, and add its results to `fields`. Returns the `FailureReason`, or None."""
        metrics = FinalMetrics(
            self._job["AlgorithmSpecification"].get("MetricDefinitions", []), self._backends.clock
        )
        if self._job_faults.ending:
            status, reason = self._job_faults.ending
            self._stopped_as = reason if status == "Stopped" else None
            return reason
        hosts = [TrainingHost(self._job, name, self._folder / name) for name in host_names(self._job)]
        self._enter("Downloading", TrainingStartTime=self._began)
        self._job_faults.before_script([host.name for host in hosts], self._enter, self._idle)
        if self._stopped_as:
            return None
        failed = self._run_hosts(hosts, metrics)
        if interruption := self._interruption:
            self._interruption, self._runs = None, []
            shutil.rmtree(self._folder)
            self._enter("Interrupted")
            self._idle(max(interruption.seconds, 1))  # A log stream is named after its second.
            if self._stopped_as:
                return None
            failed = self._run_hosts(hosts, metrics)
        fields["FinalMetricDataList"] = metrics.values() or None

        self._enter("Uploading")
        self._upload(hosts, fields, with_model=failed is None)
        return failed.failure_reason() if failed else None

    def _run_hosts(self, hosts: list[TrainingHost], metrics: FinalMetrics) -> HostRun | None:
        """Returns the host that failed, if any."""
        self._runs = [HostRun(self._backends, host) for host in hosts]
        self._enter("Training")
        port = free_port()
        for run in self._runs:
            self._start(run, metrics.scan, port)
        failed = self._supervise()
        for run in self._runs:
            run.close()
            run.sync_checkpoints(is_last=True)
        return failed

    def _idle(self, seconds: float) -> None:
        """Let time pass with no process running, so that the clock may jump."""
        clock = self._backends.clock
        until = min(clock.now() + seconds, self._deadline)
        clock.add_actors(1)
        clock.end(self._work)
        while clock.now() < until and not self._stopped_as:
            clock.wait(until - clock.now(), lambda: bool(self._stopped_as))
        self._work = clock.begin(is_job=True)
        clock.add_actors(-1)
        if clock.now() >= self._deadline:
            self.stop("MaxRuntimeExceeded")

    def _start(self, run: HostRun, scan: Callable[[Sequence[str]], None], port: int) -> None:
        name = f"{self.name}/{run.host.name}-{int(self._backends.clock.now())}"
        stream = self._backends.logs.stream(TRAINING_LOGS, name)

        def on_output(lines: list[str]) -> None:
            if interruption := self._job_faults.interruption_in(lines):
                self._interruption = interruption
                for each in self._runs:
                    if each.container:
                        each.container.kill()
            stream.append(lines, self._job_faults.log_delay)
            scan(lines)
            self._listener.on_output(lines)

        run.start(stream.append, on_output, port)

    def _supervise(self) -> HostRun | None:
        """Wait until every host has ended or one has failed. Returns the failed host, if any."""
        running, terminated = {run: run.container for run in self._runs if run.container}, False
        while running and not self._interruption:
            if self._backends.clock.now() > self._deadline:
                self.stop("MaxRuntimeExceeded")
            signal_now, terminated = self._stopped_as and not terminated, bool(self._stopped_as)
            for container in running.values() if signal_now else ():
                container.terminate()
            for run, container in list(running.items()):
                if self._backends.clock.now() > self._kill_at:
                    container.kill()
                if (code := run.poll(0.02)) is not None:
                    del running[run]
                    if code != 0 and not self._stopped_as:
                        return run
        return None

    def _upload(self, hosts: list[TrainingHost], fields: dict[str, Any], *, with_model: bool) -> None:
        objects, output = self._backends.objects, self._job["OutputDataConfig"]
        prefix = f"{output['S3OutputPath'].rstrip('/')}/{self.name}/output"

        def store(name: str, files: dict[str, Path]) -> str:
            if output.get("CompressionType") == "NONE":
                objects.store_files(f"{prefix}/{name}", files)
                return f"{prefix}/{name}"
            objects.store_archive(f"{prefix}/{name}.tar.gz", files)
            return f"{prefix}/{name}.tar.gz"

        if board := self._job.get("TensorBoardOutputConfig"):
            uri = f"{board['S3OutputPath'].rstrip('/')}/{self.name}/tensorboard-output"
            objects.store_files(uri, _files([host.tensorboard_dir for host in hosts]))
        if data := _files([host.output_dir / "data" for host in hosts]):
            store("output", data)
        model = _files([host.model_dir for host in hosts])
        if with_model and (model or not self._stopped_as):
            fields["ModelArtifacts"] = {"S3ModelArtifacts": store("model", model)}

    def _enter(self, secondary_status: str, **fields: Any) -> None:
        with self._records.lock:
            self._records.update(
                self.name, SecondaryStatus="Stopping" if self._stopped_as else secondary_status, **fields
            )

    def _finish(self, failure: str | None, fields: dict[str, Any]) -> None:
        now = self._backends.clock.now()
        seconds = math.ceil(now - self._began) or 1
        with self._records.lock:
            status = "Stopped" if self._stopped_as else "Failed" if failure else "Completed"
            self._records.update(
                self.name,
                TrainingJobStatus=status,
                SecondaryStatus=self._stopped_as or status,
                FailureReason=failure[:_MAX_REASON] if failure and status == "Failed" else None,
                TrainingEndTime=now,
                TrainingTimeInSeconds=seconds,
                BillableTimeInSeconds=None if self._job_faults.ending else seconds,
                **self._job_faults.rule_statuses(ended=True),
                **fields,
            )


def _files(folders: Sequence[Path | None]) -> dict[str, Path]:
    """SageMaker merges the hosts' folders into one artifact."""
    return {name: path for each in folders if each and each.is_dir() for name, path in files_under(each)}
