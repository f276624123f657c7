"""A run that resumes another."""

import json

import boto3
import pytest

from pipelines import (
    Evaluation,
    Gate,
    GraphPipeline,
    InferencePipeline,
    InvalidInput,
    RunFailed,
    Serving,
    Train,
    TrainingPipeline,
)
from pipelines.asl.sdk import states
from pipelines.local import faults
from pipelines.stages import Step
from tests.support.runs import ask, eventually, job_of, names_of, path_of, put, run, split_job, toy_job

RAW = {"raw": "s3://lake/raw/"}
SERVING = Serving("ml.m5.large")


@pytest.fixture(autouse=True)
def _data(cloud):
    put("s3://lake/raw/rows.csv", "1")


def jobs():
    return [name for kind in ("Processing", "Training", "Transform") for name in names_of(f"{kind}Job")]


def cached(result):
    return {each["name"]: each["cached"] for each in result.steps}


def with_split(job=None, tag="", **options):
    split = split_job("split", RAW, arguments=["--tag", tag or "-"])
    return TrainingPipeline(
        job or toy_job(), inputs={"train": split.output("train")}, pipeline_name="p", **options
    )


def from_console(pipeline, **run_input):
    started = boto3.client("stepfunctions").start_execution(
        stateMachineArn=pipeline.create(), input=json.dumps(run_input)
    )
    (execution,) = (
        each for each in pipeline.workflow.list_executions() if each.execution_arn == started["executionArn"]
    )
    return execution


def test_a_machine_with_no_function_resumes_and_the_failure_says_how():
    (pipeline := with_split(deploy=False)).create()
    failed = pipeline.execute(hyperparameters={"flaw": "crash", "learning_rate": 0.2})
    with pytest.raises(RunFailed, match=f"pipelines resume {failed.name}"):
        failed.wait()
    result = run(pipeline, resume=failed, hyperparameters={"flaw": ""})
    assert (pipeline.plan().functions, result.error, cached(result)) == ([], None, {"split": True})
    assert result.attempts[0]["hyperparameters"]["learning_rate"] == "0.2"
    assert "Use `pipelines resume`" in from_console(pipeline, resume=failed.name).wait(check=False).cause
    forged = {"name": "split", "pinned": True, "outputs": {"train": "s3://lake/raw/"}}
    assert from_console(pipeline, resume={"steps": [forged]}).wait(check=False).error == "InvalidInput"


def test_a_failed_step_after_the_deployment_runs_again_and_nothing_else_does():
    broken = with_split(serving=SERVING, after_deploy=states.Fail("Tell", error="Down"))
    failed, before = run(broken), jobs()
    mended = with_split(serving=SERVING, after_deploy=states.Pass("Tell"))
    result = (execution := from_console(mended, resume=failed.run)).wait()
    assert (failed.error, jobs()) == ("DeployFailed", before)
    assert (result.deployed, result.model_name) == (True, failed.model_name)
    assert {"Tell", "Update Endpoint"} & {*path_of(execution)} == {"Tell"}


@pytest.mark.slow
def test_a_model_that_was_rolled_back_stays_out():
    first = run(with_split(serving=SERVING))
    pipeline = with_split(toy_job(learning_rate=0.2), serving=SERVING, after_deploy=states.Fail("Tell"))
    failed = run(pipeline)
    pipeline.rollback()
    result = run(pipeline, resume=failed)
    assert (result.error, result.deployed, ask("p")) == (None, False, job_of(first))


@pytest.mark.slow
def test_a_late_failure_is_resumed_twice_with_no_second_training(cloud):
    put("s3://lake/test/rows.csv", "label,order,p\n" + "1,say,0.9\n0,say,0.1\n" * 4)
    gate = Gate(Evaluation("s3://lake/test/", "label").metric("accuracy"), minimum=0.5)
    pipeline = with_split(serving=SERVING, gate=gate)
    cloud.inject(faults.Denied("CreateEndpointConfig", times=2))
    failed = run(pipeline)
    result = run(pipeline, resume=run(pipeline, resume=failed))
    assert (result.deployed, names_of("TrainingJob")) == (True, [job_of(failed)])
    assert (cached(result)["split"], cached(result)["test-rows"]) == (True, True)


def test_a_preprocessor_is_not_fitted_again():
    pipeline = InferencePipeline(
        toy_job(), toy_job(), {"train": "s3://lake/raw/"}, pipeline_name="p", deploy=False
    )
    failed, before = run(pipeline, hyperparameters={"flaw": "crash"}), jobs()
    result = run(pipeline, resume=failed, hyperparameters={"flaw": ""})
    assert (result.error, {*jobs()} - {*before}) == (None, {job_of(result)})


