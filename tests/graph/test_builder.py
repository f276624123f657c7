"""Mistakes in a stage are refused when the template is built, and the error names the stage."""

import pytest

from pipelines import InvalidTemplate, TrainingPipeline, WorkflowTemplate
from pipelines.stages import Expr, Stage, Training
from tests.support.runs import split_job, toy_job


class Mine(Stage):
    def __init__(self, add, state_prefix=None):
        self.add, self.state_prefix = add, state_prefix

    def add_to(self, flow, model):
        self.add(flow)
        return model


def with_stages(*stages):
    return TrainingPipeline(toy_job(), after_training=list(stages))


@pytest.mark.parametrize(
    ("add", "words"),
    [
        (lambda flow: flow.assign("A", {flow.variable("x"): Expr("1 + (")}), "state 'A'.*does not parse"),
        (
            lambda flow: flow.assign("A", {flow.variable("x"): Expr("$relase.note")}),
            r'\$relase.*mean "release"',
        ),
        (lambda flow: flow.result("x", flow.variable("never set")), r"reads \$mine_never_set"),
        (lambda flow: flow.assign("A", {flow.variable("x"): Expr("$artifact")}), r"reads \$artifact"),
        (lambda flow: flow.assign("A", {"attempt": 1}), "assigns 'attempt', which is text"),
        (lambda flow: flow.call("A", "s3:headObjekt", {}, on=["*"]), "no action 'headObjekt'"),
        (lambda flow: flow.call("A", "s3:headBucket", {"Bucket": "b", "Kye": 1}, on=["*"]), "no field 'Kye'"),
        (lambda flow: flow.wait("Describe Job", 1), "'Describe Job', and so has Training"),
        (lambda flow: flow.result("deployed", 1), "key 'deployed', and so does the run itself"),
        (lambda flow: flow.input("spot"), "key 'spot', and so does JobInput"),
        (lambda flow: (flow.choice("A?"), flow.wait("B", 1)), "nothing leads to 'B'"),
    ],
)
def test_a_mistake_names_its_stage(add, words):
    with pytest.raises(InvalidTemplate, match=f"Stage Mine.*{words}"):
        with_stages(Mine(add))


def test_a_stage_is_used_twice_under_two_prefixes():
    def add(flow):
        flow.assign("Count", {flow.variable("n"): 1})

    with pytest.raises(InvalidTemplate, match="state_prefix"):
        with_stages(Mine(add), Mine(add))
    states = with_stages(Mine(add, "A"), Mine(add, "B")).to_asl()["States"]
    assert (states["A: Count"]["Assign"], states["A: Count"]["Next"]) == ({"a_mine_n": 1}, "B: Count")


def test_a_stage_cannot_read_a_model_before_there_is_one_or_forget_to_return_it():
    class Early(Stage):
        def add_to(self, flow, model):
            flow.result("x", model.artifact)

    class NoJob(WorkflowTemplate):
        def stages(self, job):
            return self.after_training

    with pytest.raises(InvalidTemplate, match=r"Stage Early: it reads model\.artifact"):
        NoJob(after_training=Early()).plan()
    with pytest.raises(InvalidTemplate, match="Stage Early: add_to returned None"):
        with_stages(Early())
    with pytest.raises(InvalidTemplate, match="Stage Training: it has no job"):
        NoJob(after_training=Training()).plan()


def test_data_that_cannot_be_ordered_or_told_apart_is_refused():
    first = split_job("first", {"raw": "s3://lake/a/"})
    second = split_job("second", {"rows": first.output("train")})
    with pytest.raises(InvalidTemplate, match=r"no output 'trian'.*mean \"train\""):
        first.output("trian")
    with pytest.raises(InvalidTemplate, match=r"'raw' stands for s3://lake/b/ and for s3://lake/a/"):
        TrainingPipeline(toy_job(), inputs={"train": second.output("train"), "raw": "s3://lake/b/"})
    with pytest.raises(InvalidTemplate, match="Two steps are called 'first'"):
        TrainingPipeline(
            toy_job(), inputs={"a": first.output("train"), "b": split_job("first", {}).output("train")}
        )
    with pytest.raises(InvalidTemplate, match="has been cut or changed"):
        TrainingPipeline(toy_job(), inputs={"train": str(first.output("train")).rstrip("/")})
    with pytest.raises(InvalidTemplate, match="11 inputs, and SageMaker takes 10"):
        split_job("wide", {f"in{n}": "s3://lake/a/" for n in range(10)})
    first.inputs["back"] = second.output("train")
    with pytest.raises(InvalidTemplate, match="cycle: second → first → second"):
        TrainingPipeline(toy_job(), inputs={"train": second.output("train")})
