"""A search together with the rest of what a template can do."""

import pytest

from pipelines import (
    MANAGED_ROLE,
    Evaluation,
    Gate,
    InferencePipeline,
    InvalidTemplate,
    RetrainingPipeline,
    Serving,
    TrainingJob,
    Tuning,
)
from pipelines.stages import Training
from tests.support.runs import SKLEARN, TOY, ask, describe_job, job_of, names_of, put, run, split_job, toy_job

pytestmark = pytest.mark.slow


def grid(**space):
    return Tuning(space, maximize="accuracy", strategy="Grid", parallel=3)


def test_trials_train_on_what_the_preprocessor_made(cloud):
    put("s3://lake/train/rows.csv", "1\n")
    tuning = grid(learning_rate=[0.5, 0.1])
    both = InferencePipeline(toy_job(), toy_job(), {"train": "s3://lake/train/"}, tuning=tuning)
    result = run(both)
    assert (result.error, ask(result.endpoint_name)) == (None, job_of(result))
    for trial in result.trials:
        (channel,) = describe_job(trial["job_name"])["InputDataConfig"]
        assert not channel["DataSource"]["S3DataSource"]["S3Uri"].startswith("s3://lake/")
    again = run(both, from_job=job_of(result))
    assert (again.error, ask(again.endpoint_name)) == (None, job_of(result))


def test_only_the_winner_is_evaluated_and_it_must_beat_the_live_model(cloud):
    put("s3://lake/test/rows.csv", "left,a,b\n" + "0,0.9,0.1\n1,0.1,0.9\n" * 20)
    script, metrics = TOY.with_name("threshold.py"), {"accuracy": r"accuracy=(\S+)"}
    pipeline = RetrainingPipeline(
        TrainingJob.from_script(script, hyperparameters={"column": 1}, metrics=metrics, **SKLEARN),
        tuning=grid(accuracy=[0.7, 0.8]),
        gate=Gate(Evaluation("s3://lake/test/", "left").metric("auc"), 0.9, beat_live="higher"),
        serving=Serving("ml.m5.large"),
        pipeline_name="p",
    )
    first = run(pipeline)
    assert (first.deployed, first.evaluation["metrics"]["auc"]["candidate"]) == (True, 1)
    assert (first.attempts[0]["metrics"], len(names_of("TransformJob"))) == ({"accuracy": 0.8}, 1)
    worse = run(pipeline, hyperparameters={"column": 0})
    assert (worse.error, worse.deployed, len(worse.trials)) == ("GateFailed", False, 2)


def test_a_search_is_cached_only_for_runs_that_would_pick_the_same_winner(cloud):
    def pipeline(**options):
        inputs = {"train": split_job("split", {"raw": "s3://lake/raw/"}).output("train")}
        options |= {"pipeline_name": "p", "deploy": False, "cache": True}
        return RetrainingPipeline(
            toy_job(learning_rate=0.5), inputs=inputs, tuning=grid(learning_rate=[0.1, 0.4]), **options
        )

    put("s3://lake/raw/rows.csv", "a\n")
    first, second = run(pipeline()), run(pipeline())
    assert (second.model_data, second.attempts[0]["cached"]) == (first.model_data, True)
    assert len(names_of("HyperParameterTuningJob")) == 1
    assert second.lineage["training_data"] == first.lineage["training_data"] is not None

    at_the_jobs_own_value = run(pipeline(), hyperparameters={"learning_rate": 0.5})
    assert at_the_jobs_own_value.attempts[0]["hyperparameters"] == {"learning_rate": "0.5"}
    gated = run(pipeline(gate=Gate("accuracy", maximum=0.9)))
    assert (gated.error, gated.attempts[0]["hyperparameters"]) == (None, {"learning_rate": "0.4"})


def test_a_stage_of_your_own_may_search_but_a_run_searches_once(cloud):
    from sagemaker.sklearn import SKLearn
    from sagemaker.tuner import CategoricalParameter, HyperparameterTuner

    tuner = HyperparameterTuner(
        SKLearn(str(TOY), "1.2-1", role=MANAGED_ROLE, instance_type="ml.m5.large"),
        "accuracy",
        {"learning_rate": CategoricalParameter([0.2, 5])},
        [{"Name": "accuracy", "Regex": r"accuracy=(\S+)"}],
        strategy="Grid",
        max_parallel_jobs=2,
    )
    options = {"after_training": [Training(tuner, name="Second")], "deploy": False}
    result = run(RetrainingPipeline(toy_job(), **options))
    assert [each["hyperparameters"]["learning_rate"] for each in result.attempts] == ["0.1", "0.2"]
    assert job_of(result) in result.model_data
    with pytest.raises(InvalidTemplate, match="sets the result's key 'tuning'"):
        RetrainingPipeline(toy_job(), tuning=grid(learning_rate=[0.1, 0.2]), **options)
