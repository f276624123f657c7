"""Steps that run once for each item."""

import boto3
import pandas as pd
import pytest

from pipelines import (
    Autoscaling,
    ForEach,
    GraphPipeline,
    If,
    InvalidTemplate,
    Parameter,
    Release,
    Serving,
    Train,
    step,
)
from tests.support.runs import ask, eventually, history, names_of, run, steps_of, toy_job

ITEMS = Parameter("items", ["a", "b"])
SERVING = Serving("ml.m5.large")


@step(runs_on="lambda")
def echo(value: object) -> object:
    return value


def released(items, job=lambda item: toy_job(), **options):
    def body(item):
        return Release(Train(job(item), name="train"), **{"serving": SERVING} | options)

    return GraphPipeline(ForEach(items, body, name="each"), pipeline_name="p")


@pytest.mark.slow
def test_it_gives_the_list_of_results_and_shared_steps_run_once(cloud):
    shared = echo("s", name="shared")
    each = ForEach(ITEMS, lambda item: echo([item, shared], name="pair"), name="each")
    pipeline = GraphPipeline(echo(each, name="all"), pipeline_name="p")
    for items in (["a", "b"], [[1]], []):
        result = run(pipeline, parameters={"items": items})
        assert steps_of(result, "value")["all"] == [[item, "s"] for item in items]
        assert [step["name"] for step in result.steps].count("shared") == 1


@pytest.mark.slow
def test_tables_are_joined_and_an_if_decides_for_each_item(cloud):
    @step
    def table(n: int) -> pd.DataFrame:
        return pd.DataFrame({"n": [n]})

    @step
    def total(tables: list[pd.DataFrame]) -> int:
        return pd.concat(tables).n.sum()

    tables = ForEach([1, 2], table, name="tables")
    large = ForEach([1, 5], lambda n: If(n > 2, echo(n, name="large")), name="sizes")
    result = run(GraphPipeline(total(tables), large, pipeline_name="p"))
    assert steps_of(result, "value")["total"] == 3
    assert (steps_of(result)["large[1]"], steps_of(result)["large[5]"]) == ("Skipped", "Completed")


@pytest.mark.slow
def test_one_items_failure_leaves_the_others_and_resume_repeats_only_that(cloud):
    items = [{"name": "EU West", "flaw": ""}, {"name": "us", "flaw": "crash"}]
    pipeline = released(Parameter("items", items), lambda item: toy_job(flaw=item["flaw"]))
    failed = run(pipeline)
    assert (failed.error, failed.cause[:17], "the toy broke" in failed.cause) == (
        "TrainingFailed",
        "Item us of each: ",
        True,
    )
    assert [each and each["endpoint_name"] for each in steps_of(failed, "value")["each"]] == [
        "p-eu-west",
        None,
    ]

    result = run(pipeline, resume=failed, parameters={"items": [items[0], {"name": "us", "flaw": ""}]})
    jobs = steps_of(result, "job_name")
    assert (result.deployed, len(names_of("TrainingJob")), len(names_of("Model"))) == (True, 3, 2)
    assert (ask("p-eu-west"), ask("p-us")) == (jobs["train[EU West]"], jobs["train[us]"])


@pytest.mark.slow
def test_each_item_is_judged_registered_and_rolled_back_by_itself(cloud):
    score = Parameter("score", 0.9)
    pipeline = released(["a", "b"], lambda item: toy_job(accuracy=score, region=item), register=True)
    first, worse = run(pipeline), run(pipeline, parameters={"score": 0.1})
    old, new = steps_of(first, "job_name"), steps_of(worse, "job_name")
    assert (worse.error, worse.deployed, ask("p-a")) == (None, False, old["train[a]"])
    assert (
        f"""pipelines resume {worse.run} --input '{{"item": "a", "compare": false}}'"""
        in steps_of(worse, "note")["release[a]"]
    )

    pipeline.workflow.execute(inputs={"resume": worse.run, "item": "a", "compare": False}).wait(60)
    assert (ask("p-a"), ask("p-b")) == (new["train[a]"], old["train[b]"])
    assert pipeline.rollback(item="a").endpoint_name == "p-a"
    assert (ask("p-a"), len(names_of("TrainingJob"))) == (old["train[a]"], 4)
    versions = boto3.client("sagemaker").list_model_packages(
        ModelPackageGroupName="p-a", SortOrder="Ascending"
    )
    assert [each["ModelApprovalStatus"] for each in versions["ModelPackageSummaryList"]] == [
        "Approved",
        "Rejected",
    ]
    assert (
        "Say which item" in pipeline.workflow.execute(inputs={"rollback": True}).wait(60, check=False).cause
    )


