"""Batch predictions in the run that trains the model."""

import pytest

from pipelines import GraphPipeline, InvalidTemplate, Release, Train, Transform
from tests.support.runs import (
    eventually,
    files_in,
    linear_job,
    names_of,
    path_of,
    put,
    run,
    steps_of,
    toy_job,
)


@pytest.mark.slow
def test_it_is_cached_by_its_data_and_a_run_may_replace_that(cloud):
    put("s3://lake/new/rows.csv", "id,x\na,2\n")
    put("s3://lake/other/rows.csv", "id,x\nb,3\n")
    scores = Transform(Train(linear_job(), name="model"), "s3://lake/new/", name="scores", exclude="id")
    pipeline = GraphPipeline(scores, pipeline_name="p", cache=True)
    runs = run(pipeline), run(pipeline), run(pipeline, inputs={"scores": "s3://lake/other/"})
    assert [steps_of(each, "cached")["scores"] for each in runs] == [False, True, False]
    assert [
        files_in(steps_of(each, "outputs")["scores"]["predictions"])["rows.csv"].split()[1] for each in runs
    ] == ["a,2,2", "a,2,2", "b,3,3"]
    assert (len(names_of("TransformJob")), names_of("Model")) == (2, [])


@pytest.mark.slow
def test_a_release_beside_it_can_be_approved_and_rolled_back(cloud):
    put("s3://lake/new/rows.csv", "x\n2\n")
    model = Train(linear_job(), name="model")
    pipeline = GraphPipeline(
        Release(model, approval=True), Transform(model, "s3://lake/new/"), pipeline_name="p"
    )
    pipeline.create()
    released = []
    for weight in (1, 2):
        execution = pipeline.execute(hyperparameters={"weight": weight})
        eventually(lambda run=execution: "transform: Finish" in path_of(run) and run.awaits_approval)
        execution.approve()
        released.append(execution.wait(60).model_name)
    assert (pipeline.rollback(60).model_name, len(names_of("TransformJob"))) == (released[0], 2)


def test_it_takes_only_a_trained_model():
    with pytest.raises(InvalidTemplate, match="Give a Train"):
        Transform("s3://lake/model.tar.gz", "s3://lake/new/")


@pytest.mark.slow
def test_a_model_that_does_not_load_is_told_as_that(cloud):
    put("s3://lake/new/rows.csv", "1\n")
    scores = Transform(Train(toy_job(flaw="load"), name="model"), "s3://lake/new/")
    (pipeline := GraphPipeline(scores, pipeline_name="p")).create()
    headline = (execution := pipeline.execute()).wait(check=False).cause.partition("\n")[0]
    assert "the weights are unreadable" in execution.logs()
    assert "failed: The model could not be loaded" in headline
    assert "SM_MODEL_DIR" in headline
