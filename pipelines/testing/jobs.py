"""Waits for a training job, and shows its log."""

import sys
import time
from collections.abc import Iterator
from typing import Any, TextIO

from pipelines.errors import PipelineError
from pipelines.functions.lib.job_log import JobLog
from pipelines.targets.target import Cloud

_RUNNING = ("InProgress", "Stopping")
_STOP_SECONDS = 180
"""SageMaker gives a script two minutes to end."""
_LATE_READS = 6


class JobFailed(PipelineError):
    """The job did not complete. `job` is its last description."""

    def __init__(self, message: str, job: dict[str, Any]) -> None:
        super().__init__(message)
        self.job = job


class JobTimedOut(JobFailed, TimeoutError):
    """The job took too long, and was stopped."""


def wait_for_job(name: str, timeout: float = 600, *, check: bool = True) -> dict[str, Any]:
    """Return a training job's description once it has ended.

    After `timeout` seconds the job is stopped, and `JobTimedOut` is raised. It is stopped too if anything
    interrupts the wait. A job that fails, or is stopped by someone else, raises `JobFailed` unless `check`
    is false. Before either error, all its log streams are printed.
    """
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout >= 0:
        raise ValueError(f"timeout is {timeout!r}. Give a number of seconds.")
    sagemaker = _client("sagemaker")
    job: dict[str, Any] = sagemaker.describe_training_job(TrainingJobName=name)
    try:
        job = _await_end(sagemaker, job, timeout)
    except BaseException:
        _stop(sagemaker, name)
        raise
    if job["TrainingJobStatus"] in _RUNNING:
        _stop(sagemaker, name)
        job = _await_end(sagemaker, job, _STOP_SECONDS)
        print_logs(name)
        raise JobTimedOut(f"The job {name} had not ended after {timeout:g} s, so it was stopped.", job)
    if check and job["TrainingJobStatus"] != "Completed":
        print_logs(name)
        reason = job.get("FailureReason") or job.get("SecondaryStatus")
        raise JobFailed(f"The job {name} is {job['TrainingJobStatus']}: {reason}", job)
    return job


def print_logs(name: str, file: TextIO | None = None) -> None:
    """Print every log stream of a training job, each line after its host's name."""
    count = 0
    for host, line in log_lines(name):
        print(f"[{host}] {line}", file=file or sys.stdout)
        count += 1
    if not count:
        print(f"The job {name} has no log.", file=file or sys.stdout)


def log_lines(name: str) -> Iterator[tuple[str, str]]:
    """Each line of a training job's log with its host, stream by stream.

    Lines reach CloudWatch late, so it reads again after a pause, until nothing is new.
    """
    log = JobLog(_client("logs"), name)
    for attempt in range(_LATE_READS):
        time.sleep(_pause() if attempt else 0)
        is_new = False
        for stream in log.streams():
            for line in (event["message"] for page in log.pages(stream) for event in page):
                is_new = True
                yield stream.removeprefix(f"{name}/").rpartition("-")[0] or stream, line
        if attempt and not is_new:
            return


def _await_end(sagemaker: Any, job: dict[str, Any], seconds: float) -> dict[str, Any]:
    deadline = time.monotonic() + seconds
    while job["TrainingJobStatus"] in _RUNNING and (left := deadline - time.monotonic()) > 0:
        time.sleep(min(_pause(), left))
        job = sagemaker.describe_training_job(TrainingJobName=job["TrainingJobName"])
    return job


def _stop(sagemaker: Any, name: str) -> None:
    try:
        sagemaker.stop_training_job(TrainingJobName=name)
    except sagemaker.exceptions.ClientError:  # It is refused if the job has ended meanwhile.
        if sagemaker.describe_training_job(TrainingJobName=name)["TrainingJobStatus"] == "InProgress":
            raise


def _pause() -> float:
    return 0.05 if Cloud.open_one() else 5


def _client(service: str) -> Any:
    import boto3
    from botocore.config import Config

    return boto3.client(service, config=Config(retries={"mode": "standard", "max_attempts": 8}))
