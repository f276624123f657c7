"""A `QualityPipeline` judges the live model by labels that come later."""

import random
from datetime import UTC, datetime, timedelta

import boto3
import pytest

from pipelines import (
    Async,
    Batch,
    DataCapture,
    Evaluation,
    ForEach,
    Gate,
    GraphPipeline,
    InvalidTemplate,
    QualityPipeline,
    Release,
    ScoringPipeline,
    Serving,
    SmokeTest,
    Train,
    TrainingPipeline,
)
from pipelines.local.reading import FolderReader
from pipelines.runs.report import report_html
from pipelines.runs.status import last_checks
from tests.support.runs import linear_job, put, run

DAY, LABELS, TRAIN = 86_400, "s3://lake/labels/", "s3://lake/train/"
# The smoke test's request is captured too, and has no label to wait for.
CAPTURING = Serving("ml.m5.large", smoke_test=SmokeTest("1", "text/csv"), data_capture=DataCapture(), keep=2)
GATE = Gate("auc", minimum=0.8)


def source(serving=CAPTURING):
    return TrainingPipeline(linear_job(), inputs={"train": TRAIN}, pipeline_name="m", serving=serving)


def customers(seed, is_sound=True):
    """The model's prediction, which is its input, and what came of it."""
    chance = random.Random(seed)
    predictions = [round(chance.random(), 3) for _ in range(300)]
    return [(p, int((p if is_sound else chance.random()) + chance.gauss(0, 0.1) > 0.5)) for p in predictions]


def send(name, rows):
    body = "".join(f"{p}\n" for p, _ in rows)
    runtime = boto3.client("sagemaker-runtime")
    runtime.invoke_endpoint(EndpointName="m", ContentType="text/csv", Body=body, InferenceId=name)


def label(name, rows):
    lines = "".join(f"{name},{n},{y},{'ab'[n % 2]}\n" for n, (_, y) in enumerate(rows))
    put(f"{LABELS}{name}.csv", f"inference_id,row,y,region\n{lines}")


def published(metric, **dimensions):
    now = datetime.now(UTC)
    found = boto3.client("cloudwatch").get_metric_statistics(
        Namespace="Pipelines",
        MetricName=metric,
        Dimensions=[
            {"Name": key, "Value": each} for key, each in ({"Pipeline": "m-quality"} | dimensions).items()
        ],
        StartTime=now - timedelta(hours=1),
        EndTime=now + timedelta(hours=1),
        Period=7200,
        Statistics=["Sum", "SampleCount"],
    )
    return [(each["SampleCount"], each["Sum"]) for each in found["Datapoints"]]


@pytest.fixture(autouse=True)
def _data(request):
    if "cloud" in request.fixturenames:
        request.getfixturevalue("cloud")
        put(f"{TRAIN}1.csv", "1\n")


@pytest.mark.slow
def test_it_waits_for_labels_finds_the_fall_and_retrains_on_new_data(cloud):
    watch = QualityPipeline(
        model := source(), LABELS, label="y", gate=GATE, wait=DAY, window=5 * DAY, retrain=True
    )
    assert "m has no live model" in run(watch).note
    live = run(model)
    send("good", good := customers(0))
    assert "still wait for their labels" in watch.execute().wait().note
    cloud.advance(2 * DAY)
    unknown = watch.execute().wait()
    assert (unknown.quality["degraded"], "no labels in" in unknown.note) == (None, True)
    assert (published("Degraded"), cloud.notifications) == ([], [])

    label("good", good[:250])
    send("bad", bad := customers(1, is_sound=False))
    label("bad", bad)
    sound = watch.execute().wait().quality
    assert (sound["degraded"], sound["rows"], sound["unmatched"], sound["unmatched_labels"]) == (
        False,
        250,
        50,
        300,
    )
    assert published("Quality", Metric="auc") == [(1, pytest.approx(sound["metrics"]["auc"]["value"]))]

    cloud.advance(5 * DAY)
    put(f"{TRAIN}2.csv", "2\n")
    result = (execution := watch.execute()).wait()
    assert (result.model_name, result.quality["degraded"], result.quality["rows"]) == (
        live.model_name,
        True,
        300,
    )
    assert "which surely misses a minimum of 0.8" in str(cloud.notifications)
    assert published("Degraded") == [(2, 1)]
    cloud.settle()
    assert model.workflow.list_executions()[0].execution_arn == result.quality["retraining"]
    (last,) = last_checks(boto3.client, f"{model.naming().prefix}-releases")["quality"]
    assert (last["degraded"], last["note"]) == (True, result.note)
    page = report_html(FolderReader(cloud.root).client, execution.execution_arn)
    # The first period has left the window, and is still drawn.
    assert 'aria-label="auc in 2 periods, from 0.9' in page
    assert (f"<title>{live.model_name}</title>" in page, "training job" in page) == (True, False)