@pytest.mark.slow
def test_a_stop_ends_the_job_of_every_item(cloud):
    (pipeline := released(ITEMS, lambda item: toy_job(sleep=60, region=item))).create()
    execution = pipeline.execute()
    eventually(lambda: len(names_of("TrainingJob", StatusEquals="InProgress")) == 2)
    boto3.client("stepfunctions").stop_execution(executionArn=execution.execution_arn)
    result = execution.wait(check=False)
    cloud.settle()
    assert names_of("TrainingJob", StatusEquals="InProgress") == []
    assert steps_of(result) == dict.fromkeys(["each", "train[a]", "train[b]"], "Aborted")


@pytest.mark.slow
def test_a_stop_during_an_items_switch_puts_its_model_back(cloud, calls):
    serving = Serving("ml.m5.large", autoscaling=Autoscaling(1, 2))
    first = run(pipeline := released(["a"], lambda item: toy_job(region=item), serving=serving))

    def abort_after_update(caller, operation, call):
        reply = call()
        if operation == "UpdateEndpoint":
            calls.around = lambda caller, operation, call: call()
            caller.abort()
        return reply

    calls.around = abort_after_update
    assert run(pipeline).status == "ABORTED"
    cloud.settle()
    assert ask("p-a") == steps_of(first, "job_name")["train[a]"]
    assert boto3.client("application-autoscaling").describe_scalable_targets(ServiceNamespace="sagemaker")[
        "ScalableTargets"
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ([f"r{n}" for n in range(40)], "each has 40 items, and 2"),
        (["eu west", "EU-west"], 'two items that go by the name of "eu west"'),
        (["a" * 62], "a name may have 61 characters"),
        ([{"region": "eu"}], 'A dict goes by its "name"'),
        ("eu", 'goes through a list, and is given "eu"'),
    ],
)
def test_items_that_cannot_run_are_refused_before_any_starts(cloud, items, cause):
    result = run(released(echo(items), lambda item: toy_job(region=item)))
    assert (result.error, cause in result.cause, names_of("TrainingJob")) == ("StepFailed", True, []), (
        result.cause
    )


@pytest.mark.slow
def test_twenty_items_that_each_train_and_release_fit_a_run(cloud):
    """Each is repaired once. The local cloud enforces AWS's limits on events and sizes."""
    items = [f"region-{n}" for n in range(20)]
    (pipeline := released(echo(items), lambda item: toy_job(region=item, learning_rate=2))).create()
    result = (execution := pipeline.execute()).wait(1200)
    assert [each["endpoint_name"] for each in steps_of(result, "value")["each"]] == [
        f"p-{each}" for each in items
    ]
    assert len(history(execution)) < 20_000


def inner_step_outside():
    inner = []
    each = ForEach(ITEMS, lambda item: inner.append(echo(item)) or inner[0], name="each")
    return GraphPipeline(each, echo(inner[0]))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: released([f"r{n}" for n in range(40)], lambda item: toy_job(a=item)),
            r"has 40 items, and 2\d fit",
        ),
        (lambda: ForEach("abc", echo, name="a"), "Give a list"),
        (lambda: ForEach([1], echo, name="a", concurrency=41), "from 1 to 40"),
        (lambda: ForEach([1], lambda item: None, name="a"), "what body returns"),
        (lambda: ForEach([1], lambda a: ForEach(a, echo, name="b"), name="a"), "b is inside a"),
        (inner_step_outside, "runs once for each item"),
        (lambda: released(ITEMS, approval=True), 'as approval only "later"'),
    ],
)
def test_what_cannot_work_is_refused_when_built(build, message):
    with pytest.raises(InvalidTemplate, match=message):
        build()


@pytest.mark.slow
def test_results_that_outgrow_their_share_are_cut_and_never_used(cloud):
    @step(runs_on="lambda")
    def text(n: int) -> str:
        return "x" * 900

    crowded = ForEach(range(160), text, name="each", concurrency=40)
    result = run(GraphPipeline(echo(crowded), pipeline_name="p"))
    assert "is beyond its share of the run's result" in result.cause
    assert len(result.steps) == 162
