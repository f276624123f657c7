"""Processing jobs: the request's own command runs on each host, with its inputs and outputs as folders."""

import json
import math
import os
import shutil
import threading
from pathlib import Path, PurePosixPath
from typing import Any

from pipelines.local.api import Request
from pipelines.local.aws.s3 import StorageError, lay_out
from pipelines.local.container import ContainerProcess, opt_ml, runtime
from pipelines.local.faults.calls import QuotaExceeded
from pipelines.local.sagemaker.records import Backends, Records, RecordType
from pipelines.local.sagemaker.threaded_jobs import ThreadedJobs
from pipelines.local.sagemaker.training_host import OPT_ML, CannotRunLocally
from pipelines.resource_kinds import PROCESSING_JOB

_PROCESSING = RecordType(
    PROCESSING_JOB,
    "ProcessingJobSummaries",
    missing="Could not find requested job with name {arn}",
    exists="Job name must be unique within an AWS account and region, and a job with this name already "
    "exists ({arn})",
    exists_code="ResourceInUse",
)
_SDK_STARTER = "processing/input/entrypoint/runproc.sh"
"""The script that a FrameworkProcessor generates."""
_MAX_HOSTS = 32
_MAX_MESSAGE = 1024
# AWS does not say how long a job has between SIGINT and SIGKILL.
_GRACE_SECONDS = 5


class ProcessingJobs(ThreadedJobs):
    def __init__(self, backends: Backends) -> None:
        super().__init__(backends, _PROCESSING)

    def create(self, request: Request) -> dict[str, Any]:
        name, cluster = request["ProcessingJobName"], request["ProcessingResources"]["ClusterConfig"]
        with self.records.lock:
            self.records.check_free(name)
            if quota := self._backends.faults.take(QuotaExceeded):
                raise quota.error(cluster.get("InstanceType"), cluster.get("InstanceCount", 1))
            reply = self.records.create(request, ProcessingJobStatus="InProgress")
            self._add(name, _ProcessingRun(self._backends, self.records, name))
        return reply


