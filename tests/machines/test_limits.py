"""The limits of docs/limits.md hold together, and what lies past them is refused before a job starts."""

import json

import pytest

from pipelines import InvalidTemplate, RetrainingPipeline, Serving, SmokeTest, TrainingPipeline
from pipelines.asl.jsonata import sources_in
from pipelines.local.engine.expressions import MAX_DEPTH, depth_of
from pipelines.rules import ExplodingLoss, Scale
from tests.machines.scenarios import TEMPLATES
from tests.support.runs import names_of, run, toy_job


def long_values(count, length, letter="x"):
    return {f"key{n}": letter * length for n in range(count)}


@pytest.mark.parametrize(
    ("hyperparameters", "attempts"),
    [(long_values(28, 2400), 4), pytest.param(long_values(90, 40), 50, marks=pytest.mark.slow)],
)
def test_a_run_with_many_large_attempts_ends_normally_with_all_their_settings(
    cloud, hyperparameters, attempts
):
    job = toy_job(learning_rate=2 ** (attempts - 1), **hyperparameters)
    rules = [ExplodingLoss(Scale("learning_rate", 0.5))]
    pipeline = RetrainingPipeline(job, rules=rules, max_attempts=attempts, deploy=False)
    pipeline.create()
    result = pipeline.execute().wait()
    assert [each["hyperparameters"] for each in result.attempts] == [
        {"learning_rate": str(2**n), **hyperparameters} for n in reversed(range(attempts))
    ]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: RetrainingPipeline(toy_job(**long_values(60, 2400))), "hyperparameters take"),
        (lambda: RetrainingPipeline(toy_job(**long_values(90, 400, "é"))), "hyperparameters take"),
        (lambda: with_smoke_tests(3), "smoke tests"),
        (lambda: with_smoke_tests(13), "smoke tests"),
        (lambda: Serving("ml.m5.large", keep=93), "keep is 93"),
    ],
)
def test_what_could_not_fit_is_refused_when_built(build, words):
    with pytest.raises(InvalidTemplate, match=words):
        build()


def with_smoke_tests(count):
    tests = [SmokeTest("1" * 65_536, "text/csv")] * count
    return TrainingPipeline(toy_job(), serving=Serving("ml.m5.large", smoke_test=tests))


def test_an_input_that_could_not_fit_is_refused_before_a_job_starts(cloud):
    pipeline = RetrainingPipeline(toy_job(), deploy=False)
    for hyperparameters, words in [
        (long_values(45, 2400), "fit beside its result"),
        (long_values(5000, 1), "more than 100 hyperparameters"),
        (long_values(90, 2400), "more than 131,072 bytes"),
    ]:
        result = run(pipeline, hyperparameters=hyperparameters)
        assert (result.error, words in result.cause, names_of("TrainingJob")) == ("InvalidInput", True, [])


def test_no_expression_comes_near_the_limit_on_depth_at_the_largest_input(cloud, evaluations):
    tests = [SmokeTest("1" * 65_536, "text/csv")] * 2
    pipeline = RetrainingPipeline(toy_job(), serving=Serving("ml.m5.large", smoke_test=tests, keep=92))
    assert run(
        pipeline, hyperparameters=long_values(93, 700), spot=True, instance_type="ml.c5.xlarge"
    ).deployed
    depths = [depth_of(each["source"], each["variables"]) for each in map(json.loads, set(evaluations))]
    assert 10 < max(depths) < MAX_DEPTH / 2


@pytest.mark.parametrize("template", TEMPLATES)
def test_no_regular_expression_looks_ahead_or_behind(template):
    sources = [each for each in sources_in(TEMPLATES[template]("p").to_asl()) if ", /" in each]
    assert len(sources) > 3
    assert [each for each in sources if "(?" in each] == []
