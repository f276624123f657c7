"""Whole searches on the local cloud."""

import json
import tempfile
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any
from unittest.mock import patch

import boto3
from botocore.client import BaseClient

from benchmarks.tuning_study import trial
from pipelines import Range, TrainingJob, TrainingPipeline, Tuning
from pipelines.functions.lib.clock import SLEEP
from pipelines.local import LocalCloud, SimulatedClock, faults

HOUR = 3600


@dataclass(frozen=True)
class LongSearch:
    trials: int
    hours: float
    events: int
    result_bytes: int
    peaks: dict[str, int]
    """For each operation that `Check Trials` calls, the most calls in any one second."""


def _pipeline(trials: int, parallel: int, seed: int) -> TrainingPipeline:
    job = TrainingJob.from_script(
        trial.__file__, framework="sklearn", version="1.9-0", metrics={"score": r"score=([0-9.]+)"}
    )
    space = {"rate": Range(0.1, 1.0)}
    tuning = Tuning(space, maximize="score", trials=trials, parallel=parallel, seed=seed)
    pipeline = TrainingPipeline(job, tuning=tuning, pipeline_name="search", deploy=False, notify=False)
    pipeline.create()
    return pipeline


def winners(seeds: int) -> Iterator[tuple[bool, bool]]:
    """For each search, whether our winner is sound, and whether the tuning job's `BestTrainingJob` is."""
    with tempfile.TemporaryDirectory() as root, LocalCloud(root):
        for seed, ending in product(range(seeds), trial.ENDINGS):
            result = _pipeline(10, 3, seed).execute(hyperparameters={"ending": ending}).wait()
            job = boto3.client("sagemaker").describe_hyper_parameter_tuning_job(
                HyperParameterTuningJobName=result.tuning["job_name"]
            )
            ours, its = result.attempts[0]["hyperparameters"], job["BestTrainingJob"]["TunedHyperParameters"]
            yield float(ours["rate"]) <= 0.7, float(its["rate"]) <= 0.7


def long_search(trials: int, seconds: float = HOUR) -> LongSearch:
    """Ten trials at once. On the ordinary clock, a function's pause ends early when a job does."""
    times, call = defaultdict[str, list[float]](list), BaseClient._make_api_call
    with tempfile.TemporaryDirectory() as root, LocalCloud(root, clock=SimulatedClock()) as cloud:

        def timed(client: Any, operation: str, request: Any) -> Any:
            if SLEEP.get() is not time.sleep:  # The caller is a function.
                times[operation].append(cloud.clock.now())
            return call(client, operation, request)

        # A third of the trials print NaN at once, so that some must be stopped.
        cloud.inject(faults.Silence(seconds, times=None))
        cloud.inject(*(faults.Prints("loss=1\nloss=nan", times=4, after=n) for n in range(0, trials, 8)))
        with patch.object(BaseClient, "_make_api_call", timed):
            result = (execution := _pipeline(trials, 10, 0).execute()).wait()
        (last,) = execution.client.get_execution_history(
            executionArn=execution.execution_arn, reverseOrder=True, maxResults=1
        )["events"]
        described = execution.describe()
    return LongSearch(
        trials=len(result.trials),
        hours=(described["stopDate"] - described["startDate"]).total_seconds() / HOUR,
        events=last["id"],
        result_bytes=len(json.dumps(result.to_dict(), separators=(",", ":"))),
        peaks={
            operation: max(bisect_left(each, at + 1) - n for n, at in enumerate(each))
            for operation, each in times.items()
        },
    )
