"""The API of tuning jobs."""

from collections import Counter
from importlib.util import find_spec
from typing import Any

from pipelines.local.api import Request, invalid, page, unsupported
from pipelines.local.sagemaker.jobs import Jobs
from pipelines.local.sagemaker.records import Backends, Records, RecordType
from pipelines.local.sagemaker.tuning_run import SCORE, TuningRun, trial_request
from pipelines.resource_kinds import TUNING_JOB
from pipelines.specs.aws.documented_rules import RULES
from pipelines.specs.jobs.search import config_problems, definition_problems, ranges_of

_TUNING = RecordType(
    TUNING_JOB,
    "HyperParameterTuningJobSummaries",
    missing="Amazon SageMaker can't find a tuning job called {arn}",
    exists="A hyperparameter tuning job with the name, {name}, already exists. Choose a different name.",
    exists_code="ResourceInUse",
)
_IN_SUMMARY = (
    *("TrainingJobName", "TrainingJobArn", "TrainingJobStatus", "FailureReason"),
    *("CreationTime", "TrainingStartTime", "TrainingEndTime"),
)


class TuningJobs:
    def __init__(self, backends: Backends, jobs: Jobs) -> None:
        self._backends, self._jobs = backends, jobs
        self.records = Records(backends, _TUNING)
        self._runs: dict[str, TuningRun] = {}
        self.records.stop_interrupted_jobs()
        self.operations = {
            "CreateHyperParameterTuningJob": self.create,
            "DescribeHyperParameterTuningJob": self.describe,
            "StopHyperParameterTuningJob": self.stop,
            "ListHyperParameterTuningJobs": self.records.listing,
            "ListTrainingJobsForHyperParameterTuningJob": self.list_trials,
        }

    def create(self, request: Request) -> dict[str, Any]:
        name = request[TUNING_JOB.name_field]
        with self.records.lock:
            self.records.check_free(name)
            self._check(request)
            reply = self.records.create(request, HyperParameterTuningJobStatus="InProgress")
            self._runs[name.lower()] = TuningRun(self._backends, self.records, self._jobs, name)
        return reply

    def describe(self, request: Request) -> dict[str, Any]:
        if run := self._runs.get(request[TUNING_JOB.name_field].lower()):
            run.keep_to_time_limit()
        job = self.records.describe(request)
        trials = self._trials(job)
        statuses = Counter(map(_counted_as, trials))
        objectives = Counter(each["ObjectiveStatus"] for each in trials)
        job["TrainingJobStatusCounters"] = {
            key: statuses[key]
            for key in ("Completed", "InProgress", "RetryableError", "NonRetryableError", "Stopped")
        }
        job["ObjectiveStatusCounters"] = {key: objectives[key] for key in ("Succeeded", "Pending", "Failed")}
        if scored := [each for each in trials if SCORE in each]:
            is_max = (
                job["HyperParameterTuningJobConfig"]["HyperParameterTuningJobObjective"]["Type"] == "Maximize"
            )
            job["BestTrainingJob"] = (max if is_max else min)(scored, key=lambda each: each[SCORE]["Value"])
        return job

    def list_trials(self, request: Request) -> dict[str, Any]:
        trials = self._trials(self.records.describe(request))
        found = [each for each in trials if request.get("StatusEquals") in (None, each["TrainingJobStatus"])]
        order = request.get("SortBy", "Name")
        if order == "FinalObjectiveMetricValue":
            found = sorted((each for each in found if SCORE in each), key=lambda each: each[SCORE]["Value"])
        else:
            found.sort(key=lambda each: each[order if order == "CreationTime" else f"TrainingJob{order}"])
        found = found[::-1] if request.get("SortOrder") == "Descending" else found
        return page(found, "TrainingJobSummaries", "NextToken", request, request.get("MaxResults", 10))

    def stop(self, request: Request) -> dict[str, Any]:
        status = self.records.describe(request)["HyperParameterTuningJobStatus"]
        if status != "InProgress":
            raise invalid(f"The request was rejected because the tuning job is in status {status}.")
        self._runs[request[TUNING_JOB.name_field].lower()].stop()
        return {}

    def close(self) -> None:
        """Before the training jobs are closed, or each would be followed by the next trial."""
        for run in list(self._runs.values()):
            run.stop()
            run.join()

    def _check(self, request: Request) -> None:
        if find_spec("optuna") is None:
            raise unsupported("tuning without Optuna. Install the `local` extra again")
        config, definition = request["HyperParameterTuningJobConfig"], request.get("TrainingJobDefinition")
        if definition is None:
            raise invalid("TrainingJobDefinition must be given.")
        if ("ResourceConfig" in definition) == ("HyperParameterTuningResourceConfig" in definition):
            raise invalid("Give exactly one of ResourceConfig and HyperParameterTuningResourceConfig.")
        hardware = definition.get("HyperParameterTuningResourceConfig", {})
        if "InstanceConfigs" in hardware and hardware.keys() & {
            "InstanceCount",
            "InstanceType",
            "VolumeSizeInGB",
        }:
            raise invalid("With InstanceConfigs, give no InstanceType, InstanceCount or VolumeSizeInGB.")
        if problem := next(config_problems(config), None) or next(
            definition_problems(config, definition), None
        ):
            raise invalid(problem)
        for name in (each["Name"] for _, each in ranges_of(config)):
            if name in definition.get("StaticHyperParameters", ()):
                raise invalid(f"The hyperparameter {name} cannot be both static and tuned.")
        trial = trial_request(request, "trial", {})
        if problem := next(RULES["CreateTrainingJob"](trial), None):
            raise invalid(problem)
        self._jobs.check(trial)

    def _trials(self, job: Request) -> list[dict[str, Any]]:
        name, arn = job[TUNING_JOB.name_field], job["HyperParameterTuningJobArn"]
        searched = [each["Name"] for _, each in ranges_of(job["HyperParameterTuningJobConfig"])]
        return [
            {key: trial[key] for key in (*_IN_SUMMARY, SCORE) if key in trial}
            | {
                "TuningJobName": name,
                "TunedHyperParameters": {each: trial["HyperParameters"][each] for each in searched},
                "ObjectiveStatus": "Succeeded"
                if SCORE in trial
                else "Failed"
                if "TrainingEndTime" in trial
                else "Pending",
            }
            for trial in self._jobs.records.all()
            if trial.get("TuningJobArn") == arn
        ]


def _counted_as(trial: Request) -> str:
    status = trial["TrainingJobStatus"]
    if status == "Failed":
        return (
            "RetryableError" if trial["FailureReason"].startswith("InternalServer") else "NonRetryableError"
        )
    return "InProgress" if status == "Stopping" else str(status)
