"""What must hold for the picture of any machine, checked on its pixels."""

from itertools import combinations, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines import RetrainingPipeline, TrainingPipeline
from pipelines.pictures import graph_svg
from pipelines.pictures.graph import Graph
from pipelines.pictures.layout import Diagram
from pipelines.pictures.trace import Trace
from tests.pictures.drawn import catch, edges_in, machine, states_in, step
from tests.support.runs import toy_job


@st.composite
def machines(draw):
    names = [f"S{index}" + "x" * (index * 7 % 20) for index in range(draw(st.integers(1, 14)))]
    anywhere = st.sampled_from(names)
    states = {}
    for name, following in zip(names, [*names[1:], None], strict=True):
        kind = draw(st.sampled_from(["Task", "Task", "Task", "Choice", "Choice", "Parallel", "Fail"]))
        targets = draw(st.lists(anywhere, max_size=3))
        if kind == "Choice":
            rules = [{"Variable": "$.n", "NumericEquals": n, "Next": to} for n, to in enumerate(targets)]
            states[name] = {"Type": kind, "Choices": rules, "Default": following or names[0]}
        elif kind == "Fail":
            states[name] = {"Type": kind}
        else:
            catchers = [catch(to, f"Error{n}") for n, to in enumerate(targets)]
            states[name] = step(draw(st.just(following) | anywhere), kind, Catch=catchers)
            if kind == "Parallel":
                states[name]["Branches"] = [machine(**{f"{name}{side}": step()}) for side in "ab"]
    return machine(**states)


def rectangle(box):
    return box.x, box.y, box.x + box.width, box.y + box.height


def span(one, other):
    return min(one[0], other[0]), min(one[1], other[1]), max(one[0], other[0]), max(one[1], other[1])


def overlap(one, other):
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def run_together(one, other):
    width, height = (min(one[n + 2], other[n + 2]) - max(one[n], other[n]) for n in (0, 1))
    return min(width, height) == 0 and max(width, height) > 0


def check_geometry(definition, portrait):
    graph = Graph.of(definition)
    layout = Diagram(graph, Trace(), portrait)
    boxes = layout.boxes.values()
    assert set(layout.boxes) == set(definition["States"])
    stubs = {label.edge for box in boxes for label in box.labels if label.role == "stub"}
    assert stubs | set(layout.lines) == set(graph.edges)

    taken = [rectangle(box) for box in boxes]
    taken += [
        (box.x + 44, box.y + label.y - 5, box.x + label.end, box.y + label.y + 5)
        for box in boxes
        for label in box.labels
        if label.text
    ]
    assert not any(overlap(one, other) for one, other in combinations(taken, 2))

    legs = [(edge, span(*leg)) for edge, points in layout.lines.items() for leg in pairwise(points)]
    for edge, leg in legs:
        assert leg[0] == leg[2] or leg[1] == leg[3], edge
        assert not any(overlap(leg, each) for each in taken), edge
        assert 0 <= leg[0] <= leg[2] <= layout.size[0]
        assert 0 <= leg[1] <= leg[3] <= layout.size[1]
    for edge, points in layout.lines.items():
        (x, y), (left, top, right, bottom) = points[-1], rectangle(layout.boxes[edge.target])
        assert (x in (left, right) and top < y < bottom) or (y in (top, bottom) and left < x < right)

    assert len({box.x if portrait else box.y for box in map(layout.boxes.get, layout.main)}) == 1
    return [
        (one, other)
        for (one, leg), (other, beside) in combinations(legs, 2)
        if one.source != other.source and one.target != other.target and run_together(leg, beside)
    ]


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(machines(), st.booleans())
def test_no_line_crosses_a_state_or_a_label_in_any_machine(definition, portrait):
    check_geometry(definition, portrait)


@pytest.mark.parametrize("portrait", [True, False])
@pytest.mark.parametrize("template", [TrainingPipeline, RetrainingPipeline])
def test_in_our_machines_unrelated_lines_never_run_together(template, portrait):
    assert check_geometry(template(toy_job(), pipeline_name="p").to_asl(), portrait) == []


def test_the_main_path_is_that_of_a_run_that_goes_well():
    svg = graph_svg(RetrainingPipeline(toy_job(), pipeline_name="p").to_asl(), states=True)
    main = list(states_in(svg, "main"))

    landmarks = ["Prepare", "Training", "Check Rules", "Create Model", "Deploy", "Result", "Succeeded"]
    assert [name for name in main if name in landmarks] == landmarks
    assert not [name for name in main if name.startswith(("Repair", "Stop", "Find Job", "Wait for Log"))]


def test_edges_to_a_common_ending_are_stubs_and_others_are_lines():
    tasks = {f"T{n}": step(f"T{n + 1}", "Task", Catch=[catch("Failed")]) for n in range(3)}
    last = step(None, "Task", Catch=[catch("Tidy")])

    svg = graph_svg(machine(**tasks, T3=last, Tidy=step(), Failed={"Type": "Fail"}))

    assert edges_in(svg, "stub") == {("T0", "Failed"), ("T1", "Failed"), ("T2", "Failed")}
    assert edges_in(svg, "tail") == {("T3", "Tidy")}


@pytest.mark.parametrize("portrait", [True, False])
def test_catches_with_different_targets_keep_their_own_lines(portrait):
    work = step("Done", "Task", Catch=[catch(name, f"{name}Error") for name in "ABC"])
    graph = Graph.of(machine(Work=work, Done=step(), A=step(), B=step(), C=step()))

    lines = Diagram(graph, Trace(), portrait).lines

    legs = [span(*leg) for points in lines.values() for leg in pairwise(points)]
    assert not any(run_together(one, other) for one, other in combinations(legs, 2))


def test_a_chain_longer_than_pythons_stack_is_drawn():
    states = {f"S{n}": step(f"S{n + 1}") for n in range(1200)}

    assert len(states_in(graph_svg(machine(**states, S1200=step())), "main")) == 1201
