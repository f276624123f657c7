"""A `DriftPipeline` compares captured requests with a reference, and retrains only where that can help."""

import json
import random
from datetime import UTC, datetime, timedelta

import boto3
import pytest

from pipelines import (
    Approval,
    Batch,
    DataCapture,
    DriftPipeline,
    Evaluation,
    Gate,
    InvalidTemplate,
    Serving,
    TrainingPipeline,
)
from pipelines.local.reading import FolderReader
from pipelines.runs.report import report_html
from pipelines.runs.status import last_checks
from tests.support.runs import eventually, files_in, linear_job, put, run

REFERENCE, TRAIN = "s3://lake/reference/", "s3://lake/train/"
CAPTURING = Serving("ml.m5.large", data_capture=DataCapture(100))


def rows(count, shift=0, seed=0):
    chance = random.Random(seed)
    return "".join(f"{chance.gauss(shift, 1):.3f},{chance.randint(0, 3)}\n" for _ in range(count))


def send(body):
    boto3.client("sagemaker-runtime").invoke_endpoint(EndpointName="m", ContentType="text/csv", Body=body)


def source(serving=CAPTURING, **options):
    return TrainingPipeline(
        linear_job(), inputs={"train": TRAIN}, pipeline_name="m", serving=serving, **options
    )


@pytest.fixture
def _data(cloud):
    put(f"{TRAIN}1.csv", "1\n")
    put(f"{REFERENCE}rows.csv", "age,plan\n" + rows(1000))


def published():
    now = datetime.now(UTC)
    found = boto3.client("cloudwatch").get_metric_statistics(
        Namespace="Pipelines",
        MetricName="DriftedColumns",
        Dimensions=[{"Name": "Pipeline", "Value": "m-drift"}],
        StartTime=now - timedelta(hours=1),
        EndTime=now + timedelta(hours=1),
        Period=7200,
        Statistics=["Sum", "SampleCount"],
    )
    return [(each["SampleCount"], each["Sum"]) for each in found["Datapoints"]]


@pytest.mark.slow
@pytest.mark.usefixtures("_data")
def test_a_check_says_why_it_cannot_tell_and_otherwise_names_the_columns_that_moved(cloud):
    watch = DriftPipeline(model := source(), reference=REFERENCE, window=3600)
    assert "m has no live model" in run(watch).note
    live = run(model)
    assert "No request to" in run(watch).note
    send(rows(499, shift=3))
    unknown = run(watch)
    assert (unknown.drift["drifted"], unknown.drift["rows"]) == (None, 499)
    assert "too few rows" in unknown.note
    assert (published(), cloud.notifications) == ([], [])

    send(rows(1, shift=3))
    result = run(watch)
    assert (result.model_name, result.drift["drifted"]) == (live.model_name, True)
    assert [(each["name"], each["drifted"]) for each in result.drift["columns"]] == [
        ("age", True),
        ("plan", False),
    ]
    assert "age (distance 0." in str(cloud.notifications)
    page = report_html(FolderReader(cloud.root).client, watch.workflow.list_executions()[0].execution_arn)
    assert ('aria-label="The distribution of age"' in page, "training job" in page) == (True, False)
    (last,) = last_checks(boto3.client, f"{model.naming().prefix}-releases")["drift"]
    assert (last["drifted"], last["note"]) == (True, result.note)

    cloud.advance(3601)
    send(rows(600, seed=1))
    assert (run(watch).drift["drifted"], published(), len(cloud.notifications)) == (False, [(2, 1)], 1)


@pytest.mark.slow
@pytest.mark.usefixtures("_data")
def test_a_drift_retrains_only_on_new_data_never_beside_a_run_and_not_again_within_the_pause(cloud):
    run(model := source())
    model.approval = Approval()  # A run that waits for it is still running.
    model.create()
    watch = DriftPipeline(model, reference=REFERENCE, retrain=True, pause=7200)
    send(rows(600, shift=3))
    assert "training data has not changed" in run(watch).note

    put(f"{TRAIN}2.csv", "2\n")
    waiting = model.execute()
    assert "has not ended" in watch.execute().wait().note
    waiting.stop()
    started = watch.execute().wait().drift["retraining"]
    (retraining,) = (each for each in model.workflow.list_executions() if each.execution_arn == started)
    retraining.stop()
    assert "which is the pause" in watch.execute().wait().note

    cloud.advance(7200)
    assert watch.execute().wait().drift["retraining"] not in (None, started)
    eventually(lambda: (latest := model.workflow.list_executions()[0]).awaits_approval and latest).reject()
    cloud.advance(7200)
    assert "has already trained on this data" in watch.execute().wait().note


@pytest.mark.slow
@pytest.mark.usefixtures("_data")
def test_each_release_is_checked_on_its_own_traffic_against_the_rows_it_was_evaluated_on(cloud):
    put("s3://lake/test/rows.csv", "y,age,plan\n" + "".join(f"0,{row}\n" for row in rows(800).splitlines()))
    model = source(gate=Gate(Evaluation("s3://lake/test/", label="y").metric("mae"), maximum=9))
    watch = DriftPipeline(model)
    run(model)
    send(rows(600, shift=2))
    assert {each["name"] for each in run(watch).drift["columns"] if each["drifted"]} == {"age", "prediction"}
    run(model, hyperparameters={"weight": 0.5})
    send(rows(550, seed=2))
    result = run(watch)
    assert (result.drift["drifted"], result.drift["rows"], len(result.drift["columns"])) == (False, 550, 3)


@pytest.mark.slow
@pytest.mark.usefixtures("_data")
def test_traffic_that_is_unlike_the_reference_fails_the_check_and_starts_nothing(cloud):
    live = run(model := source())
    put(f"{TRAIN}2.csv", "2\n")
    send("1,2,3\n" * 600)
    result = run(DriftPipeline("m", reference=REFERENCE, retrain=True))
    assert result.error == "DriftCheckFailed"
    assert "A request has 3 columns, and the reference has 2." in result.cause
    assert len(model.workflow.list_executions()) == 1

    ((key, line),) = files_in("s3://pipelines-local/m/models/captured/").items()
    assert key.startswith(f"{live.model_name}/m/AllTraffic/20")
    assert json.loads(line)["captureData"]["endpointOutput"]["encoding"] == "BASE64"


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: DriftPipeline(source(Serving("ml.m5.large")), reference=REFERENCE), "no data capture"),
        (lambda: DriftPipeline(source(Batch("ml.m5.large")), reference=REFERENCE), "no data capture"),
        (lambda: DriftPipeline(source()), "Give the DriftPipeline a reference"),
        (lambda: DriftPipeline("m", window="1 day"), "window is '1 day'"),
        (lambda: DriftPipeline("m", min_distance=10), "Give a share"),
    ],
)
def test_what_cannot_work_is_refused_when_built(build, words):
    with pytest.raises(InvalidTemplate, match=words):
        build()
