"""One machine, many models."""

import io
import tarfile

import boto3
import pytest

from pipelines import Gate, InvalidInput, InvalidTemplate, RecipePipeline, Serving, SmokeTest, TargetError
from pipelines.rules import ExplodingLoss, Scale
from tests.support.runs import SKLEARN, TOY, ask, describe_job, eventually, job_of, names_of, outcomes, run

TOY_FIELDS = SKLEARN | {"hyperparameters": {"learning_rate": 0.1}, "metrics": {"accuracy": r"accuracy=(\S+)"}}


def kitchen(**options):
    (pipeline := RecipePipeline(pipeline_name="kitchen", reads=["s3://lake/"], **options)).create()
    return pipeline


def in_s3(key, body):
    (s3 := boto3.client("s3")).create_bucket(Bucket="lake")
    s3.put_object(Bucket="lake", Key=key, Body=body)
    return f"s3://lake/{key}"


def archive():
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        tar.add(TOY, "main.py")
    return packed.getvalue()


SCRIPTS = {
    "a file in S3": lambda: {"script": in_s3("code/toy.py", TOY.read_bytes())},
    "an archive in S3": lambda: {"script": in_s3("code/toy.tar.gz", archive()), "entry_point": "main.py"},
    "a local file": lambda: {"script": TOY},
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", SCRIPTS)
def test_a_recipe_is_trained_and_served_from_any_kind_of_script(cloud, kind):
    (pipeline := kitchen()).recipes.put("cells", **SCRIPTS[kind](), **TOY_FIELDS, serving=True)
    result = pipeline.execute(recipe="cells").wait()
    assert ask(result.endpoint_name) == job_of(result)


def test_a_recipe_only_trains_and_its_run_is_recorded_as_it_was(cloud):
    recipes = (pipeline := kitchen()).recipes
    stored = recipes.put("cells", TOY, inputs={"train": in_s3("a/rows.csv", b"1")}, spot=True, **TOY_FIELDS)
    overrides = {"hyperparameters": {"accuracy": 0.7}, "inputs": {"train": in_s3("b/rows.csv", b"2")}}
    run_input = {"recipe": "cells", "spot": "false", "job_name": "order-17", **overrides}
    result = pipeline.workflow.execute(inputs=run_input).wait()
    recipes.put("cells", TOY, **SKLEARN)

    job = describe_job(job_of(result))
    assert (result.deployed, names_of("Model"), job.get("EnableManagedSpotTraining", False)) == (
        False,
        [],
        False,
    )
    assert job["InputDataConfig"][0]["DataSource"]["S3DataSource"]["S3Uri"] == "s3://lake/b/rows.csv"
    (record,) = recipes.runs("cells", job_name="order-17").records
    assert (record.recipe, record.input, record.result) == (stored, run_input, result)
    assert record.result.attempts[0]["metrics"] == {"accuracy": 0.7}


@pytest.mark.slow
def test_failed_and_aborted_runs_are_recorded_and_records_are_paged(cloud):
    recipes = (pipeline := kitchen(rules=[ExplodingLoss(Scale("learning_rate", 0.01))])).recipes
    for name in ("cells", "cells-2"):
        recipes.put(name, TOY, **TOY_FIELDS)
    run(pipeline, recipe="cells-2")
    run(pipeline, recipe="cells", hyperparameters={"learning_rate": 5})
    run(pipeline, recipe="cells", hyperparameters={"flaw": "crash"})
    execution = pipeline.execute(recipe="cells", hyperparameters={"sleep": 60})
    eventually(lambda: names_of("TrainingJob", StatusEquals="InProgress"))
    assert recipes.runs("cells", limit=1).records[0].status == "RUNNING"
    execution.stop()
    cloud.settle()

    first = recipes.runs("cells", limit=2)
    rest = recipes.runs("cells", limit=2, token=first.next_token)
    assert [outcomes(record.result) for record in first.records + rest.records] == [
        ["Aborted"],
        ["Failed"],
        ["ExplodingLoss", "Completed"],
    ]
    assert rest.next_token is None


@pytest.mark.slow
def test_endpoints_gates_and_rollbacks_are_per_recipe(cloud):
    pipeline, serving = kitchen(), Serving("ml.m5.large", smoke_test=SmokeTest("1", "text/csv"))
    pipeline.recipes.put(
        "cells", TOY, serving=serving, gate=Gate("accuracy", beat_live="higher"), **TOY_FIELDS
    )
    pipeline.recipes.put("stars", TOY, serving=True, gate=Gate("accuracy", minimum=0.3), **TOY_FIELDS)

    def scoring(recipe, accuracy):
        return run(pipeline, recipe=recipe, hyperparameters={"accuracy": accuracy})

    cells, stars = scoring("cells", 0.9), scoring("stars", 0.5)
    worse = scoring("cells", 0.8)
    assert (worse.deployed, scoring("stars", 0.2).error) == (False, "GateFailed")
    assert f'{{"recipe": "cells", "from_job": "{job_of(worse)}", "compare": false}}' in worse.note
    assert worse.note.endswith(f"--recipe cells --from-job {job_of(worse)} --no-compare")
    assert scoring("stars", 0.48).deployed
    pipeline.rollback(recipe="stars")
    assert [ask(each.endpoint_name) for each in (cells, stars)] == [job_of(cells), job_of(stars)]
    assert "did not train" in run(pipeline, recipe="stars", from_job=job_of(cells)).cause


def test_a_run_that_names_no_usable_recipe_is_invalid_input(cloud):
    (pipeline := kitchen()).recipes.put("cells", "s3://lake/gone.py", **SKLEARN)
    for run_input, words in [
        ({"recipe": "cels"}, 'Did you mean "cells"?'),
        ({}, "must name a recipe"),
        ({"recipe": ["cells"]}, "must name a recipe"),
        ({"recipe": "cells"}, "s3://lake/gone.py cannot be read"),
    ]:
        result = pipeline.workflow.execute(inputs=run_input).wait(check=False)
        assert (result.error, words in result.cause) == ("InvalidInput", True), result.cause
    assert names_of("TrainingJob") == []


def test_recipes_are_listed_deleted_and_refused(cloud):
    with pytest.raises(TargetError, match="no table of recipes yet"):
        RecipePipeline(pipeline_name="kitchen").recipes.list()
    recipes = kitchen(gate=Gate("accuracy", minimum=0.9)).recipes
    for name in ("b", "a"):
        recipes.put(name, TOY, **TOY_FIELDS)
    with pytest.raises(InvalidTemplate, match="no such metric"):
        recipes.put("a", TOY, **SKLEARN)
    assert (recipes.list(), recipes.get("a")["metrics"]) == (["a", "b"], TOY_FIELDS["metrics"])
    with pytest.warns(UserWarning, match="s3://elsewhere/ is outside the `reads`"):
        recipes.put("b", TOY, inputs={"train": "s3://elsewhere/"}, **TOY_FIELDS)
    recipes.delete("a")
    with pytest.raises(InvalidInput, match=r"There are: b\."):
        recipes.get("a")
