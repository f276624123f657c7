"""`from_job` takes only this pipeline's finished, sound jobs."""

import pytest

from pipelines import Gate, RetrainingPipeline, TrainingPipeline
from tests.support.runs import job_of, names_of, run, toy_job


@pytest.mark.slow
def test_a_job_that_is_unsound_unfinished_or_anothers_is_refused(cloud, calls):
    unwatched = TrainingPipeline(toy_job(), pipeline_name="toy", deploy=False)
    diverged = run(unwatched, hyperparameters={"learning_rate": 5})
    crashed = run(unwatched, hyperparameters={"flaw": "crash"})
    poor = run(unwatched, hyperparameters={"accuracy": 0.2})
    theirs = run(TrainingPipeline(toy_job(), pipeline_name="toy-v2", deploy=False))

    pipeline = RetrainingPipeline(toy_job(), pipeline_name="toy", gate=Gate("accuracy", minimum=0.5))
    for job, error, words in [
        (job_of(diverged), "InvalidInput", "ended in ExplodingLoss"),
        (job_of(crashed), "InvalidInput", "which is Failed"),
        (job_of(poor), "GateFailed", "below the minimum"),
        (job_of(theirs), "InvalidInput", "did not train"),
        (f"{poor.run}-7", "InvalidInput", "not among this pipeline's jobs"),
    ]:
        result = run(pipeline, from_job=job)
        assert (result.error, words in result.cause) == (error, True), result.cause
    assert (len(names_of("TrainingJob")), names_of("Model")) == (4, [])

    # On AWS the role refuses the other pipeline's job before its tags could.
    assert {need.resource.rpartition("/")[2] for need in calls.denied} == {job_of(theirs)}
    calls.denied.clear()
