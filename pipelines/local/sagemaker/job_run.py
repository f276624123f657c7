"""One training job, from its start to its artifact."""

import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipelines.constants import TRAINING_LOGS
from pipelines.local.container import ContainerProcess
from pipelines.local.container.runtime import free_port
from pipelines.local.faults.jobs import SpotInterruption
from pipelines.local.sagemaker.host_run import HostRun
from pipelines.local.sagemaker.job_faults import JobFaults
from pipelines.local.sagemaker.metrics import FinalMetrics
from pipelines.local.sagemaker.records import Backends, Records
from pipelines.local.sagemaker.threaded_jobs import JobThread
from pipelines.local.sagemaker.training_host import TrainingHost, host_names
from pipelines.specs.aws.uploads import files_under


@dataclass(frozen=True)
class JobListener:
    """How a tuning job follows one of its trials."""

    on_output: Callable[[Sequence[str]], None] = lambda lines: None
    on_end: Callable[[], None] = lambda: None


class JobRun(JobThread):
    grace_seconds = 120

    def __init__(
        self, backends: Backends, records: Records, name: str, job_faults: JobFaults, listener: JobListener
    ) -> None:
        super().__init__(backends, records, name)
        self._job_faults, self._listener = job_faults, listener
        self._runs: list[HostRun] = []
        self._stopped_as = "Stopped"
        """The last `SecondaryStatus`, if the job is stopped."""
        self._interruption: SpotInterruption | None = None

    def _run_job(self) -> str | None:
        metrics = FinalMetrics(
            self._job["AlgorithmSpecification"].get("MetricDefinitions", []), self._backends.clock
        )
        if self._job_faults.ending:
            status, reason = self._job_faults.ending
            if status == "Stopped":
                self._stop_as(reason)
            return reason
        hosts = [TrainingHost(self._job, name, self._folder / name) for name in host_names(self._job)]
        self._enter("Downloading", TrainingStartTime=self._began)
        self._job_faults.before_script([host.name for host in hosts], self._enter, self._idle)
        if self.is_stopping:
            return None
        failed = self._run_hosts(hosts, metrics)
        if interruption := self._interruption:
            self._interruption, self._runs = None, []
            shutil.rmtree(self._folder)
            self._enter("Interrupted")
            self._idle(max(interruption.seconds, 1))  # A log stream is named after its second.
            if self.is_stopping:
                return None
            failed = self._run_hosts(hosts, metrics)
        self._results["FinalMetricDataList"] = metrics.values() or None

        self._enter("Uploading")
        self._upload(hosts, with_model=failed is None)
        return failed.failure_reason() if failed else None

    def _run_hosts(self, hosts: list[TrainingHost], metrics: FinalMetrics) -> HostRun | None:
        """Returns the host that failed, if any."""
        self._runs = [HostRun(self._backends, host) for host in hosts]
        self._enter("Training")
        port = free_port()
        for run in self._runs:
            self._start(run, metrics.scan, port)
        running = {run.container: run for run in self._runs if run.container}
        failed = self._supervise(list(running), ContainerProcess.terminate, self._keep_up)
        for run in self._runs:
            run.close()
            run.sync_checkpoints(is_last=True)
        return running[failed] if failed else None

    def _keep_up(self) -> None:
        for run in self._runs:
            run.check_pipes()
            run.sync_checkpoints()

    def _idle(self, seconds: float) -> None:
        """Let time pass with no process running, so that the clock may jump."""
        clock = self._backends.clock
        until = min(clock.now() + seconds, self._deadline)
        clock.add_actors(1)
        clock.end(self._work)
        while clock.now() < until and not self.is_stopping:
            clock.wait(until - clock.now(), lambda: self.is_stopping)
        self._work = clock.begin(is_job=True)
        clock.add_actors(-1)
        if clock.now() >= self._deadline:
            self._run_out_of_time()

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

    def _upload(self, hosts: list[TrainingHost], *, with_model: bool) -> None:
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
        if with_model and (model or not self.is_stopping):
            self._results["ModelArtifacts"] = {"S3ModelArtifacts": store("model", model)}

    def _enter(self, secondary_status: str, **fields: Any) -> None:
        with self._records.lock:
            self._records.update(
                self.name, SecondaryStatus="Stopping" if self.is_stopping else secondary_status, **fields
            )

    def _run_out_of_time(self) -> None:
        self._stop_as("MaxRuntimeExceeded")

    def _stop_as(self, secondary_status: str) -> None:
        with self._records.lock:
            if not self.is_stopping:
                self._stopped_as = secondary_status
                self.stop()

    def _status(self, status: str) -> dict[str, Any]:
        return {
            "TrainingJobStatus": status,
            "SecondaryStatus": self._stopped_as if status == "Stopped" else status,
        }

    def _end_processes(self) -> None:
        for run in self._runs:
            run.close()

    def _finish(self, failure: str | None) -> None:
        seconds = math.ceil(self._backends.clock.now() - self._began) or 1
        self._results |= self._job_faults.rule_statuses(ended=True) | {
            "TrainingTimeInSeconds": seconds,
            "BillableTimeInSeconds": None if self._job_faults.ending else seconds,
        }
        try:
            super()._finish(failure)
        finally:
            self._listener.on_end()


def _files(folders: Sequence[Path | None]) -> dict[str, Path]:
    """SageMaker merges the hosts' folders into one artifact."""
    return {name: path for each in folders if each and each.is_dir() for name, path in files_under(each)}
