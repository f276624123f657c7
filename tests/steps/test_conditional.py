"""`If`, `Fail` and `Parameter`."""

import pytest

from pipelines import (
    Fail,
    Gate,
    GraphPipeline,
    If,
    InvalidInput,
    InvalidTemplate,
    Parameter,
    ProcessingJob,
    Release,
    Schedule,
    Serving,
    Train,
    TrainingJob,
    TrainingPipeline,
    step,
)
from tests.support.runs import (
    SKLEARN,
    TOY,
    describe_job,
    files_in,
    job_of,
    names_of,
    put,
    run,
    split_job,
    steps_of,
    toy_job,
)

LEVEL, MODE = Parameter("level", 3), Parameter("mode", "quick", choices=["quick", "full"])


@step(runs_on="lambda")
def echo(value: object) -> object:
    return value


def test_only_the_steps_of_one_case_run_with_those_that_only_they_need(cloud):
    shared, high = echo(1, name="shared"), echo(echo(2, name="prepared"), name="high")
    decision = If(
        (LEVEL > 5) & ~MODE.equals("quick"), [high, echo(shared, name="too")], echo(shared, name="low")
    )
    pipeline = GraphPipeline(
        echo(high, name="follower"), echo(0, name="last", after=decision), pipeline_name="p"
    )

    def ran(**parameters):
        return {
            name
            for name, outcome in steps_of(run(pipeline, parameters=parameters)).items()
            if outcome == "Completed"
        }

    assert ran(level=9) == {"if", "shared", "low", "last"}
    assert ran(level=9, mode="full") == {"if", "shared", "prepared", "high", "too", "follower", "last"}


def test_fail_ends_the_run_with_the_values_as_text(cloud):
    note = Parameter("note", "")
    check = If(echo({"auc": 0.5})["auc"] >= 0.8, None, Fail(f"Too low. {note}"))
    result = run(GraphPipeline(echo(1, after=check), pipeline_name="p"), parameters={"note": "{% 1 %} <<x>>"})
    assert (result.error, result.cause) == ("CheckFailed", "Too low. {% 1 %} <<x>>")


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        (lambda: echo("0.9") > 0.8, 'The condition of if cannot compare "0.9" with 0.8.'),
        (lambda: echo(1), "needs true or false"),
        (lambda: echo({"a": 1})["b"] > 1, "['b'], which does not exist"),
    ],
)
def test_a_condition_that_cannot_be_decided_fails_its_step_alone(cloud, condition, cause):
    result = run(GraphPipeline(If(condition(), Fail("no")), echo(1, name="other"), pipeline_name="p"))
    assert (result.error, cause in result.cause, steps_of(result)["other"]) == (
        "StepFailed",
        True,
        "Completed",
    )


def test_a_wrong_parameter_fails_before_any_job(cloud):
    pipeline = GraphPipeline(split_job("cut", {}, arguments=[LEVEL, MODE]), pipeline_name="p")
    causes = [
        run(pipeline, parameters=each).cause
        for each in ({"levl": 1}, {"level": "3"}, {"level": 2.5}, {"level": True}, {"mode": "slow"}, [1])
    ]
    assert causes == [
        'The pipeline has no parameter "levl". It has: level, mode.',
        'The parameter level is "3". Give a whole number.',
        "The parameter level is 2.5. Give a whole number.",
        "The parameter level is true. Give a whole number.",
        'The parameter mode is "slow". Give one of "quick", "full".',
        'parameters is [1]. Give an object, as in {"level": ...}.',
    ]
    assert names_of("ProcessingJob") == []
    with pytest.raises(InvalidInput, match="Give JSON values"):
        pipeline.execute(parameters={"level": {1}})


@pytest.mark.slow
def test_a_parameter_is_an_address_an_argument_a_rate_and_a_floor(cloud):
    put("s3://lake/2/rows.csv", "two")
    rate, floor = Parameter("rate", 0.1), Parameter("floor", 0.9)
    rows = split_job("cut", {"raw": f"s3://lake/{LEVEL}/"}, arguments=[f"--tag=-{MODE}"])
    model = Train(toy_job(learning_rate=rate), {"train": rows}, name="model", max_attempts=2)
    pipeline = GraphPipeline(
        Release(model, gate=Gate("accuracy", minimum=floor), deploy=False), pipeline_name="p"
    )
    result = run(pipeline, parameters={"level": 2, "rate": 2, "floor": 0.5})
    assert result.error is None, result.cause
    assert files_in(steps_of(result, "outputs")["cut"]["train"]) == {"rows.csv": "two-quick\n"}
    assert (result.attempts[0]["hyperparameters"]["learning_rate"], result.attempts[0]["outcome"]) == (
        "2.0",
        "ExplodingLoss",
    )
    assert "at least 0.5" in result.gate[0]["detail"]

    put("s3://lake/2/rows.csv", "changed")
    again = run(pipeline, resume=result, hyperparameters={"learning_rate": 0.2})
    assert steps_of(again, "cached")["cut"] is False
    assert describe_job(job_of(again))["HyperParameters"]["learning_rate"] == "0.2"
    assert result.lineage["training_data"] != again.lineage["training_data"] is not None


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: If(LEVEL == 3, None), "in place of == or !="),
        (lambda: 1 < LEVEL < 5, "only decided during a run"),
        (lambda: list(echo([1])), "use ForEach"),
        (lambda: If(Train(toy_job(), name="a") > 1, None), "which is not a JSON value"),
        (
            lambda: GraphPipeline(If(LEVEL > 1, one := echo(1), name="a"), If(LEVEL > 2, one, name="b")),
            "more than one If",
        ),
        (lambda: Parameter("day", None), "Give text, a number"),
        (lambda: Parameter("mode", "x", choices=["y"]), "cannot be 'x'"),
        (lambda: GraphPipeline(echo([LEVEL, Parameter("level", 4)])), "Two parameters are called 'level'"),
        (lambda: Gate("accuracy", minimum=MODE), "Give a finite number"),
        (
            lambda: GraphPipeline(
                echo(LEVEL), triggers=Schedule("rate(1 day)", {"parameters": {"level": "x"}})
            ),
            "whole",
        ),
        (
            lambda: GraphPipeline(echo(LEVEL), triggers=Schedule("rate(1 day)", {"parameters": {"x": 1}})),
            "no parameter",
        ),
        (
            lambda: TrainingPipeline(TrainingJob.from_script(TOY, image=MODE), deploy=False),
            "never code, an image",
        ),
        (lambda: TrainingPipeline(toy_job(sagemaker_program=MODE), deploy=False), "may not choose its code"),
        (lambda: GraphPipeline(ProcessingJob.from_script(TOY, image=MODE)), "may not choose its code"),
        (lambda: GraphPipeline(ProcessingJob.from_script(TOY, role=MODE, **SKLEARN)), "[Rr]ole"),
        (
            lambda: TrainingPipeline(toy_job(), serving=Serving("ml.m5.large", image=MODE)),
            "never code, an image",
        ),
    ],
)
def test_what_cannot_work_is_refused_when_built(build, message):
    with pytest.raises(InvalidTemplate, match=message):
        build()
