"""Graphs of steps, run as whole machines."""

import boto3
import pytest

from pipelines import (
    Evaluation,
    Gate,
    GraphPipeline,
    Release,
    Serving,
    Train,
    TrainingPipeline,
    Tuning,
)
from pipelines.local import faults
from pipelines.stages import PAYLOAD, Function, Step
from tests.support.runs import (
    ask,
    describe_job,
    eventually,
    files_in,
    names_of,
    put,
    run,
    split_job,
    steps_of,
    toy_job,
)

RAW = {"raw": "s3://lake/raw/"}
SERVING = Serving("ml.m5.large")


def attempts_of(result, step):
    return [each["outcome"] for each in result.attempts if each["step"] == step]


def shout(event, context):
    return event["text"].upper()


class Shout(Step):
    outputs = ("text",)

    def __init__(self, name, text, **options):
        super().__init__(name, **options)
        self.text = text

    def add_to(self, flow):
        loud = flow.variable("loud")
        flow.invoke("Shout", Function(shout), {"text": flow.value(self.text)}, {loud: PAYLOAD})
        flow.result(self.name, loud)
        return {"text": loud}


@pytest.mark.slow
def test_each_training_is_repaired_apart_and_the_named_one_is_released(cloud):
    put("s3://lake/raw/rows.csv", "1")
    data = {"train": split_job("split", RAW).output("train")}
    wild = Train(toy_job(learning_rate=2), data, name="wild", max_attempts=2)
    calm = Train(toy_job(), data, name="calm", gate=Gate("accuracy", minimum=0.9))
    release = Release(calm, serving=SERVING)
    pipeline = GraphPipeline(wild, Shout("told", calm.output("model"), after=release), pipeline_name="two")
    pipeline.create()
    said = []
    result = (execution := pipeline.execute()).wait(120, on_progress=said.append)

    assert steps_of(result) == dict.fromkeys(["split", "wild", "calm", "release", "told"], "Completed")
    assert attempts_of(result, "wild") == ["ExplodingLoss", "Completed"]
    assert attempts_of(result, "calm") == ["Completed"]
    assert ask("two") == steps_of(result, "job_name")["calm"] != steps_of(result, "job_name")["wild"]
    assert result.told == result.model_data.upper()
    assert [each["passed"] for each in result.gate] == [True]
    assert any(line.startswith("[wild] Attempt 2") for line in said)
    assert execution.logs().count("==> ") == 4


def test_a_failed_branch_lets_the_others_finish_and_its_log_is_in_the_cause(cloud):
    put("s3://lake/raw/rows.csv", "1")
    broken = Train(toy_job(flaw="crash"), name="broken")
    last = split_job("second", {"rows": split_job("first", RAW).output("train")})
    never = split_job("never", {"model": broken.output("model")})
    result = run(GraphPipeline(last, never, Train(toy_job(), name="sound"), pipeline_name="three"))
    assert (result.error, "the toy broke" in result.cause) == ("TrainingFailed", True)
    assert steps_of(result) == {
        **dict.fromkeys(["first", "second", "sound"], "Completed"),
        "broken": "TrainingFailed",
    }


def test_a_stop_ends_the_jobs_of_every_branch(cloud):
    put("s3://lake/raw/rows.csv", "sleep")
    goals = [Train(toy_job(sleep=60), name=name) for name in "ab"]
    (pipeline := GraphPipeline(*goals, split_job("slow", RAW), pipeline_name="stopped")).create()
    execution = pipeline.execute()

    def running():
        return [
            name
            for kind in ("Training", "Processing")
            for name in names_of(f"{kind}Job", StatusEquals="InProgress")
        ]

    eventually(lambda: len(running()) == 3)
    boto3.client("stepfunctions").stop_execution(executionArn=execution.execution_arn)
    result = execution.wait(check=False)
    cloud.settle()
    assert running() == []
    assert steps_of(result) == dict.fromkeys(["a", "b", "slow"], "Aborted")
    assert [each["outcome"] for each in result.attempts] == ["Aborted"] * 2


