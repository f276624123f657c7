"""`Check Trials` by itself, on a tuning job that has ended."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from pipelines import Range, RetrainingPipeline, Tuning
from pipelines.functions import check_trials
from pipelines.functions.lib import no_winner
from pipelines.functions.lib.trials import Verdict, record_of
from pipelines.graph.sizes import LONGEST_CAUSE, MAX_STATE
from tests.support.runs import toy_job

NAME, THEN = "n" * 32, datetime(2026, 1, 1, tzinfo=UTC)


def trial(number, **values):
    return {
        "TrainingJobName": f"{NAME}-{number:03d}-0123abcd",
        "TrainingJobStatus": "Completed",
        "CreationTime": THEN,
        "TunedHyperParameters": {name: str(value) for name, value in values.items()},
    }


def described(tuning):
    return {
        "HyperParameterTuningJobName": NAME,
        "HyperParameterTuningJobStatus": "Completed",
        "HyperParameterTuningJobConfig": tuning.search(script_mode=True).config,
        "TrainingJobDefinition": {"ResourceConfig": {"InstanceCount": 1}},
        "CreationTime": THEN,
    }


def size(value):
    return len(json.dumps(value, separators=(",", ":")))


@pytest.mark.parametrize(("ranges", "keeps_values"), [(2, True), (30, False)])
def test_awss_most_trials_fit_a_state(monkeypatch, ranges, keeps_values):
    names = [f"rate_{n}" for n in range(ranges)]
    tuning = Tuning(dict.fromkeys(names, Range(0.0, 1.0)), maximize="accuracy", trials=750)
    states = RetrainingPipeline(toy_job(), tuning=tuning).to_asl()["States"]
    listed = [trial(n, **dict.fromkeys(names, n / 751)) for n in range(1, 751)]
    pages = SimpleNamespace(paginate=lambda **_: SimpleNamespace(search=lambda _: listed))
    sagemaker = SimpleNamespace(
        describe_hyper_parameter_tuning_job=lambda **_: described(tuning), get_paginator=lambda _: pages
    )

    def verdict(event, name, *_):
        number = int(name.split("-")[1])
        metrics = dict.fromkeys(["accuracy", *(f"metric_{n}" for n in range(19))], number / 751)
        return Verdict(name, "Completed" if number < 100 else "LossNotDecreasing", "é" * 900, metrics)

    monkeypatch.setattr(check_trials, "client", lambda _: sagemaker)
    monkeypatch.setattr(check_trials, "check_trial", verdict)
    monkeypatch.setattr(check_trials, "sleep", lambda _: None)
    event = states["Check Trials"]["Arguments"]["Payload"] | {"tuning_job": NAME, "from_job": None}
    context = SimpleNamespace(get_remaining_time_in_millis=lambda: 300_000)
    reply, records = {"state": {}}, []
    while "state" in reply:
        reply = check_trials.handler(event | {"now": 0, "rounds": 0, "state": reply["state"]}, context)
        records += reply["new_trials"]
        assert size(reply) < MAX_STATE / 4

    assert (len(records), reply["best"]["job_name"]) == (750, listed[98]["TrainingJobName"])
    assert size(records) + 4 * LONGEST_CAUSE < MAX_STATE - 50_000
    assert all(list(each["metrics"]) == ["accuracy"] for each in records)
    assert all(bool(each["hyperparameters"]) == keeps_values for each in records)


def test_a_record_with_room_is_whole():
    found = Verdict("job", "ExplodingLoss", "loss was nan", {"accuracy": 0.5, "cost": 3})
    assert record_of(trial(1, rate=1 / 3, kind='"a"'), found, "accuracy", 2000) == {
        "job_name": "job",
        "hyperparameters": {"rate": str(1 / 3), "kind": "a"},
        "outcome": "ExplodingLoss",
        "metrics": {"accuracy": 0.5, "cost": 3},
        "detail": "loss was nan",
    }


@pytest.mark.parametrize(
    ("outcomes", "advice"),
    [
        (
            "ExplodingLoss ExplodingLoss",
            "Move the range of lr to below 0.1: ExplodingLoss struck at values from",
        ),
        (
            "LossNotDecreasing ExplodingLoss",
            "Narrow the range of lr to above 0.1: every trial up to there had Loss",
        ),
        ("GateMissed OutOfMemory", "Narrow the range of batch_size to below 512"),
        ("NoCapacity Stopped", None),
        ("Failed Stopped", None),
        ("Failed Failed", None),
    ],
)
def test_the_cause_says_which_range_to_narrow(outcomes, advice):
    tuning = Tuning({"lr": Range(0.1, 1.0), "batch_size": Range(8, 512)}, maximize="accuracy", trials=2)
    trials = [trial(1, lr=0.1, batch_size=8), trial(2, lr=0.9, batch_size=512)]
    examples = {each: {"job_name": "job", "detail": ""} for each in outcomes.split()}
    cause = no_winner.of_search(
        described(tuning), list(zip(trials, outcomes.split(), strict=True)), examples
    )["cause"]
    assert advice in cause if advice else "Narrow" not in cause
