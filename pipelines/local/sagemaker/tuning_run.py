"""One tuning job: starts its first trials, and another each time that one ends."""

import math
import re
import secrets
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from pipelines.local.api import ApiError, Request
from pipelines.local.faults.tuning import TuningFails
from pipelines.local.sagemaker.job_run import JobListener
from pipelines.local.sagemaker.jobs import Jobs
from pipelines.local.sagemaker.records import Backends, Records
from pipelines.rules.parsing.expressions import is_linear
from pipelines.rules.settings import as_number
from pipelines.specs.jobs.search import built_in_expression, trial_count

if TYPE_CHECKING:
    from pipelines.local.sagemaker.optimizer import Optimizer

SCORE = "FinalHyperParameterTuningJobObjectiveMetric"

_GIVES_UP_AFTER = 5
_NOT_OF_A_TRIAL = ("DefinitionName", "HyperParameterRanges", "TuningObjective")


def trial_request(job: Request, name: str, values: Mapping[str, str]) -> Request:
    request = {
        key: value for key, value in job["TrainingJobDefinition"].items() if key not in _NOT_OF_A_TRIAL
    }
    objective = job["HyperParameterTuningJobConfig"]["HyperParameterTuningJobObjective"]["MetricName"]
    static = request.pop("StaticHyperParameters", {})
    request["HyperParameters"] = {**static, **values, "_tuning_objective_metric": objective}
    if hardware := request.pop("HyperParameterTuningResourceConfig", None):
        request["ResourceConfig"] = hardware.get("InstanceConfigs", [hardware])[0]
    if checkpoints := request.get("CheckpointConfig"):
        request["CheckpointConfig"] = checkpoints | {"S3Uri": f"{checkpoints['S3Uri'].rstrip('/')}/{name}/"}
    return request | {"TrainingJobName": name}


