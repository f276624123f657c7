"""Pictures of steps, from small definitions in the shape of a pipeline's."""

import json

import pytest

from pipelines.pictures import Picture, graph_mermaid, graph_svg
from pipelines.pictures.graph import Graph
from tests.pictures.drawn import (
    HOSTILE_NAME,
    Page,
    catch,
    edges_in,
    ended,
    events_of,
    history,
    machine,
    started,
    states_in,
    step,
    visit,
)


def of(name, **states):
    return {key: state | {"Comment": f"Step: {name}"} for key, state in states.items()}


def choice(default, *rules):
    return {"Type": "Choice", "Choices": list(rules), "Default": default}


def when(condition, target, **fields):
    return {"Condition": f"{{% {condition} %}}", "Next": target, **fields}


def work(name, then, end, prefix=""):
    """A step of two states. It fails if it is in `$failing`, and ends early if it is in `$ending`."""
    fail = when(f"'{name}' in $failing", end, Assign={f"{prefix}failure": {"error": "Bad"}})
    check = choice(then, fail, when(f"'{name}' in $ending", end))
    return of(name, **{name: step(f"Check {name}"), f"Check {name}": check})


def branch(prefix, states, outer=""):
    first = step(next(iter(states)), Assign={f"{prefix}__failure": f"{{% ${outer}failure %}}"})
    last = step(Output={"failure": f"{{% ${prefix}__failure %}}"})
    return machine(**{f"Start {prefix}": first}, **states, **{f"End {prefix}": last})


def series(prefix, *names, outer=""):
    states, end = {}, f"End {prefix}"
    for name, then in zip(names, [*names[1:], end], strict=True):
        states |= work(name, then, end, f"{prefix}__")
    return branch(prefix, states, outer)


def parallel(name, branches, then, end, prefix=""):
    first_failure = "{% $append($states.result[failure != null].failure, [null])[0] %}"
    return {
        name: step(
            f"After {name}", "Parallel", Branches=branches, Assign={f"{prefix}failure": first_failure}
        ),
        f"After {name}": choice(then, when(f"${prefix}failure != null", end)),
    }


def pipeline(middle, failing=(), ending=(), skip=False):
    variables = {"failure": None, "failing": list(failing), "ending": list(ending), "skip": skip}
    return {"QueryLanguage": "JSONata"} | machine(
        **of("Input", Prepare=step("Route", Assign=variables)),
        Route=choice(next(iter(middle)), when("$skip", "Release")),
        **middle,
        **work("Release", "Result", "Result"),
        **of(
            "Ending",
            Result=choice("Succeeded", when("$failure != null", "Failed")),
            Succeeded={"Type": "Succeed"},
            Failed={"Type": "Fail"},
        ),
    )


def nested(**run):
    inner = [series("b2_b1", "forest", outer="b2__"), series("b2_b2", "boost", outer="b2__")]
    branches = [
        series("b1", "scale", "linear"),
        branch("b2", parallel("Trees", inner, "End b2", "End b2", "b2__")),
    ]
    middle = work("split", "Models", "Result") | parallel("Models", branches, "Release", "Result")
    return pipeline(middle, **run)


def run(definition):
    return definition, events_of(ended(started(definition)))


def coloured(svg, status):
    return set(states_in(svg, status))


STEPS = {"Input", "split", "scale", "linear", "forest", "boost", "Release", "Ending"}
MAIN_LINE = {
    ("Input", "split"),
    ("split", "Models"),
    ("scale", "linear"),
    ("Models", "Release"),
    ("Release", "Ending"),
}


@pytest.mark.parametrize("portrait", [True, False])
def test_a_pipeline_is_drawn_as_its_steps_and_its_main_line(portrait):
    picture = Picture(nested(), portrait=portrait)

    assert set(states_in(picture.svg)) == STEPS | {"Models", "Trees"}
    assert edges_in(picture.svg) == MAIN_LINE
    assert picture.mermaid.count("subgraph") == 2
    assert "8 steps" in repr(picture)


def test_states_are_drawn_on_request_and_where_no_state_names_a_step():
    plain = json.loads(json.dumps(nested()).replace("Step: ", "About "))

    assert "Check split" in states_in(graph_svg(plain))
    assert graph_svg(nested(), states=True) == graph_svg(plain)
    assert graph_mermaid(nested(), states=True) == graph_mermaid(plain)


def test_copying_the_failure_into_and_out_of_a_branch_is_not_bound_to_fail():
    edges = [edge for node in Graph.of(nested()).all_nodes() for edge in node.edges]

    assert {edge.source for edge in edges if edge.fails} == {
        f"Check {name}" for name in STEPS - {"Input", "Ending"}
    }


def test_a_run_that_succeeds_has_every_step_done_without_counts(cloud):
    svg = graph_svg(*run(nested()))

    assert states_in(svg, "done") == dict.fromkeys(STEPS, 1)
    assert edges_in(svg) == edges_in(svg, "taken") == MAIN_LINE


