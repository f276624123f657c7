"""A pipeline with `Batch` serving has a live model and no endpoint, and a `ScoringPipeline` runs that model."""

import boto3
import pytest

from pipelines import (
    Batch,
    Evaluation,
    Gate,
    InvalidTemplate,
    NewData,
    ScoringPipeline,
    Serving,
    TrainingPipeline,
)
from pipelines.local import faults
from tests.support.runs import eventually, files_in, linear_job, names_of, put, run

DATA, OUTPUT = "s3://lake/rows/", "s3://lake/scores"


def source(serving=None, **options):
    return TrainingPipeline(
        linear_job(), pipeline_name="m", serving=serving or Batch("ml.c5.xlarge", keep=2), **options
    )


def uncompressed():
    (job := linear_job()).request["OutputDataConfig"] = {"CompressionType": "NONE"}
    return job


def release(pipeline, weight):
    return run(pipeline, hyperparameters={"weight": weight})


@pytest.mark.slow
def test_the_live_model_scores_into_a_new_folder_and_a_header_stays_a_header(cloud):
    live = release(model := source(), 2)
    put(f"{DATA}a.csv", "id,x\nann,1\nbob,2.5\n")
    put(f"{DATA}b/c.csv", "x,id\n4,cy\n")
    result = run(ScoringPipeline(model, DATA, OUTPUT, exclude="id", instance_count=2))
    jobs = [
        boto3.client("sagemaker").describe_processing_job(ProcessingJobName=each["job_name"])
        for each in result.steps
    ]
    assert [each["ProcessingResources"]["ClusterConfig"]["InstanceCount"] for each in jobs] == [2, 2]
    assert (result.error, result.model_name, result.model_data) == (None, live.model_name, live.model_data)
    assert result.output.startswith(f"{OUTPUT}/m-scores-")
    assert "unchecked" in result.note
    assert files_in(result.output) == {
        "_SUCCESS": "",
        "a.csv": "id,x,prediction\nann,1,2\nbob,2.5,5\n",
        "b/c.csv": "x,id,prediction\n4,cy,8\n",
    }
    assert (names_of("Model"), names_of("EndpointConfig"), live.endpoint_name) == (
        [live.model_name],
        [],
        None,
    )


@pytest.mark.slow
def test_batch_serving_has_gates_a_rollback_and_pruning(cloud):
    model = source(gate=Gate("accuracy", minimum=0.1, beat_live="higher"))
    assert "no earlier model" in run_rollback(model).cause
    first, second, worse, third = (release(model, weight) for weight in (2, 3, 1, 4))
    assert [each.deployed for each in (first, second, worse, third)] == [True, True, False, True]
    assert "not higher than the live model's 0.3" in worse.note
    assert names_of("Model") == [second.model_name, third.model_name]
    assert model.rollback().model_name == second.model_name
    assert release(model, 3.5).deployed


def run_rollback(pipeline):
    pipeline.create()
    return pipeline.workflow.execute(inputs={"rollback": True}).wait(check=False)


@pytest.mark.slow
def test_with_batch_serving_both_models_are_evaluated_and_the_evaluated_columns_are_sent(cloud):
    put("s3://lake/test/rows.csv", "y,x,z\n" + "".join(f"{3 * n},{n},0\n" for n in range(40)))
    model = source(gate=Gate(Evaluation("s3://lake/test/", label="y").metric("mae"), beat_live="lower"))
    assert [release(model, weight).deployed for weight in (2, 3, 1)] == [True, True, False]
    put(f"{DATA}a.csv", "name,z,x\nann,9,1\n")
    assert files_in(run(ScoringPipeline(model, DATA)).output)["a.csv"] == "name,z,x,prediction\nann,9,1,3\n"

    # The live model would be sent z for x, and lose to anything.
    put("s3://lake/test/rows.csv", "y,z,x\n" + "".join(f"{3 * n},1,{n}\n" for n in range(40)))
    swapped = release(model, 50)
    assert (swapped.error, swapped.deployed) == ("DataCheckFailed", False)
    assert "Before: x, z. Now: z, x." in swapped.cause


@pytest.mark.slow
def test_a_run_finishes_with_its_model_although_that_is_pruned_meanwhile(cloud, tmp_path):
    (hold := tmp_path / "hold").touch()
    used = release(model := source(Batch("ml.m5.large", keep=2, environment={"WAIT_WHILE": str(hold)})), 2)
    put(f"{DATA}a.csv", "1\n")
    (scoring := ScoringPipeline(model, DATA)).create()
    execution = scoring.execute()
    eventually(lambda: names_of("TransformJob"))
    for weight in (3, 4):
        model.execute(hyperparameters={"weight": weight}).wait()
    assert used.model_name not in names_of("Model")
    hold.unlink()
    result = execution.wait()
    assert (result.model_name, files_in(result.output)["a.csv"]) == (used.model_name, "1,2\n")


@pytest.mark.slow
def test_an_endpoints_model_is_found_by_the_pipelines_name_and_can_be_sent_whole_files(cloud):
    release(model := source(Serving("ml.m5.large")), 2)
    cloud.inject(faults.EndpointFails())
    assert release(model, 5).error == "DeployFailed"
    put(f"{DATA}a.bin", "3\n")
    result = run(ScoringPipeline("m", DATA, content_type="application/x-own", keep_input=False))
    assert files_in(result.output) == {"_SUCCESS": "", "a.bin.out": "6\n"}


def test_a_failed_job_leaves_nothing_that_is_marked_done(cloud):
    put(f"{DATA}a.csv", "1\n")
    put(f"{DATA}b.csv", "one\n")
    scoring = ScoringPipeline(model := source(), DATA, OUTPUT, content_type="text/plain", keep_input=False)
    assert "m has no live model" in run(scoring).cause
    live = release(model, 2)
    result = run(scoring)
    assert (result.error, result.output) == ("ScoringFailed", None)
    assert "could not convert string to float" in result.cause
    assert [name.rpartition("/")[2] for name in files_in(OUTPUT)] == ["a.csv.out"]
    cloud.settle()
    assert names_of("Model") == [live.model_name]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: TrainingPipeline(uncompressed(), serving=Batch("ml.m5.large")), "no uncompressed model"),
        (lambda: Batch("ml.t2.medium"), "refuse the transform job"),
        (
            lambda: ScoringPipeline(TrainingPipeline(linear_job(), pipeline_name="m"), DATA),
            "keeps no live model",
        ),
        (lambda: ScoringPipeline(linear_job(), DATA), "Give a TrainingPipeline"),
        (lambda: ScoringPipeline("m", DATA, "scores/"), "Give an S3 prefix"),
        (lambda: ScoringPipeline("m", DATA, f"{DATA}out"), "would score these scores"),
        (lambda: ScoringPipeline("m", DATA, "s3://in/x", triggers=NewData("s3://in/")), "would score these"),
        (lambda: ScoringPipeline("m", DATA, content_type="image/png"), "keep_input=False"),
        (lambda: ScoringPipeline("m", DATA, gate=Gate("a", minimum=1)), "takes no gate"),
        (lambda: ScoringPipeline("m", DATA, pipeline_name="m"), "Give it its own"),
    ],
)
def test_what_cannot_work_is_refused_when_built(build, words):
    with pytest.raises(InvalidTemplate, match=words):
        build()
