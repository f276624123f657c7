"""The API of training jobs."""

from typing import Any

from pipelines.local.api import Request, invalid
from pipelines.local.aws.s3 import NO_OBJECTS
from pipelines.local.faults.calls import QuotaExceeded
from pipelines.local.faults.tuning import TrialStopRefused
from pipelines.local.sagemaker.job_faults import JobFaults
from pipelines.local.sagemaker.job_run import JobListener, JobRun
from pipelines.local.sagemaker.records import Backends, RecordType
from pipelines.local.sagemaker.threaded_jobs import ThreadedJobs
from pipelines.local.sagemaker.warm_pools import WarmPools
from pipelines.resource_kinds import TRAINING_JOB
from pipelines.specs.jobs.channels import s3_source
from pipelines.specs.jobs.images import is_amazon_algorithm

_JOB = RecordType(
    TRAINING_JOB,
    "TrainingJobSummaries",
    missing="Requested resource not found.",
    exists="Training job names must be unique within an AWS account and region, and a training job with "
    "this name already exists ({arn})",
    exists_code="ResourceInUse",
)


class Jobs(ThreadedJobs):
    def __init__(self, backends: Backends) -> None:
        super().__init__(backends, _JOB, SecondaryStatus="Stopped")
        self.warm_pools = WarmPools(self.records, backends.clock)
        self._job_faults: dict[str, JobFaults] = {}

    def create(self, request: Request, listener: JobListener | None = None) -> dict[str, Any]:
        name = request["TrainingJobName"]
        with self.records.lock:
            self.records.check_free(name)
            self.check(request)
            if quota := self._backends.faults.take(QuotaExceeded):
                resources = request["ResourceConfig"]
                raise quota.error(resources.get("InstanceType"), resources.get("InstanceCount", 1))
            reply = self.records.create(request, TrainingJobStatus="InProgress", SecondaryStatus="Starting")
            self.warm_pools.reuse_for(request)
            job_faults = self._job_faults[name] = JobFaults(self._backends, self.records.get(name))
            self._start(JobRun(self._backends, self.records, name, job_faults, listener or JobListener()))
        return reply

    def describe(self, request: Request) -> dict[str, Any]:
        job = self.warm_pools.with_status(self.records.describe(request))
        job_faults = self._job_faults.get(job["TrainingJobName"])
        return job_faults.describe(job) if job_faults else job

    def check(self, request: Request) -> None:
        """Refuse what CreateTrainingJob refuses beyond what botocore states."""
        if missing := [key for key in ("AlgorithmSpecification", "ResourceConfig") if key not in request]:
            raise invalid(f"{missing[0]} must be given.")
        algorithm = request["AlgorithmSpecification"]
        if algorithm.get("MetricDefinitions") and is_amazon_algorithm(algorithm.get("TrainingImage")):
            raise invalid(
                "You can't override the metric definitions for Amazon SageMaker algorithms. "
                "Please retry the request without specifying metric definitions."
            )
        max_wait = request.get("StoppingCondition", {}).get("MaxWaitTimeInSeconds")
        if request.get("EnableManagedSpotTraining"):
            if max_wait is None:
                raise invalid(
                    "Invalid MaxWaitTimeInSeconds. It must be present and be greater than or equal to "
                    "MaxRuntimeInSeconds"
                )
        elif max_wait is not None:
            raise invalid(
                "Invalid MaxWaitTimeInSeconds. It is only supported when EnableManagedSpotTraining "
                "is set to true"
            )
        for channel in request.get("InputDataConfig", []):
            self._check_channel(channel, request)

    def _check_stop(self, job: Request) -> None:
        if "TuningJobArn" in job and self._backends.faults.take(TrialStopRefused):
            raise invalid("The training job belongs to a tuning job, and cannot be stopped by itself.")

    def _check_channel(self, channel: dict[str, Any], request: Request) -> None:
        name, source = channel["ChannelName"], s3_source(channel)
        mode = channel.get("InputMode", request["AlgorithmSpecification"]["TrainingInputMode"])
        if bool(source) == ("FileSystemDataSource" in channel["DataSource"]):
            raise invalid(f"Channel {name} must have exactly one of S3DataSource and FileSystemDataSource.")
        if not source and "VpcConfig" not in request:
            raise invalid(f"VpcConfig is required, because channel {name} has a FileSystemDataSource.")
        if not source and mode != "File":
            raise invalid(f"Channel {name} has a FileSystemDataSource, which needs File mode, not {mode}.")
        if source and not self._backends.objects.has_any(source["S3Uri"]):
            raise invalid(
                f"{NO_OBJECTS.format(source['S3Uri'])} The local cloud has an S3 of its own: upload the data to "
                "it, or give a local path."
            )