def test_each_branch_that_fails_is_blamed_and_its_parallel_is_not(cloud):
    definition, events = run(nested(failing=["scale", "boost"]))

    svg = graph_svg(definition, events)

    assert coloured(svg, "failed") == {"scale", "boost", "Ending"}
    assert coloured(svg, "done") == {"Input", "split", "forest"}
    assert edges_in(svg) - MAIN_LINE == edges_in(svg, "fails") == {("Models", "Ending")}
    assert coloured(graph_svg(definition, events, states=True), "failed") == {
        "Check scale",
        "Check boost",
        "Failed",
    }


def test_a_branch_that_starts_late_does_not_clear_the_blame_of_another():
    def assigning(name, **variables):
        return [visit(name)[0], ("PassStateExited", {"name": name, "assignedVariables": variables})]

    events = history(*assigning("Check scale", b1__failure="{}"), *assigning("Start b2", b2__failure="null"))

    assert coloured(graph_svg(nested(), events), "failed") == {"scale"}


@pytest.mark.parametrize(
    ("options", "way", "ran"),
    [
        ({"skip": True}, ("Input", "Release"), "Release"),
        ({"ending": ["split"]}, ("split", "Ending"), "split"),
    ],
)
def test_a_way_that_skips_steps_is_drawn_once_it_is_taken(cloud, options, way, ran):
    definition, events = run(nested(**options))

    whole, alone = graph_svg(definition, events), Picture(definition, events, path_only=True).svg

    assert edges_in(whole) - MAIN_LINE == {way}
    assert edges_in(whole, "fails") == set()
    assert coloured(whole, "done") == set(states_in(alone)) == {"Input", ran, "Ending"}
    assert edges_in(alone) == {("Input", ran), (ran, "Ending")}


def test_a_run_that_has_entered_no_step_shows_where_it_will_start():
    assert states_in(Picture(nested(), [], path_only=True).svg) == {"Input": 1}


def test_steps_side_by_side_are_running_and_then_stopped():
    entered = [visit(name)[0] for name in ("Models", "scale", "Trees", "forest")]

    running, stopped = (graph_svg(nested(), history(*entered, *end)) for end in ([], ["ExecutionAborted"]))

    assert coloured(running, "running") == coloured(stopped, "stopped") == {"scale", "forest"}


def test_a_run_that_fails_in_glue_marks_the_step_before():
    events = history(*visit("Prepare"), visit("Route")[0], "ExecutionFailed")

    assert coloured(graph_svg(nested(), events), "failed") == {"Input"}


def test_a_parallel_around_a_single_step_is_drawn_as_that_step(cloud):
    middle = parallel("Alone", [series("b1", "forest")], "Release", "Result")

    svg = graph_svg(*run(pipeline(middle, failing=["forest"])))

    assert set(states_in(svg)) == {"Input", "forest", "Release", "Ending"}
    assert coloured(svg, "failed") == {"forest", "Ending"}
    assert edges_in(svg, "taken") == {("Input", "forest"), ("forest", "Ending")}


def test_a_parallel_inside_a_step_collapses_into_it_and_brings_its_failure(cloud):
    branches = [series("p1", "own"), machine(Mine=step())]
    middle = of("own", **parallel("Both", branches, "Release", "Result"))

    svg = graph_svg(*run(pipeline(middle, failing=["own"])))

    assert set(states_in(svg)) == {"Input", "own", "Release", "Ending"}
    assert coloured(svg, "failed") == {"own", "Ending"}


def test_an_error_that_a_step_catches_does_not_fail_it(cloud):
    attempt = step("Release", "Parallel", Branches=[machine(No={"Type": "Fail"})], Catch=[catch("Release")])

    svg = graph_svg(*run(pipeline(of("own", Try=attempt))))

    assert coloured(svg, "done") == {"Input", "own", "Release", "Ending"}


def test_a_step_off_the_main_line_keeps_its_ways_in_and_out():
    definition = machine(
        **work("fit", "Done", "Alert"), **of("Ending", Done=step()), **of("alert", Alert=step("Done"))
    )
    del definition["States"]["Check fit"]["Choices"][1]

    svg = graph_svg(definition)

    assert list(states_in(svg, "main")) == ["fit", "Ending"]
    assert edges_in(svg) == {("fit", "Ending"), ("fit", "alert"), ("alert", "Ending")}


def test_steps_and_frames_of_one_name_stay_apart():
    branches = [machine(**of("fit", A=step())), machine(**of("fit", B=step()))]
    definition = machine(Both=step("C", "Parallel", Branches=branches), **of("Both", C=step()))

    assert set(states_in(graph_svg(definition))) == {"Both (2)", "fit", "fit (2)", "Both"}


def test_the_name_of_a_step_stays_text():
    picture = Picture(machine(**of(HOSTILE_NAME, Only=step())))

    assert states_in(picture.svg) == {HOSTILE_NAME: 1}
    assert "img" not in {tag for tag, _ in Page(picture.data).elements}
    assert "<" not in picture.mermaid
