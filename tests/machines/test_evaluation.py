"""The candidate and the live model are scored on the same rows, and only a sure gain is released."""

import random

import boto3
import pytest
from sklearn.metrics import roc_auc_score

from examples.inference.pipeline import DATA, HERE
from pipelines import (
    Batch,
    Evaluation,
    Gate,
    InferencePipeline,
    RetrainingPipeline,
    Serving,
    TrainingJob,
    TrainingPipeline,
)
from pipelines.runs.report import report_html
from tests.support.runs import (
    SKLEARN,
    TOY,
    ask,
    eventually,
    job_of,
    linear_job,
    names_of,
    path_of,
    put,
    run,
    toy_job,
)

SCRIPT = TOY.with_name("threshold.py")
_chance = random.Random(0)
LABELS = [n % 2 for n in range(200)]
# Each column predicts the label better than the one before it.
COLUMNS = [
    [round(min(max(0.5 + (label - 0.5) * gap + _chance.gauss(0, 0.15), 0), 1), 3) for label in LABELS]
    for gap in (0.05, 0.25, 0.8)
]
AUC = [roc_auc_score(LABELS, column) for column in COLUMNS]

AS_AWS_WRITES_IT = """
import json, pathlib, tarfile
with tarfile.open("/opt/ml/processing/model/model.tar.gz") as archive:
    archive.extractall(path="..")
column = json.load(open("model.json"))["column"]
rows = [line.split(",") for line in open("/opt/ml/processing/test/rows.csv")][1:]
errors = [abs(float(row[1 + column]) - int(row[0])) for row in rows]
(folder := pathlib.Path("/opt/ml/processing/evaluation")).mkdir(parents=True, exist_ok=True)
(folder / "evaluation.json").write_text(json.dumps({"metrics": {"error": {"value": sum(errors) / len(rows)}}}))
lines = (json.dumps({"error": each, "half": n // 100}) for n, each in enumerate(errors))
(folder / "scores.jsonl").write_text("\\n".join(lines))
"""
PLAIN_HUGGING_FACE = """
import os, pathlib
def model_fn(model_dir):
    def classify(inputs):
        if isinstance(inputs, bytes):
            return [{"label": inputs.decode(), "score": 0.9}, {"label": "bird", "score": 0.1}]
        return [{"label": text[:3], "score": 0.9} for text in inputs]
    return classify
if __name__ == "__main__":
    pathlib.Path(os.environ["SM_MODEL_DIR"], "config.json").write_text("{}")
"""


