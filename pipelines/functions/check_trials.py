"""`Check Trials`: puts each trial of a tuning job through the rules, stops those at fault, and picks the winner.

SageMaker's own best trial is not used. It scores a trial by the last finite number that matched, so one that
did well and then diverged may win. The reply's `state` comes back in the next call.
"""

import json
from collections.abc import Mapping
from statistics import mean
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from pipelines.functions.lib import no_winner
from pipelines.functions.lib.clients import client, ignoring, is_transient, retried_by_the_machine
from pipelines.functions.lib.clock import sleep
from pipelines.functions.lib.trials import (
    BETWEEN_DESCRIBES,
    BETWEEN_STOPS,
    UNSOUND_ENDINGS,
    TrialEvent,
    Verdict,
    check_trial,
    record_of,
)
from pipelines.rules.evaluation import pacing
from pipelines.rules.repairs.results import COMPLETED

Trial = Mapping[str, Any]
"""An entry of ListTrainingJobsForHyperParameterTuningJob."""

_RUNNING = ("InProgress", "Stopping")
# These keep the reply within a state's size. A trial that must wait loses nothing: its log is read from the start.
_MOST_CHECKS, _ROOM_FOR_CHECKS = 30, 80 * 1024
_TIME_TO_SPARE_MS = 90_000


class Event(TrialEvent):
    tuning_job: str
    from_job: str | None
    state: dict[str, Any]
    rounds: int
    record_bytes: int
    max_billable_seconds: int | None


def handler(event: Event, context: Any) -> dict[str, Any]:
    reply: dict[str, Any] = {
        "wait": pacing.SHORTEST_WAIT,
        "summary": None,
        "new_trials": [],
        "best": None,
        "failure": None,
    }
    if event["from_job"]:
        return reply | _check_earlier_job(event, event["from_job"], context)
    with retried_by_the_machine():
        return reply | _Search(event).check(context)


def _check_earlier_job(event: Event, name: str, context: Any) -> dict[str, Any]:
    found = check_trial(event, name, event["state"], context)
    if not isinstance(found, Verdict):
        return {"state": found, "wait": found["wait"]}
    return (
        {"best": found.as_best()} if found.outcome == COMPLETED else {"failure": no_winner.of_one_job(found)}
    )


