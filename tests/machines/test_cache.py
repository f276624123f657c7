"""No job is paid for twice, and each result says where its model came from."""

import json
import shutil
import subprocess
import threading

import boto3
import pytest

from pipelines import (
    Gate,
    InferencePipeline,
    RetrainingPipeline,
    Serving,
    TrainingJob,
    TrainingPipeline,
    Tuning,
)
from pipelines.functions.lib.lineage import read_lineage
from pipelines.local import faults
from tests.machines.test_search import rates, searching
from tests.support.runs import (
    SKLEARN,
    TOY,
    eventually,
    job_of,
    names_of,
    outcomes,
    put,
    run,
    split_job,
    toy_job,
)

RAW = "s3://lake/raw/"


@pytest.fixture(autouse=True)
def _lake(cloud):
    put(f"{RAW}rows.csv", "a\n")


def cached(template=TrainingPipeline, raw=RAW, **options):
    inputs = {"train": split_job("split", {"raw": raw}).output("train")}
    return template(
        toy_job(), inputs=inputs, **{"pipeline_name": "p", "deploy": False, "cache": True} | options
    )


def hits(result):
    return [each.get("cached", False) for each in (*result.steps, *result.attempts)]


@pytest.mark.slow
def test_the_key_follows_contents_and_not_addresses(tmp_path):
    pipeline = cached()
    first = run(pipeline)
    (tmp_path / "rows.csv").write_text("a\n")
    moved = run(pipeline, inputs={"raw": tmp_path / "rows.csv"})
    assert (hits(first), hits(moved)) == ([False, False], [True, True])
    assert (moved.model_data, len(names_of("TrainingJob"))) == (first.model_data, 1)
    assert moved.lineage["training_data"] == first.lineage["training_data"] is not None

    put(f"{RAW}rows.csv", "b\n")
    overwritten = run(pipeline)
    assert hits(overwritten) == [False, False]
    assert overwritten.lineage["data"]["raw"]["fingerprint"] != first.lineage["data"]["raw"]["fingerprint"]
    assert hits(run(pipeline, hyperparameters={"learning_rate": 0.2})) == [True, False]
    assert hits(run(pipeline, cache=False)) == [False, False]


@pytest.mark.slow
def test_a_repaired_run_leads_to_the_kept_attempt_which_still_faces_the_gates():
    diverging = {"hyperparameters": {"learning_rate": 2}}
    first = run(cached(RetrainingPipeline), **diverging)
    again = run(cached(RetrainingPipeline), **diverging)
    assert outcomes(first)[0] == "ExplodingLoss"
    assert (outcomes(again), again.model_data) == (["Completed"], first.model_data)

    stricter = run(cached(gate=Gate("accuracy", minimum=0.99)), **diverging)
    assert (stricter.error, hits(stricter)) == ("GateFailed", [True, True])


@pytest.mark.slow
def test_the_entry_of_a_search_leads_to_its_best_attempt_which_still_cannot_replace_a_better_model():
    pipeline = searching(50, max_attempts=4, cache=True)
    first, again = run(pipeline), run(pipeline)
    assert (rates(first), rates(again)) == ([50, 0.01, 0.001, 0.0001], [0.001])
    assert (again.model_data, hits(again)) == (first.model_data, [True])

    for _ in range(2):
        worse = run(pipeline, hyperparameters={"floor": 1.2})
        assert "The live model stays: its validation_loss is 0.5" in worse.note
    assert hits(worse) == [True]


@pytest.mark.slow
def test_a_search_on_doubt_is_not_made_twice():
    pipeline = searching(1, search_on="doubt", max_attempts=2, cache=True, deploy=False)
    first, again = run(pipeline), run(pipeline)
    assert (hits(first), hits(again), again.model_data) == ([False, False], [True], first.model_data)


@pytest.mark.slow
def test_a_cached_job_that_misses_a_new_gate_is_repaired_from_its_own_rate():
    diverging = {"hyperparameters": {"learning_rate": 2}}
    kept = rates(run(cached(RetrainingPipeline, max_attempts=2), **diverging))[-1]
    gated = run(cached(RetrainingPipeline, max_attempts=2, gate=Gate("accuracy", minimum=0.99)), **diverging)
    assert gated.attempts[0]["cached"]
    assert gated.attempts[0]["repair"].startswith(f"learning_rate {kept:g} ->")


def test_a_tuning_job_is_cached_until_its_space_changes():
    def tuned(*choices):
        return run(
            cached(tuning=Tuning({"learning_rate": list(choices)}, maximize="accuracy", strategy="Grid"))
        )

    first, again, wider = tuned(0.1, 0.5), tuned(0.1, 0.5), tuned(0.1, 0.6)
    assert (hits(again), again.model_data) == ([True, True], first.model_data)
    assert (hits(wider), len(names_of("HyperParameterTuningJob"))) == ([True, False], 2)


