"""The best of several models."""

import pytest

from pipelines import Best, Evaluation, Gate, GraphPipeline, InvalidTemplate, Release, Serving, Train
from tests.support.runs import ask, linear_job, names_of, put, run, steps_of, toy_job

SERVING = Serving("ml.m5.large")


def weighted(weight, name):
    job = linear_job()
    job.request["HyperParameters"]["weight"] = str(weight)
    return Train(job, name=name)


@pytest.mark.slow
def test_a_candidate_that_fails_or_cannot_be_scored_is_left_out(cloud):
    put("s3://lake/rows/rows.csv", "y,x\n" + "".join(f"{2 * n},{n}\n" for n in range(20)))
    models = [
        weighted(5, "far"),
        Train(toy_job(flaw="crash"), name="broken"),
        weighted(2, "right"),
        Train(toy_job(flaw="predict"), name="mute"),
    ]
    rows = Evaluation("s3://lake/rows/", "y")
    release = Release(
        Best(models, by=rows.metric("mae")), gate=Gate(rows.metric("mae"), maximum=1), serving=SERVING
    )
    result = run(pipeline := GraphPipeline(release, pipeline_name="p"))
    assert result.error is None, result.cause
    assert steps_of(result, "value")["best"] == {"best": "right", "scores": {"far": 28.5, "right": 0}}
    assert (steps_of(result)["broken"], steps_of(result)["best-mute"]) == (
        "TrainingFailed",
        "EvaluationFailed",
    )
    assert (ask("p").strip(), result.model_data) == ("2", steps_of(result, "outputs")["right"]["model"])
    cloud.settle()
    assert names_of("Model") == [result.model_name]
    assert pipeline.as_followed().histories == ["p"]


def test_with_no_sound_model_the_run_says_why_of_each(cloud):
    models = [Train(toy_job(flaw="crash"), name="a"), Train(toy_job(accuracy=0.1), name="b", max_attempts=1)]
    release = Release(Best(models, by="accuracy"), gate=Gate("accuracy", minimum=0.5), serving=SERVING)
    result = run(GraphPipeline(release, pipeline_name="p"))
    first, a, b = result.cause.splitlines()
    assert (first, a[:17], b[:13]) == (
        "best has no model with a value of accuracy.",
        "a: TrainingFailed",
        "b: GateFailed",
    )
    assert names_of("Endpoint") == []


def test_a_candidate_that_another_step_needs_may_not_fail(cloud):
    broken = Train(toy_job(flaw="crash"), name="a")
    best = Best([broken, Train(toy_job(), name="b")], by="accuracy")
    assert run(GraphPipeline(best, broken, pipeline_name="p")).error == "TrainingFailed"


def test_the_interval_widens_only_where_the_same_rows_choose_and_gate():
    models = [Train(toy_job(), name=name) for name in "abcd"]
    best = Best(models, by=Evaluation("s3://lake/a/", "y", name="choice").metric("auc"))
    gates = [
        Gate(Evaluation(f"s3://lake/{name}/", "y", name=name).metric("auc"), beat_live="higher")
        for name in "ab"
    ]
    assert [each.confidence for each in Release(best, gate=gates).options.gates] == [
        pytest.approx(0.9875),
        0.95,
    ]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda one: Best([], by="accuracy"), "Give a list of Train steps"),
        (lambda one: Best([one], by="lift"), 'better="higher" or better="lower"'),
        (lambda one: Best([one], by="rmse", better="higher"), 'with better="lower"'),
        (lambda one: GraphPipeline(Best([one], by="auc")), "cannot rank one. the job has no such metric"),
        (lambda one: Best([one], by=Evaluation("s3://lake/train/", "y").metric("auc")), "only memorises"),
    ],
)
def test_what_cannot_work_is_refused_when_built(build, message):
    with pytest.raises(InvalidTemplate, match=message):
        build(Train(toy_job(), {"train": "s3://lake/train/"}, name="one"))