@pytest.mark.slow
@pytest.mark.parametrize("changed", ["settings", "data"])
def test_a_step_that_has_changed_runs_again_with_all_that_follows_from_it(changed):
    def graph(tag):
        first = split_job("first", RAW, arguments=["--tag", tag])
        model = Train(toy_job(), {"train": first.output("train")}, name="model")
        other = {"other": "s3://lake/other/"}
        goals = model, split_job("later", other, after=[first]), split_job("apart", other)
        return GraphPipeline(*goals, pipeline_name="p")

    put("s3://lake/other/rows.csv", "1")
    earlier = run(graph("a"))
    if changed == "data":
        put("s3://lake/raw/rows.csv", "2")
    result = run(graph("b" if changed == "settings" else "a"), resume=earlier)
    assert cached(result) == {"first": False, "model": False, "later": False, "apart": True}


def test_a_stopped_run_keeps_the_branch_that_had_finished():
    slow = Train(toy_job(), name="slow")
    (pipeline := GraphPipeline(slow, split_job("quick", RAW), pipeline_name="p")).create()
    execution = pipeline.execute(hyperparameters={"sleep": 60})
    with pytest.raises(InvalidInput, match="still running"):
        pipeline.execute(resume=execution)
    eventually(lambda: execution.can_resume)
    execution.stop()
    result = run(pipeline, resume=execution, hyperparameters={"sleep": 0})
    assert (result.error, cached(result)) == (None, {"quick": True, "slow": False})


def test_a_job_that_left_its_output_empty_is_not_reused():
    split = split_job("split", RAW, arguments=["--skip", "train"])
    pipeline = TrainingPipeline(toy_job(), inputs={"train": split.output("train")}, deploy=False)
    result = run(pipeline, resume=run(pipeline))
    assert (result.error, cached(result)) == ("ProcessingFailed", {"split": False})


def test_what_cannot_be_resumed_is_refused():
    (pipeline := with_split(serving=SERVING)).create()
    assert "not a run of this pipeline" in from_console(pipeline, resume="nothing").wait(check=False).cause
    (rollback := from_console(pipeline, rollback=True)).wait(check=False)
    with pytest.raises(InvalidInput, match="A rollback is never resumed"):
        pipeline.execute(resume=rollback)


@pytest.mark.slow
def test_a_resumed_run_does_not_replace_the_model_of_a_later_one():
    failed = run(with_split(serving=SERVING, after_deploy=states.Fail("Tell")))
    later = run(pipeline := with_split(serving=SERVING), hyperparameters={"learning_rate": 0.2})
    result = run(pipeline, resume=run(pipeline, resume=failed))
    assert (result.deployed, result.verdict["reason"], ask("p")) == (False, "newer_run", job_of(later))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The template of")
def test_a_job_that_was_named_before_its_rollback_stays_out(cloud):
    first = run(pipeline := with_split(serving=SERVING))
    cloud.inject(faults.Denied("CreateEndpointConfig"))
    job = job_of(run(pipeline, hyperparameters={"learning_rate": 0.2}))
    cloud.heal()
    named = run(with_split(serving=SERVING, after_deploy=states.Fail("Tell")), from_job=job)
    assert (named.deployed, pipeline.rollback().deployed) == (True, True)
    assert (run(pipeline, resume=named).deployed, ask("p")) == (False, job_of(first))


@pytest.mark.slow
def test_a_waived_comparison_is_not_taken_over_and_any_name_of_the_run_will_do():
    good = run(pipeline := with_split(serving=SERVING))
    failed = run(pipeline, job_name="hurry", compare=False, hyperparameters={"flaw": "crash"})
    result = run(pipeline, resume=failed, hyperparameters={"flaw": "", "accuracy": 0.1})
    assert (result.error, result.deployed, ask("p")) == (None, False, job_of(good))


def test_a_step_that_is_not_resumable_runs_again():
    class Note(Step):
        def add_to(self, flow):
            flow.assign("Note", {})

    class Check(Note):
        resumable = False

    pipeline = GraphPipeline(Note("note"), Check("check"), split_job("split", RAW), pipeline_name="p")
    assert cached(run(pipeline, resume=run(pipeline))) == {"note": True, "check": False, "split": True}


@pytest.mark.slow
def test_a_release_that_failed_late_starts_no_job_again_unless_the_comparison_has_changed(cloud):
    put("s3://lake/test/rows.csv", "label,order,p\n" + "1,say,0.9\n0,say,0.1\n" * 4)
    gate = Gate(Evaluation("s3://lake/test/", "label").metric("accuracy"), beat_live="higher", margin=-0.1)
    run(pipeline := with_split(gate=gate, serving=SERVING))
    cloud.inject(faults.Denied("CreateEndpointConfig"))
    failed = run(pipeline, hyperparameters={"learning_rate": 0.2})
    before, again = jobs(), run(pipeline, resume=failed)
    assert (again.error, again.evaluation, jobs()) == ("DeployFailed", failed.evaluation, before)
    assert run(pipeline, resume=failed, compare=False).evaluation["live_model"] is None
    before = jobs()

    cloud.heal()
    assert (run(pipeline, resume=again).deployed, ask("p"), jobs()) == (True, job_of(failed), before)
