"""Runs that overlap on one endpoint."""

import random

import pytest

from pipelines import Gate, Serving, TrainingPipeline
from tests.support.client import steady_client
from tests.support.runs import ask, eventually, job_of, names_of, run, toy_job


def lasting(**options):
    pipeline = TrainingPipeline(toy_job(), pipeline_name="live", serving=Serving("ml.m5.large"), **options)
    pipeline.create()
    return pipeline


def held(pipeline, **hyperparameters):
    execution = pipeline.execute(hyperparameters=hyperparameters)
    eventually(lambda: execution.awaits_approval)
    return execution


def approved(execution):
    execution.approve()
    return execution.wait()


def test_an_older_run_never_replaces_a_newer_runs_model(cloud):
    pipeline = lasting(approval=True)
    older, newer = held(pipeline), held(pipeline)
    live, late = approved(newer), approved(older)
    assert (late.deployed, ask("live"), names_of("Model")) == (False, job_of(live), [live.model_name])
    assert "released by a newer run" in late.note


@pytest.mark.slow
def test_a_rollback_counts_as_new(cloud):
    pipeline = lasting(approval=True)
    first, _ = approved(held(pipeline)), approved(held(pipeline))
    waiting = held(pipeline)
    pipeline.rollback()
    assert (approved(waiting).deployed, ask("live")) == (False, job_of(first))


def test_a_run_that_waited_faces_the_gate_again(cloud):
    pipeline = lasting(approval=True, gate=Gate("accuracy", beat_live="higher"))
    better, worse = held(pipeline, accuracy=0.9), held(pipeline, accuracy=0.8)
    live, late = approved(better), approved(worse)
    assert (late.deployed, late.gate[0]["live"], ask("live")) == (False, 0.9, job_of(live))


@pytest.mark.slow
def test_of_20_runs_at_once_the_newest_ends_up_serving(cloud):
    run(pipeline := lasting())
    delays = random.Random(20).choices([0, 0.5, 1, 3], k=20)
    with steady_client("live") as client:
        executions = [pipeline.execute(hyperparameters={"sleep": delay}) for delay in delays]
        results = [execution.wait(timeout=300) for execution in executions]

    jobs = [job_of(result) for result in results]
    served = [jobs.index(job) for job in client.models if job in jobs]
    assert (ask("live"), client.errors) == (jobs[-1], [])
    assert served == sorted(served)
    assert len(names_of("Model")) <= 3


@pytest.mark.slow
def test_of_20_gated_runs_at_once_none_makes_the_endpoint_worse(cloud):
    pipeline = lasting(gate=Gate("accuracy", beat_live="higher"))
    scores = {job_of(run(pipeline, hyperparameters={"accuracy": 0.5})): 0.5}
    given = [*random.Random(20).sample([n / 100 for n in range(40, 90)], 19), 0.9]
    with steady_client("live") as client:
        executions = [pipeline.execute(hyperparameters={"accuracy": score}) for score in given]
        scores |= {
            job_of(each.wait(timeout=300)): score for each, score in zip(executions, given, strict=True)
        }

    served = [scores[job] for job in client.models]
    assert (scores[ask("live")], client.errors) == (0.9, [])
    assert served == sorted(served)