class _Search:
    def __init__(self, event: Event) -> None:
        self._event, self._now, self._name = event, event["now"] / 1000, event["tuning_job"]
        named = {"HyperParameterTuningJobName": self._name}
        # Described first: if it has ended by now, the listing is complete.
        self._job = client("sagemaker").describe_hyper_parameter_tuning_job(**named)
        pages = client("sagemaker").get_paginator("list_training_jobs_for_hyper_parameter_tuning_job")
        listed = pages.paginate(**named, PaginationConfig={"PageSize": 100}).search("TrainingJobSummaries[]")
        # A trial that starts meanwhile moves the others on by one, and may repeat one on the next page.
        self._trials: dict[str, Trial] = {
            each["TrainingJobName"].removeprefix(self._name): each
            for each in sorted(listed, key=lambda each: each["CreationTime"])
        }
        self._config = self._job["HyperParameterTuningJobConfig"]
        goal = self._config["HyperParameterTuningJobObjective"]
        self._objective, self._sign = goal["MetricName"], 1 if goal["Type"] == "Maximize" else -1

        state = event["state"]
        self._outcomes: dict[str, str] = state.get("outcomes", {})
        """Of the trials that have a verdict, by the end of their names."""
        self._checks: dict[str, dict[str, Any]] = state.get("checks", {})
        self._best: dict[str, Any] | None = state.get("best")
        self._examples: dict[str, dict[str, Any]] = state.get("examples", {})
        """One trial for each kind of fault."""
        self._notes: dict[str, str] = state.get("notes", {})
        self._new_trials: list[dict[str, Any]] = []

    def check(self, context: Any) -> dict[str, Any]:
        for number, key in enumerate(self._due()[:_MOST_CHECKS]):
            if context.get_remaining_time_in_millis() < _TIME_TO_SPARE_MS:
                break
            if key in self._checks or len(json.dumps(self._checks)) < _ROOM_FOR_CHECKS:
                sleep(BETWEEN_DESCRIBES * bool(number))
                self._check_trial(key, context)
        self._stop_faulty_trials()
        self._keep_to_budget()

        reply = {"summary": self._summary(), "new_trials": self._new_trials}
        if self._job["HyperParameterTuningJobStatus"] in _RUNNING or self._trials.keys() - self._outcomes:
            return reply | {"wait": self._wait(), "state": self._state()}
        if self._was_stopped_from_outside():
            return reply | {"failure": no_winner.stopped(self._name, self._best)}
        if self._best:
            return reply | {"best": self._best}
        outcomes = [(trial, self._outcomes[key]) for key, trial in self._trials.items()]
        return reply | {"failure": no_winner.of_search(self._job, outcomes, self._examples)}

    def _state(self) -> dict[str, Any]:
        return {
            "outcomes": self._outcomes,
            "checks": self._checks,
            "best": self._best,
            "examples": self._examples,
            "notes": self._notes,
        }

    def _due(self) -> list[str]:
        """The trials to look at, the longest overdue first. One that has ended must first wait for late lines."""
        due = {
            key: self._checks.get(key, {}).get("due", 0) for key in self._trials if key not in self._outcomes
        }
        return sorted((key for key in due if due[key] <= self._now), key=due.__getitem__)

    def _check_trial(self, key: str, context: Any) -> None:
        trial, before = self._trials[key], self._checks.pop(key, {})
        found = check_trial(self._event, trial["TrainingJobName"], before, context)
        if not isinstance(found, Verdict):
            is_settling = "quiet" in found or "failed_reads" in found
            self._checks[key] = found | {"due": self._now + found["wait"] * is_settling}
            return
        self._outcomes[key] = found.outcome
        self._new_trials.append(record_of(trial, found, self._objective, self._event["record_bytes"]))
        if found.outcome == COMPLETED:
            if self._best is None or self._score(found.metrics) > self._score(self._best["metrics"]):
                self._best = found.as_best()
        elif self._is_better_example(found):
            self._examples[found.outcome] = found.as_example(self._objective)

    def _score(self, metrics: Mapping[str, float]) -> float:
        return float(self._sign * metrics[self._objective])

    def _is_better_example(self, found: Verdict) -> bool:
        """The first of its kind. Of those that missed a gate, the one with the best objective."""
        if (known := self._examples.get(found.outcome)) is None:
            return True
        return bool(found.gate) and self._score(found.metrics) > self._score(known["metrics"])

    def _stop_faulty_trials(self) -> None:
        """AWS does not say whether one trial may be stopped. If not, it runs to its end, and still cannot win."""
        for key, outcome in self._outcomes.items():
            trial = self._trials.get(key, {})
            is_faulty = outcome not in (COMPLETED, *UNSOUND_ENDINGS)
            if is_faulty and trial.get("TrainingJobStatus") == "InProgress" and "stop" not in self._notes:
                try:
                    client("sagemaker").stop_training_job(TrainingJobName=trial["TrainingJobName"])
                except (BotoCoreError, ClientError) as error:
                    if not is_transient(error) and self._is_in_progress(trial):
                        self._notes["stop"] = f"Faulty trials could not be stopped, and ran on: {error}"[:400]
                sleep(BETWEEN_STOPS)

    def _is_in_progress(self, trial: Trial) -> bool:
        """A trial that has just ended refuses a stop too."""
        job = client("sagemaker").describe_training_job(TrainingJobName=trial["TrainingJobName"])
        return bool(job["TrainingJobStatus"] == "InProgress")

    def _keep_to_budget(self) -> None:
        budget, status = self._event["max_billable_seconds"], self._job["HyperParameterTuningJobStatus"]
        if budget and self._seconds() >= budget and status != "Completed":
            self._notes["budget"] = f"The search was stopped at max_billable_seconds ({budget:,})."
            if status == "InProgress":
                with ignoring("ValidationException"):  # It may have ended since it was described.
                    client("sagemaker").stop_hyper_parameter_tuning_job(
                        HyperParameterTuningJobName=self._name
                    )

    def _was_stopped_from_outside(self) -> bool:
        limit = self._config["ResourceLimits"].get("MaxRuntimeInSeconds")
        is_out_of_time = limit and self._now - self._job["CreationTime"].timestamp() >= limit
        has_ended_itself = self._job["HyperParameterTuningJobStatus"] in ("Completed", "Failed")
        return not (has_ended_itself or is_out_of_time or "budget" in self._notes)

    def _duration(self, trial: Trial) -> float:
        if "TrainingStartTime" not in trial:
            return 0
        end = trial["TrainingEndTime"].timestamp() if "TrainingEndTime" in trial else self._now
        return float(max(end - trial["TrainingStartTime"].timestamp(), 0))

    def _seconds(self) -> int:
        """For which the trials have held instances. Spot trials are billed less."""
        definition = self._job["TrainingJobDefinition"]
        hardware = definition.get("ResourceConfig") or definition["HyperParameterTuningResourceConfig"]
        return round(
            sum(map(self._duration, self._trials.values())) * max(hardware.get("InstanceCount", 1), 1)
        )

    def _planned(self) -> int:
        count = self._config["ResourceLimits"].get("MaxNumberOfTrainingJobs")
        return int(count or no_winner.combinations(self._config))

    def _wait(self) -> int:
        """Short while a trial is young, and long enough for the history to last to the search's end."""
        running = [each for each in self._trials.values() if each["TrainingJobStatus"] in _RUNNING]
        youngest = min((self._now - each["CreationTime"].timestamp() for each in running), default=0)
        completed = [each for each in self._trials.values() if each["TrainingJobStatus"] == "Completed"]
        usual = (
            mean(map(self._duration, completed or running or self._trials.values())) if self._trials else 0
        )
        at_once = self._config["ResourceLimits"]["MaxParallelTrainingJobs"]
        needed = usual * ((self._planned() - len(self._trials)) / at_once + bool(running))
        rounds = self._event["rounds"]
        lasting = 1.5 * needed / max(pacing.ROUNDS - rounds, 50)
        age = self._now - self._job["CreationTime"].timestamp()
        return max(pacing.next_wait(youngest, rounds, max(needed, age / 10)), round(lasting))

    def _summary(self) -> dict[str, Any]:
        """It changes only when a trial ends. `best` counts completed trials whose last lines may yet come."""
        scores = [
            check.get("last_values", {}).get(self._objective, {}).get("value")
            for key, check in self._checks.items()
            if self._trials.get(key, {}).get("TrainingJobStatus") == "Completed"
        ]
        scores.append(self._best["metrics"][self._objective] if self._best else None)
        ended = [key for key, each in self._trials.items() if each["TrainingJobStatus"] not in _RUNNING]
        has_ended = self._job["HyperParameterTuningJobStatus"] not in _RUNNING
        notes = [*self._notes.values(), self._job.get("FailureReason", "")[:200]]
        return {
            "job_name": self._name,
            "objective": self._objective,
            "goal": "maximize" if self._sign > 0 else "minimize",
            "planned": self._planned(),
            "done": len({*ended, *self._outcomes}),
            "best": max(
                (each for each in scores if each is not None),
                key=lambda each: self._sign * each,
                default=None,
            ),
            "training_seconds": self._seconds() if has_ended else None,
            "note": " ".join(filter(None, notes)) or None,
        }