def rows(width=3):
    lines = [["left", *"abc"[:width]], *zip(LABELS, *COLUMNS[:width], strict=True)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def pipeline_with(gate=None, **options):
    put("s3://lake/test/rows.csv", rows())
    job = TrainingJob.from_script(
        SCRIPT, hyperparameters={"column": 0}, metrics={"accuracy": r"accuracy=(\S+)"}, **SKLEARN
    )
    gate = gate or Gate(Evaluation("s3://lake/test/", "left").metric("auc"), 0.55, beat_live="higher")
    return TrainingPipeline(
        job, gate=gate, **{"pipeline_name": "p", "serving": Serving("ml.m5.large")} | options
    )


def with_column(pipeline, column, **more):
    return run(pipeline, hyperparameters={"column": column}, **more)


@pytest.mark.slow
def test_a_better_model_is_released_on_evidence_and_an_equal_one_is_not(cloud):
    pipeline = pipeline_with(register=True)
    first = with_column(pipeline, 1)
    assert first.deployed, first.cause
    assert first.evaluation["metrics"] == {
        "auc": {"candidate": pytest.approx(AUC[1]), "live": None, "difference": None}
    }
    assert "no model is live" in first.note

    better = (execution := pipeline.execute(hyperparameters={"column": 2})).wait()
    score = better.evaluation["metrics"]["auc"]
    assert (better.deployed, better.evaluation["rows"]) == (True, 200)
    assert (score["candidate"], score["live"]) == pytest.approx((AUC[2], AUC[1]))
    assert 0 < score["difference"][0] < AUC[2] - AUC[1] < score["difference"][1]
    interval = "{:.7g} (the difference is {:+.4g} to {:+.4g}".format(AUC[1], *score["difference"])
    assert f"auc is {AUC[2]:.7g}" in better.gate[0]["detail"]
    assert interval in better.gate[0]["detail"]
    assert interval in report_html(boto3.client, execution.execution_arn)
    assert better.gate[0]["detail"] in cloud.notifications[-1].message
    entry = boto3.client("sagemaker").describe_model_package(ModelPackageName=better.model_package)
    recorded = entry["CustomerMetadataProperties"]
    assert float(recorded["test:auc:live"]) == pytest.approx(AUC[1])
    assert list(map(float, recorded["test:auc:difference"].split(" to "))) == pytest.approx(
        score["difference"]
    )

    same = with_column(pipeline, 2)
    assert (same.status, same.deployed, same.model_package) == ("SUCCEEDED", False, None)
    assert "not surely higher than the live model's" in same.note
    assert ask("p") == job_of(better)
    assert names_of("Model") == [first.model_name, better.model_name]


@pytest.mark.slow
def test_rows_that_the_live_model_cannot_read_stop_the_run_and_each_cause_gives_the_way_on(
    cloud,
):
    pipeline = pipeline_with()
    live = with_column(pipeline, 2)
    put("s3://lake/narrow/rows.csv", rows(width=2))
    narrow = {"test": "s3://lake/narrow/"}
    stopped = with_column(pipeline, 1, inputs=narrow)
    assert (stopped.error, stopped.attempts) == ("DataCheckFailed", [])
    assert '{"accept_data": true, "compare": false}' in stopped.cause

    failed = pipeline.execute(hyperparameters={"column": 1}, inputs=narrow, accept_data=True).wait(
        check=False
    )
    assert (failed.error, failed.data_checks[0]["outcome"]) == ("EvaluationFailed", "accepted")
    assert f'{{"from_job": "{job_of(failed)}", "compare": false}}' in failed.cause
    assert ask("p") == job_of(live)

    released = run(pipeline, from_job=job_of(failed), compare=False)
    assert "the run skips the comparison" in released.note
    assert ask("p") == job_of(failed)


@pytest.mark.slow
def test_a_model_that_another_run_has_overtaken_is_compared_again(cloud):
    pipeline = pipeline_with(approval=True)
    pipeline.create()
    best, good = (pipeline.execute(hyperparameters={"column": column}) for column in (2, 1))
    eventually(lambda: best.awaits_approval and good.awaits_approval)
    assert sum("On test, auc is" in each.message for each in cloud.notifications) == 2
    best.approve()
    winner = best.wait()
    good.approve()
    result = good.wait()
    assert not result.deployed
    assert result.evaluation["metrics"]["auc"]["live"] == pytest.approx(AUC[2])
    assert path_of(good).count("Judge Evaluation") == 2
    assert (ask("p"), names_of("Model")) == (job_of(winner), [winner.model_name])


@pytest.mark.slow
def test_bad_rows_cost_no_training_and_bad_replies_give_no_number(cloud):
    pipeline = pipeline_with(deploy=False, serving=None)
    put("s3://lake/bad/rows.csv", "a,b\n1,2\n")
    unlabelled = run(pipeline, inputs={"test": "s3://lake/bad/"})
    assert (unlabelled.error, unlabelled.attempts) == ("EvaluationFailed", [])
    assert "The label column 'left' is missing" in unlabelled.cause

    put("s3://lake/gap/rows.csv", rows() + "1,0.5,,0.5\n")
    numbers_only = TrainingPipeline(
        linear_job(), pipeline_name="q", gate=pipeline.evaluation_gates, deploy=False
    )
    assert (
        "Row 202 of rows.csv, in the column 'b', is empty"
        in run(numbers_only, inputs={"test": "s3://lake/gap/"}).cause
    )

    short = run(pipeline, hyperparameters={"skip": 1})
    assert (short.error, short.evaluation) == ("EvaluationFailed", None)
    assert "199 predictions for 200 rows" in short.cause


@pytest.mark.slow
def test_your_own_script_scores_each_model_beside_a_gate_on_the_job(cloud):
    own = Evaluation.from_script(SCRIPT, inputs={"rows": "s3://lake/test/"}, metrics=["column"], **SKLEARN)
    no_worse = Gate("accuracy", beat_live="higher", margin=-0.01)
    pipeline = pipeline_with([Gate(own.metric("column"), minimum=1, beat_live="higher"), no_worse])
    assert with_column(pipeline, 0).error == "GateFailed"
    assert with_column(pipeline, 1).deployed
    better = run(pipeline, hyperparameters={"column": 2, "accuracy": 0.89})
    assert better.deployed, better.note
    assert better.evaluation["metrics"] == {"column": {"candidate": 2, "live": 1, "difference": None}}
    assert [each["metric"] for each in better.gate] == ["accuracy", "column"]
    assert not run(pipeline, hyperparameters={"column": 3, "accuracy": 0.87}).deployed


@pytest.mark.slow
def test_a_script_in_the_layout_of_aws_runs_unedited_and_its_rows_get_an_interval(cloud, tmp_path):
    (script := tmp_path / "evaluate.py").write_text(AS_AWS_WRITES_IT)
    own = Evaluation.from_script(script, inputs={"test": "s3://lake/test/"}, metrics=["error"], **SKLEARN)
    pipeline = pipeline_with(
        Gate(own.metric("error"), beat_live="lower", by="half"), serving=Batch("ml.m5.large")
    )
    first, better = (with_column(pipeline, column) for column in (1, 2))
    assert (first.deployed, better.deployed) == (True, True), (first.cause, better.cause)
    score = better.evaluation["metrics"]["error"]
    assert score["difference"][0] < score["candidate"] - score["live"] < score["difference"][1] < 0
    assert better.evaluation["slices"]["half"].keys() == {"0", "1"}


@pytest.mark.slow
def test_text_and_a_folder_of_files_need_only_a_hugging_face_scripts_model_fn(cloud, tmp_path):
    (script := tmp_path / "train.py").write_text(PLAIN_HUGGING_FACE)
    put("s3://lake/text/rows.csv", 'team,text\ncat,"cat, or\nkitten"\ndog,dog\ndog,cat\ncat,cat\n')
    for name, content in (("cat/1.wav", "cat"), ("dog/1.wav", "dog"), ("dog/2.wav", "cat")):
        put(f"s3://lake/sounds/{name}", content)
    text = Evaluation("s3://lake/text/", label="team")
    sounds = Evaluation("s3://lake/sounds/", label="folder", content_type="audio/wave", name="sounds")
    gates = [Gate(each.metric("accuracy"), minimum=0.5) for each in (text, sounds)]
    job = TrainingJob.from_script(
        script, framework="huggingface", version="4.49.0", instance_type="ml.g5.xlarge"
    )
    result = run(TrainingPipeline(job, pipeline_name="p", gate=gates, deploy=False))
    assert [each["value"] for each in result.gate] == pytest.approx([3 / 4, 2 / 3]), result.cause


@pytest.mark.slow
def test_an_inference_pipeline_is_scored_on_raw_rows_also_from_a_job(cloud):
    lines = DATA.read_text().splitlines(keepends=True)
    put("s3://lake/fit/rows.csv", "".join(lines[300:]))
    put("s3://lake/held/rows.csv", "".join(lines[:300]))

    def scored(gate):
        jobs = (TrainingJob.from_script(HERE / name, **SKLEARN) for name in ("preprocess.py", "train.py"))
        return InferencePipeline(
            *jobs, {"train": "s3://lake/fit/"}, pipeline_name="p", serving=Serving("ml.m5.large"), gate=gate
        )

    accuracy = Evaluation("s3://lake/held/", label=0).metric("accuracy")
    first = run(scored(Gate(accuracy, minimum=0.85)))
    assert (first.deployed, first.evaluation["rows"]) == (True, 300), first.cause

    again = run(scored(Gate(accuracy, beat_live="higher")), from_job=job_of(first))
    value = first.gate[0]["value"]
    assert again.evaluation["metrics"]["accuracy"] == {
        "candidate": value,
        "live": value,
        "difference": [0, 0],
    }
    assert not again.deployed


@pytest.mark.slow
def test_a_repaired_model_that_wins_the_evaluation_is_not_held_back_by_the_live_jobs_log(cloud):
    put("s3://lake/test/rows.csv", "label,order,p\n" + "1,say,0.9\n0,say,0.1\n" * 4)
    gate = Gate(Evaluation("s3://lake/test/", "label").metric("auc"), beat_live="higher", margin=-0.1)
    pipeline = RetrainingPipeline(toy_job(), pipeline_name="p", gate=gate, max_attempts=2)
    run(pipeline)
    repaired = run(pipeline, hyperparameters={"learning_rate": 2, "accuracy": 0.6})
    assert (len(repaired.attempts), repaired.deployed) == (2, True), repaired.note
