"""How a graph is laid out in series and in parallel, and what is refused."""

import random
from dataclasses import dataclass

import pytest

from pipelines import Gate, GraphPipeline, InvalidTemplate, Release, Train
from pipelines.graph.order import Graph
from pipelines.stages import Step
from tests.support.runs import split_job, toy_job


def steps(**after):
    made = {}
    for name, needs in after.items():
        made[name] = Step(name, after=[made[each] for each in needs])
    return list(made.values())


def shape(series):
    return " ".join(
        f"({'|'.join(map(shape, part))})" if isinstance(part, tuple) else part.name for part in series
    )


def waits_for(series, before=frozenset()):
    """Each step, with all that have ended when it starts."""
    found = {}
    for part in series:
        for branch in part if isinstance(part, tuple) else ():
            found |= waits_for(branch, before)
        found |= {} if isinstance(part, tuple) else {part: before}
        before = before | found.keys()
    return found


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ({"a": "", "b": "a", "c": "a", "d": "bc"}, "a (b|c) d"),
        ({"a": "", "b": "a", "c": "", "d": "c"}, "(a b|c d)"),
        ({"a": "", "b": "a", "c": "", "d": "bc"}, "(a b|c) d"),
        ({"a": "", "b": "", "c": "ab", "d": "b"}, "(a|b) (c|d)"),
    ],
)
def test_steps_wait_no_longer_than_they_must(after, expected):
    assert shape(Graph(steps(**after)).in_order()) == expected


@pytest.mark.parametrize("seed", range(20))
def test_every_step_runs_once_and_after_what_it_needs(seed):
    chance, names = random.Random(seed), "abcdefghij"
    graph = steps(
        **{name: [each for each in names[:n] if chance.random() < 0.25] for n, name in enumerate(names)}
    )
    series = Graph(graph).in_order()
    assert sorted(filter(str.isalpha, shape(series))) == list(names)
    assert all(ended >= {*step.after} for step, ended in waits_for(series).items())


def trainings(count, **options):
    return [Train(toy_job(), name=f"model-{n}", **options) for n in range(count)]


class Reader(Step):
    """It hides what it reads from the graph."""

    def __init__(self, read):
        super().__init__("reader")
        self.read = lambda flow: read(flow, split_job("hidden", {}).output("train"))

    def add_to(self, flow):
        flow.assign("Read", {flow.variable("uri"): self.read(flow)})


def cycle():
    first, second = steps(a="", b="a")
    first.after = [second]
    return [second]


@pytest.mark.parametrize(
    ("goals", "message"),
    [
        (cycle, "in a cycle: . → . → ."),
        (lambda: [split_job("a_b", {}), split_job("a-b", {})], "Two steps are called 'a_b' and 'a-b'"),
        (lambda: list(map(Release, trainings(2))), "has 2 Release steps"),
        (lambda: [Reader(lambda flow, output: output)], r"Give flow.value\(reference\)"),
        (lambda: [Reader(lambda flow, output: flow.value(output))], "reads hidden, and does not wait for it"),
        (lambda: [dataclass(type("Data", (Step,), {}))()], "cannot be a dataclass"),
        (lambda: [toy_job()], "Give steps"),
        (lambda: trainings(1, gate=Gate("accuracy", beat_live="higher")), "to the Release"),
        (lambda: trainings(5, max_attempts=50), r"may write 15,\d+ events"),
        (lambda: [split_job(f"job-{n}", {}) for n in range(65)], r"\d,\d{3}.* bytes"),
    ],
)
def test_a_graph_that_cannot_work_is_refused(goals, message):
    with pytest.raises(InvalidTemplate, match=message):
        GraphPipeline(*goals())


def test_the_plan_grants_what_the_tasks_in_branches_need():
    plan = GraphPipeline(*trainings(2)).plan()
    assert {"model-0: Training", "model-1: Training"} <= {task.state_id for task in plan.tasks}
    assert "sagemaker:CreateTrainingJob" in {action for each in plan.statements for action in each.actions}


def test_a_users_text_is_not_renamed_with_a_branchs_variables(cloud):
    class Echo(Step):
        outputs = ("text",)

        def add_to(self, flow):
            return {"text": "$steps and $failure"}

    (pipeline := GraphPipeline(Echo("a"), Echo("b"))).create()
    assert [each["outputs"]["text"] for each in pipeline.execute().wait().steps] == [
        "$steps and $failure"
    ] * 2