def test_changed_code_is_a_miss_and_a_new_run_name_is_not(tmp_path):
    def pipeline():
        job = TrainingJob.from_script(tmp_path / "toy.py", **SKLEARN)
        return TrainingPipeline(job, pipeline_name="p", deploy=False, cache=True)

    shutil.copy(TOY, tmp_path)
    assert [hits(run(pipeline(), job_name=name)) for name in ("a", "b")] == [[False], [True]]
    (tmp_path / "toy.py").write_text(f"{TOY.read_text()}# Changed.\n")
    assert hits(run(pipeline())) == [False]


def test_a_model_whose_artifact_is_gone_is_trained_again():
    bucket, _, key = run(cached()).model_data.removeprefix("s3://").partition("/")
    boto3.client("s3").delete_object(Bucket=bucket, Key=key)
    assert hits(run(cached())) == [True, False]


def test_data_that_is_overwritten_during_the_training_stores_nothing(calls):
    def overwrite(caller, operation, call):
        if operation == "CreateTrainingJob":
            calls.around = undisturbed
            writer = threading.Thread(
                target=put, args=(f"{RAW}rows.csv", "b\n")
            )  # Not with the machine's role.
            writer.start()
            writer.join()
        return call()

    pipeline = TrainingPipeline(toy_job(), inputs={"train": RAW}, pipeline_name="p", deploy=False, cache=True)
    undisturbed, calls.around = calls.around, overwrite
    assert run(pipeline).status == "SUCCEEDED"
    put(f"{RAW}rows.csv", "a\n")
    assert [hits(run(pipeline)) for _ in range(2)] == [[False], [True]]


def test_a_stopped_job_is_not_stored():
    (pipeline := cached()).create()
    execution = pipeline.execute(hyperparameters={"sleep": 1.5})
    (name,) = eventually(lambda: names_of("TrainingJob"))
    boto3.client("sagemaker").stop_training_job(TrainingJobName=name)
    assert execution.wait(check=False).error == "TrainingStopped"
    assert hits(run(pipeline, hyperparameters={"sleep": 1.5})) == [True, False]


def test_a_job_that_completed_but_broke_a_rule_is_not_stored(cloud):
    pipeline = cached(RetrainingPipeline, max_attempts=1)
    cloud.inject(faults.Prints("loss=1\nloss=nan\nloss=nan\nloss=nan"))
    assert run(pipeline).error == "RepairsExhausted"
    assert hits(run(pipeline)) == [True, False]


def test_a_failed_job_is_not_stored():
    pipeline, crash = cached(), {"hyperparameters": {"flaw": "crash"}}
    assert [hits(run(pipeline, **crash)) for _ in range(2)] == [[False, False], [True, False]]


@pytest.mark.slow
def test_a_preprocessor_and_its_transforms_are_cached():
    pipeline = InferencePipeline(toy_job(), toy_job(), {"train": RAW}, pipeline_name="p", cache=True)
    run(pipeline)
    again = run(pipeline)
    assert again.deployed, again.cause
    assert (len(names_of("TrainingJob")), len(names_of("TransformJob"))) == (2, 1)


@pytest.mark.slow
def test_the_note_on_different_data_follows_contents():
    pipeline = cached(
        cache=False, deploy=True, serving=Serving("ml.m5.large"), gate=Gate("accuracy", beat_live="higher")
    )
    run(pipeline)
    assert "different data" not in run(pipeline).note
    put(f"{RAW}rows.csv", "b\n")
    assert "different data" in run(pipeline).note


@pytest.mark.slow
def test_a_release_records_its_commit_which_changes_neither_the_cache_nor_the_machine(tmp_path):
    def commit():
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", tmp_path / "code"]
        for words in (["init"], ["add", "."], ["commit", "--allow-empty", "-m", "Train"]):
            subprocess.run([*git, *words], check=True, capture_output=True)
        return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()

    def pipeline():
        job = TrainingJob.from_script(
            tmp_path / "code/toy.py", hyperparameters={"learning_rate": 0.1}, **SKLEARN
        )
        return TrainingPipeline(
            job, inputs={"train": RAW}, pipeline_name="p", serving=Serving("ml.m5.large"), cache=True
        )

    (tmp_path / "code").mkdir()
    shutil.copy(TOY, tmp_path / "code")
    old, definition, first = commit(), json.dumps(pipeline().to_asl()), run(pipeline())
    new, second = commit(), run(pipeline())
    assert (first.lineage["commit"], second.lineage["commit"]) == (old, new)
    assert (hits(second), json.dumps(pipeline().to_asl())) == ([True], definition)

    put(f"{RAW}rows.csv", "overwritten\n")
    reused = run(pipeline(), from_job=job_of(first))
    assert reused.lineage == first.lineage
    record = read_lineage(
        boto3.client("dynamodb"), f"{pipeline().naming().prefix}-releases", reused.model_name
    )
    assert {key: record[key] for key in first.lineage} == first.lineage
    assert (record["job"], record["settings"]) == (job_of(first), {"learning_rate": "0.1"})


def test_a_machine_with_no_functions_records_addresses():
    pipeline = cached(cache=False)
    lineage = run(pipeline).lineage
    assert pipeline.plan().functions == []
    assert lineage["data"] == {"raw": {"uri": RAW, "fingerprint": None}}
    assert (len(lineage["code"]), lineage["image"]) == (20, "local/sklearn-training:1.9-0-cpu")