def test_two_searches_have_a_job_each_and_are_cached(cloud):
    def tuned(name, rates):
        return Train(
            toy_job(),
            name=name,
            tuning=Tuning({"learning_rate": rates}, maximize="accuracy", strategy="Grid"),
        )

    pipeline = GraphPipeline(
        tuned("a", [0.1, 0.5]), tuned("b", [0.2, 0.6]), pipeline_name="tuned", cache=True
    )
    first, second = run(pipeline), run(pipeline)
    rates = {
        name: describe_job(job)["HyperParameters"]["learning_rate"]
        for name, job in steps_of(first, "job_name").items()
    }
    assert {name: float(rate.strip('"')) for name, rate in rates.items()} == {"a": 0.1, "b": 0.2}
    assert steps_of(second, "job_name") == steps_of(first, "job_name")
    assert (steps_of(second, "cached"), len(names_of("TrainingJob"))) == ({"a": True, "b": True}, 4)


def test_a_model_is_the_input_of_another_and_a_run_may_replace_any_steps_data(cloud):
    put("s3://lake/raw/rows.csv", "1")
    put("s3://lake/other/rows.csv", "2")
    teacher = Train(toy_job(), {"train": "s3://lake/raw/"}, name="teacher")
    student = Train(
        toy_job(), {"train": "s3://lake/raw/", "teacher": teacher.output("model")}, name="student"
    )
    result = run(GraphPipeline(student, pipeline_name="school"), inputs={"teacher.train": "s3://lake/other/"})
    read = {
        (name, each["ChannelName"]): each["DataSource"]["S3DataSource"]["S3Uri"]
        for name, job in steps_of(result, "job_name").items()
        for each in describe_job(job)["InputDataConfig"]
    }
    assert read == {
        ("teacher", "train"): "s3://lake/other/",
        ("student", "train"): "s3://lake/raw/",
        ("student", "teacher"): steps_of(result, "outputs")["teacher"]["model"],
    }


@pytest.mark.slow
def test_a_release_in_a_graph_evaluates_takes_from_job_and_rolls_back(cloud):
    put("s3://lake/raw/rows.csv", "1")
    put("s3://lake/test/rows.csv", "label,order,p\n" + "1,say,0.9\n0,say,0.1\n" * 4)
    gate = Gate(Evaluation("s3://lake/test/", "label").metric("accuracy"), beat_live="higher", margin=-0.1)
    model = Train(toy_job(), {"train": split_job("split", RAW).output("train")}, name="model")
    pipeline = GraphPipeline(
        Release(model, gate=gate, serving=SERVING), Train(toy_job(), name="other"), pipeline_name="g"
    )
    first = run(pipeline)
    cloud.inject(faults.Denied("CreateEndpointConfig"))
    job = steps_of(run(pipeline, hyperparameters={"learning_rate": 0.2}), "job_name")["model"]
    cloud.heal()
    before = names_of("TrainingJob")

    assert (
        "which the step other trained" in run(pipeline, from_job=steps_of(first, "job_name")["other"]).cause
    )
    released = run(pipeline, from_job=job)
    assert released.error is None, released.cause
    assert (released.deployed, ask("g"), names_of("TrainingJob")) == (True, job, before)
    assert steps_of(released, "cached")["split"]
    assert pipeline.rollback().model_name == first.model_name


def test_a_templates_independent_jobs_run_side_by_side(cloud):
    put("s3://lake/raw/rows.csv", "1")
    left, right = (
        split_job(name, RAW, arguments=["--tag", name]).output("train") for name in ("left", "right")
    )
    both = split_job("both", {"left": left, "right": right})
    pipeline = TrainingPipeline(toy_job(), inputs={"train": both.output("train")}, deploy=False)
    assert len(pipeline.to_asl()["States"]["Run left, right"]["Branches"]) == 2
    result = run(pipeline)
    assert files_in(result.steps[-1]["outputs"]["train"]) == {"rows.csv": "1left\n1right\n"}


def test_an_error_that_a_step_does_not_catch_spares_the_other_branches(cloud):
    put("s3://lake/raw/rows.csv", "1")

    class Broken(Step):
        def add_to(self, flow):
            flow.invoke("Shout", Function(shout), {"text": 1})

    result = run(GraphPipeline(Broken("broken"), split_job("sound", RAW), pipeline_name="uncaught"))
    assert result.cause == "broken: Shout failed: AttributeError: 'int' object has no attribute 'upper'"
    assert steps_of(result) == {"broken": "InternalError", "sound": "Completed"}


def test_an_error_of_a_lone_steps_function_is_told_in_words(cloud):
    class Broken(Step):
        def add_to(self, flow):
            flow.invoke("Shout", Function(shout), {})

    result = run(GraphPipeline(Broken("broken"), pipeline_name="uncaught"))
    assert (result.error, result.cause) == ("InternalError", "broken: Shout failed: KeyError: 'text'")