class TuningRun(threading.Thread):
    """Its own thread only starts the first trials. The thread of a trial that ends starts the next, so that
    the clock never jumps in between.
    """

    def __init__(self, backends: Backends, records: Records, jobs: Jobs, name: str) -> None:
        super().__init__(name=name, daemon=True)
        self._backends, self._records, self._jobs, self._job = backends, records, jobs, records.get(name)
        self._config = self._job["HyperParameterTuningJobConfig"]
        self._goal = self._config["HyperParameterTuningJobObjective"]
        self._lock = threading.RLock()
        self._optimizer: Optimizer
        self._running: dict[int, str] = {}
        self._count = 0
        self._scores: list[float | None] = []
        """Of the trials that have ended, in that order. Higher is better."""
        self._last_printed: dict[int, float] = {}
        self._any_completed = False
        self._ending: tuple[str, str | None] | None = None
        """The status and `FailureReason` that it gets once no trial is running."""
        self._fault = backends.faults.take(TuningFails)
        self._work = backends.clock.begin(is_job=False)
        self.start()

    def run(self) -> None:
        try:
            with self._lock:
                self._advance(is_first=True)
        finally:
            self._backends.clock.end(self._work)

    def stop(self, status: str = "Stopped", reason: str | None = None) -> None:
        with self._lock:
            if self._ending is None:
                self._ending = status, reason
                self._records.update(self.name, HyperParameterTuningJobStatus="Stopping")
                for number in self._running:
                    self._stop_trial(number)
                self._finish_if_idle()

    def keep_to_time_limit(self) -> None:
        limit = self._config["ResourceLimits"].get("MaxRuntimeInSeconds", math.inf)
        if self._backends.clock.now() >= self._job["CreationTime"] + limit:
            self.stop()

    def _advance(self, *, is_first: bool = False) -> None:
        try:
            if is_first:
                from pipelines.local.sagemaker.optimizer import Optimizer

                self._optimizer = Optimizer(self._config)
            self.keep_to_time_limit()
            if ending := self._early_ending():
                self.stop(*ending)
            at_once, planned = (
                self._config["ResourceLimits"]["MaxParallelTrainingJobs"],
                trial_count(self._config),
            )
            while self._ending is None and len(self._running) < at_once and self._count < planned:
                self._start_trial()
            if not self._running:
                self.stop(*self._last_ending())
        except ApiError as error:
            self.stop("Failed", f"A training job could not be created: {error.message}")
        except Exception as error:  # Otherwise the job would stay InProgress, and its run would hang.
            self.stop("Failed", f"InternalServerError: {error!r}")

    def _early_ending(self) -> tuple[str, str | None] | None:
        scores = [each for each in self._scores if each is not None]
        if self._fault and len(self._scores) >= self._fault.trials:
            return "Failed", self._fault.reason
        if not scores:
            if len(self._scores) < _GIVES_UP_AFTER:
                return None
            if self._any_completed:
                return "Failed", f"No objective metrics found after running {_GIVES_UP_AFTER} training jobs."
            return "Failed", f"No training job succeeded after {_GIVES_UP_AFTER} attempts."
        criteria = self._config.get("TuningJobCompletionCriteria", {})
        target = criteria.get("TargetObjectiveMetricValue")
        patience = criteria.get("BestObjectiveNotImproving", {}).get("MaxNumberOfTrainingJobsNotImproving")
        is_reached = target is not None and max(scores) >= self._signed(target)
        is_stuck = patience and len(scores) - 1 - scores.index(max(scores)) >= patience
        return ("Completed", None) if is_reached or is_stuck else None

    def _last_ending(self) -> tuple[str, str | None]:
        has_result = self._any_completed or any(each is not None for each in self._scores)
        return ("Completed", None) if has_result else ("Failed", "All training jobs failed.")

    def _start_trial(self) -> None:
        number, name = self._count, f"{self.name}-{self._count + 1:03d}-{secrets.token_hex(4)}"
        request = trial_request(self._job, name, self._optimizer.propose())
        request |= {
            "TuningJobArn": self._job["HyperParameterTuningJobArn"],
            "Tags": self._records.tags(self.name),
        }
        listener = JobListener(partial(self._on_output, number), partial(self._on_end, number))
        self._jobs.create(request, listener)
        self._running[number], self._count = name, number + 1

    def _on_output(self, number: int, lines: Sequence[str]) -> None:
        """Like SageMaker, it takes finite numbers only. So a trial that diverges keeps its last good score."""
        if not (pattern := self._pattern()):
            return
        found = (as_number(match[1] or "") for line in lines for match in pattern.finditer(line))
        with self._lock:
            for value in (each for each in found if each is not None):
                self._last_printed[number] = value
                if self._optimizer.stops_early and self._optimizer.should_stop(number, value):
                    self._stop_trial(number)

    def _pattern(self) -> re.Pattern[str] | None:
        """None for an expression that could hang this process. The score then comes when the trial ends."""
        algorithm, name = (
            self._job["TrainingJobDefinition"]["AlgorithmSpecification"],
            self._goal["MetricName"],
        )
        defined = {each["Name"]: each["Regex"] for each in algorithm.get("MetricDefinitions", ())}
        text = defined.get(name) or built_in_expression(algorithm.get("TrainingImage"), name)
        with suppress(re.error):
            return pattern if text and is_linear(text) and (pattern := re.compile(text)).groups else None
        return None

    def _on_end(self, number: int) -> None:
        with self._lock:
            trial = self._jobs.records.get(self._running.pop(number))
            listed = {each["MetricName"]: each["Value"] for each in trial.get("FinalMetricDataList", ())}
            score = listed.get(self._goal["MetricName"], self._last_printed.get(number))
            score = None if trial["TrainingJobStatus"] == "Failed" else score
            if score is not None:
                self._jobs.records.update(trial["TrainingJobName"], **{SCORE: self._goal | {"Value": score}})
            self._optimizer.finish(number, score)
            self._any_completed |= trial["TrainingJobStatus"] == "Completed"
            if score is not None or trial["TrainingJobStatus"] != "Stopped":
                self._scores.append(None if score is None else self._signed(score))
            if self._ending:
                self._finish_if_idle()
            else:
                self._advance()

    def _signed(self, value: float) -> float:
        return value if self._goal["Type"] == "Maximize" else -value

    def _stop_trial(self, number: int) -> None:
        self._jobs.interrupt(self._running[number])

    def _finish_if_idle(self) -> None:
        if self._ending and not self._running:
            fields: dict[str, Any] = {"FailureReason": self._ending[1]}
            fields["HyperParameterTuningEndTime"] = self._backends.clock.now()
            self._records.update(self.name, HyperParameterTuningJobStatus=self._ending[0], **fields)