class _ProcessingRun(threading.Thread):
    """Starts at once, and writes how the job ended to its record."""

    def __init__(self, backends: Backends, records: Records, name: str) -> None:
        super().__init__(name=name, daemon=True)
        self._backends, self._records, self._job = backends, records, records.get(name)
        self._folder = backends.root / "work" / "processing" / name
        self._processes: list[ContainerProcess] = []
        self._kill_at = math.inf
        self._work = backends.clock.begin(is_job=True)
        self.start()

    def stop(self) -> None:
        with self._records.lock:
            if self._records.get(self.name)["ProcessingJobStatus"] == "InProgress":
                self._kill_at = self._backends.clock.now() + _GRACE_SECONDS
                self._records.update(self.name, ProcessingJobStatus="Stopping")

    def run(self) -> None:
        message = None
        try:
            self._records.update(self.name, ProcessingStartTime=self._backends.clock.now())
            failure, message = self._process()
        except CannotRunLocally as error:
            failure = f"ClientError: The local cloud cannot run this job. {error}"
        except (StorageError, OSError, UnicodeDecodeError) as error:
            failure = f"ClientError: {error}"
        except Exception as error:  # A job must end whatever happens, or its run never would.
            failure = f"InternalServerError: {error!r}"
        try:
            for process in self._processes:
                process.kill()
                process.wait()
            shutil.rmtree(self._folder, ignore_errors=True)
            with self._records.lock:
                status = "Stopped" if self._is_stopping else "Failed" if failure else "Completed"
                self._records.update(
                    self.name,
                    ProcessingJobStatus=status,
                    FailureReason=failure[:_MAX_MESSAGE] if failure and status == "Failed" else None,
                    ExitMessage=message,
                    ProcessingEndTime=self._backends.clock.now(),
                )
        finally:
            self._backends.clock.end(self._work)

    @property
    def _is_stopping(self) -> bool:
        return self._kill_at < math.inf

    def _process(self) -> tuple[str | None, str | None]:
        """Gives the reason for a failure, and the exit message."""
        count = self._job["ProcessingResources"]["ClusterConfig"].get("InstanceCount", 1)
        if count > _MAX_HOSTS:
            raise CannotRunLocally(f"Each instance is a process here, and it starts at most {_MAX_HOSTS}.")
        hosts = [self._folder / f"algo-{number}" for number in range(1, count + 1)]
        for host in hosts:
            self._lay_out(host, hosts)
        for host in hosts:
            self._processes.append(self._start(host))
        code = self._supervise()
        messages = [
            path.read_bytes().decode() for host in hosts if (path := host / "output/message").is_file()
        ]
        for place in _places(self._job, "Output"):
            # Whether EndOfJob uploads after a failure is unknown, so nothing may count on it.
            if place["S3UploadMode"] == "Continuous" or not (code or self._is_stopping):
                for host in hosts:
                    self._backends.objects.store_files(place["S3Uri"], _files(_local(host, place)))
        failure = f"AlgorithmError: , exit code: {code}" if code else None
        return failure, "".join(messages)[:_MAX_MESSAGE] or None

    def _lay_out(self, host: Path, hosts: list[Path]) -> None:
        for folder in (
            host / "config",
            host / "output",
            *(_local(host, p) for p in _places(self._job, "Output")),
        ):
            folder.mkdir(parents=True, exist_ok=True)
        resources = {"current_host": host.name, "hosts": [each.name for each in hosts]}
        (host / "config/resourceconfig.json").write_text(json.dumps(resources))
        (host / "config/processingjobconfig.json").write_text(json.dumps(self._job))
        for place in _places(self._job, "Input"):
            if not (objects := self._backends.objects.named_by(place)):
                raise StorageError(
                    f'No S3 objects found under S3 URL "{place["S3Uri"]}" given in input data source.'
                )
            if place.get("S3DataDistributionType") == "ShardedByS3Key":
                objects = objects[hosts.index(host) :: len(hosts)]
            lay_out(objects, _local(host, place))

    def _start(self, host: Path) -> ContainerProcess:
        app, clock = self._job["AppSpecification"], self._backends.clock
        command = [*app.get("ContainerEntrypoint", ()), *app.get("ContainerArguments", ())]
        environment = self._job.get("Environment", {})
        if "ContainerEntrypoint" not in app:
            raise CannotRunLocally(f"It runs scripts, not images, and this job names only {app['ImageUri']}.")
        stream = self._backends.logs.stream(
            PROCESSING_JOB.log_group, f"{self.name}/{host.name}-{int(clock.now())}"
        )
        if problem := opt_ml.mount_problem():
            if (starter := host / _SDK_STARTER).is_file():
                starter.write_text(starter.read_text().replace(OPT_ML, str(host)))
            scripts = (path for path in (host / "processing").rglob("*") if path.suffix in (".py", ".sh"))
            scripts = (path for path in scripts if path.name != starter.name)
            if any(map(opt_ml.is_required_by, scripts)):
                raise CannotRunLocally(problem)
            command = [word.replace(OPT_ML, str(host)) for word in command]
            environment = {name: value.replace(OPT_ML, str(host)) for name, value in environment.items()}
        variables = runtime.without_pip(runtime.variables(host, None, environment))
        variables["AWS_REGION"] = self._backends.region
        # AWS's images start in /.
        return ContainerProcess(
            command,
            host if problem else Path("/"),
            variables,
            stream.append,
            opt_ml=None if problem else host,
        )

    def _supervise(self) -> int:
        """Wait until every host has ended, or one has failed. Gives its exit code."""
        clock, running, was_told = self._backends.clock, list(self._processes), False
        deadline = clock.now() + self._job.get("StoppingCondition", {}).get("MaxRuntimeInSeconds", 86_400)
        while running:
            if clock.now() > deadline:
                self.stop()
            tell, was_told = self._is_stopping and not was_told, was_told or self._is_stopping
            for process in list(running):
                if clock.now() > self._kill_at:
                    process.kill()
                elif tell:
                    process.interrupt()
                if (code := process.wait(0.02)) is not None:
                    if process.output_error:
                        raise process.output_error
                    if code:
                        return code
                    running.remove(process)
        return 0


def _places(job: Request, direction: str) -> list[dict[str, Any]]:
    """Each `S3Input`, or each `S3Output`."""
    listed = [*job.get("ProcessingInputs", ()), *job.get("ProcessingOutputConfig", {}).get("Outputs", ())]
    return [each[f"S3{direction}"] for each in listed if f"S3{direction}" in each]


def _local(host: Path, place: dict[str, Any]) -> Path:
    return host / PurePosixPath(os.path.normpath(place["LocalPath"])).relative_to(OPT_ML)


def _files(folder: Path) -> dict[str, Path]:
    """SageMaker does not follow symbolic links."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {path.relative_to(folder).as_posix(): path for path in paths if not path.is_symlink()}
