"""Processing jobs: the request's own command runs on each host, with its inputs and outputs as folders."""

import json
import os
from pathlib import Path, PurePosixPath
from typing import Any

from pipelines.local.api import Request
from pipelines.local.aws.s3 import lay_out
from pipelines.local.container import ContainerProcess, opt_ml, runtime
from pipelines.local.faults.calls import QuotaExceeded
from pipelines.local.sagemaker.records import Backends, Records
from pipelines.local.sagemaker.threaded_jobs import MAX_REASON, JobThread, ThreadedJobs, side_job_type
from pipelines.local.sagemaker.training_host import OPT_ML, CannotRunLocally, first_hosts
from pipelines.resource_kinds import PROCESSING_JOB

_SDK_STARTER = "processing/input/entrypoint/runproc.sh"
"""The script that a FrameworkProcessor generates."""


class ProcessingJobs(ThreadedJobs):
    def __init__(self, backends: Backends) -> None:
        super().__init__(backends, side_job_type(PROCESSING_JOB))

    def create(self, request: Request) -> dict[str, Any]:
        name, cluster = request["ProcessingJobName"], request["ProcessingResources"]["ClusterConfig"]
        with self.records.lock:
            self.records.check_free(name)
            if quota := self._backends.faults.take(QuotaExceeded):
                raise quota.error(cluster.get("InstanceType"), cluster.get("InstanceCount", 1))
            reply = self.records.create(request, ProcessingJobStatus="InProgress")
            self._start(_ProcessingRun(self._backends, self.records, name))
        return reply


class _ProcessingRun(JobThread):
    grace_seconds = 5  # AWS does not say how long a job has between SIGINT and SIGKILL.

    def __init__(self, backends: Backends, records: Records, name: str) -> None:
        super().__init__(backends, records, name)
        self._processes: list[ContainerProcess] = []

    def _run_job(self) -> str | None:
        self._records.update(self.name, ProcessingStartTime=self._began)
        count = self._job["ProcessingResources"]["ClusterConfig"].get("InstanceCount", 1)
        hosts = [self._folder / name for name in first_hosts(count)]
        for host in hosts:
            self._lay_out(host, hosts)
        for host in hosts:
            self._processes.append(self._start(host))
        failed = self._supervise(self._processes, ContainerProcess.interrupt)
        messages = [
            path.read_bytes().decode() for host in hosts if (path := host / "output/message").is_file()
        ]
        self._results["ExitMessage"] = "".join(messages)[:MAX_REASON] or None
        for place in _places(self._job, "Output"):
            # Whether EndOfJob uploads after a failure is unknown, so nothing may count on it.
            if place["S3UploadMode"] == "Continuous" or not (failed or self.is_stopping):
                for host in hosts:
                    self._backends.objects.store_files(place["S3Uri"], _files(_local(host, place)))
        return f"AlgorithmError: , exit code: {failed.wait()}" if failed else None

    def _end_processes(self) -> None:
        for process in self._processes:
            process.end()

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
            objects = self._backends.objects.input_of(place)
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