@pytest.mark.slow
def test_a_release_answers_for_its_own_predictions_also_once_it_is_deleted_or_is_back(cloud):
    watch = QualityPipeline("m", LABELS, label="y", gate=Gate("auc", minimum=0.8, by="region"), wait=0)
    first = run(model := source())
    send("first", bad := customers(1, is_sound=False))
    label("first", bad)
    second = run(model)
    result = run(watch)
    assert (result.quality["degraded"], result.quality["rows"]) == (None, 0)
    assert f"had degraded: {first.model_name}" in result.note

    half_wrong = [(p, y if n % 2 or n % 3 else 1 - y) for n, (p, y) in enumerate(customers(2))]
    send("second", half_wrong)
    label("second", half_wrong)
    run(model)
    model.rollback()
    result = watch.execute().wait()
    assert [(each["model_name"], each["rows"]) for each in result.quality["releases"]] == [
        (second.model_name, 300),
        (first.model_name, 300),
    ]
    assert (result.quality["degraded"], "the slice 'a' has" in result.note) == (True, True)
    assert result.quality["slices"]["region"]["b"]["auc"]["value"] > 0.9


@pytest.mark.slow
def test_scores_are_joined_by_their_key(cloud):
    live, rows = run(model := source(Batch("ml.m5.large"))), customers(1, is_sound=False)
    put("s3://lake/rows/a.csv", "id,x\n" + "".join(f"c{n},{p}\n" for n, (p, _) in enumerate(rows)))
    put(f"{LABELS}a.csv", "id,y\n" + "".join(f"c{n},{y}\n" for n, (_, y) in enumerate(rows[:200])))
    options = {"label": "y", "on": "id", "gate": GATE, "wait": DAY}
    elsewhere = ScoringPipeline(
        model, "s3://lake/rows/", "s3://lake/scores", exclude="id", pipeline_name="other"
    )
    run(elsewhere)
    assert "No scores were written" in run(watch := QualityPipeline(model, LABELS, **options)).note
    cloud.advance(DAY)
    assert "Give the QualityPipeline their ScoringPipeline" in run(watch).cause
    assert run(QualityPipeline(elsewhere, LABELS, **options)).quality["rows"] == 200

    run(ScoringPipeline(model, "s3://lake/rows/", exclude="id"))
    cloud.advance(DAY)
    result = run(QualityPipeline("m", LABELS, **options))
    assert (result.model_name, result.quality["degraded"]) == (live.model_name, True)
    assert (result.quality["rows"], result.quality["unmatched"]) == (200, 100)


def graph(release):
    return GraphPipeline(release(Train(linear_job(), {"train": TRAIN}, name="model")), pipeline_name="m")


def quality(pipeline="m", **options):
    return QualityPipeline(pipeline, LABELS, **{"label": "y", "gate": GATE} | options)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: quality(source(Serving("ml.m5.large"))), "no data capture"),
        (lambda: quality(source(Batch("ml.m5.large"))), "Scores have no InferenceId"),
        (
            lambda: quality(graph(lambda m: Release(m, serving=Batch("ml.m5.large")))),
            "Scores have no InferenceId",
        ),
        (lambda: quality(graph(lambda m: ForEach([1], lambda _: Release(m), name="each"))), "for each item"),
        (lambda: quality(source(Serving("ml.m5.large", asynchronous=Async()))), "captures none"),
        (lambda: quality(ScoringPipeline("m", TRAIN, keep_input=False), on="id"), "keep_input=True"),
        (lambda: quality(gate=Gate("AUC", minimum=0.8)), "no such metric.*auc"),
        (lambda: quality(gate=Gate("auc", minimum=80)), "between 0 and 1"),
        (lambda: quality(gate=Gate("auc", beat_live="higher")), "leave out beat_live"),
        (lambda: quality(gate=[]), "needs a gate"),
        (
            lambda: quality(gate=[Gate(Evaluation(TRAIN, 0).metric("auc"), 0.5) for _ in "ab"]),
            "one Evaluation",
        ),
        (lambda: quality(on="y"), "Give two columns"),
        (lambda: quality(wait="30 days"), "wait is '30 days'"),
    ],
)
def test_what_cannot_work_is_refused_when_built(build, words):
    with pytest.raises(InvalidTemplate, match=words):
        build()
