"""The path of a run, from histories that the local cloud wrote and from ones in AWS's shape."""

from pipelines.pictures import Picture, graph_mermaid, graph_svg
from tests.pictures.drawn import (
    catch,
    edges_in,
    ended,
    events_of,
    history,
    labels_in,
    machine,
    started,
    states_in,
    step,
    visit,
)

CALL = machine(
    Call=step("Done", "Task", Catch=[catch("Tidy", "Busy"), catch("Tidy", "Full"), catch("Done")]),
    Tidy=step("Call"),
    Done={"Type": "Succeed"},
)


def failure(error):
    return "TaskFailed", {"error": error}


def test_of_catches_with_one_target_only_the_one_that_fired_is_marked():
    round_ = [*visit("Call", failure("Full")), *visit("Tidy")]

    svg = graph_svg(CALL, history(*round_, *round_, *visit("Call", "TaskSucceeded"), *visit("Done")))

    assert labels_in(svg, "Call", "taken") == ["Full \N{MULTIPLICATION SIGN}2"]
    assert states_in(svg, "done") == {"Call": 3, "Tidy": 2, "Done": 1}


def test_an_error_that_a_retry_overcame_is_no_catch():
    events = history(*visit("Call", failure("Other"), "TaskScheduled", "TaskSucceeded"), *visit("Done"))

    assert labels_in(graph_svg(CALL, events), "Call", "taken") == []


def test_an_error_that_no_catch_names_takes_the_last():
    events = history(*visit("Call", ("TaskTimedOut", {"error": "States.Timeout"})), *visit("Done"))

    assert labels_in(graph_svg(CALL, events), "Call", "taken") == ["any error"]


def test_an_error_that_nothing_caught_marks_its_state():
    events = history(("TaskStateEntered", {"name": "Call"}), failure("States.Runtime"), "ExecutionFailed")

    assert states_in(graph_svg(CALL, events), "failed") == {"Call": 1}
    assert "class s0 failed" in graph_mermaid(CALL, events)


def test_a_history_may_come_newest_first_and_name_states_that_are_gone():
    events = history(*visit("Removed"), *visit("Call"), *visit("Done"))

    assert edges_in(graph_svg(CALL, reversed(events)), "taken") == {("Call", "Done")}


def test_a_run_that_has_entered_no_state_shows_where_it_will_start():
    assert states_in(Picture(CALL, history("ExecutionStarted"), path_only=True).svg) == {"Call": 1}


def test_a_loop_is_counted_and_the_path_alone_drops_its_choice(cloud):
    again = {"Condition": "{% $n < 3 %}", "Next": "Add"}
    definition = {"QueryLanguage": "JSONata"} | machine(
        Start=step("Add", Assign={"n": 0}),
        Add=step("More", Assign={"n": "{% $n + 1 %}"}),
        More={
            "Type": "Choice",
            "Choices": [again, {"Condition": "{% $n > 9 %}", "Next": "Never"}],
            "Default": "End",
        },
        Never=step(),
        End=step(),
    )
    events = events_of(ended(started(definition)))

    whole, alone = graph_svg(definition, events), Picture(definition, events, path_only=True).svg

    assert states_in(whole, "done") == {"Start": 1, "Add": 3, "More": 3, "End": 1}
    assert edges_in(whole) - edges_in(whole, "taken") == {("More", "Never")}
    assert states_in(alone) == {"Start": 1, "Add": 3, "End": 1}
    assert edges_in(alone) == {("Start", "Add"), ("Add", "Add"), ("Add", "End")}


def test_a_failed_branch_is_blamed_and_a_map_counts_its_items(cloud):
    branches = [
        machine(Refuse={"Type": "Fail", "Error": "BadData"}),
        machine(Slow=step(None, "Wait", Seconds=1)),
    ]
    definition = machine(
        Both=step("Items", "Parallel", Branches=branches, Catch=[catch("Items", "BadData"), catch("Items")]),
        Items=step("Each", Result=[1, 2, 3]),
        Each=step(None, "Map", ItemProcessor=machine(Score=step("Save"), Save=step())),
    )

    svg = graph_svg(definition, events_of(ended(started(definition))))

    assert states_in(svg, "failed") == {"Refuse": 1}
    assert labels_in(svg, "Both", "taken") == ["BadData"]
    assert states_in(svg, "done").items() >= {"Each": 1, "Score": 3, "Save": 3}.items()
    assert states_in(svg, "running") == {}


def test_a_branch_that_was_only_cut_short_is_not_blamed():
    branches = [machine(Refuse={"Type": "Fail"}), machine(Slow=step(None, "Wait"))]
    entered = [("AnyStateEntered", {"name": name}) for name in ("Both", "Refuse", "Slow")]

    svg = graph_svg(
        machine(Both=step(None, "Parallel", Branches=branches)),
        history(*entered, "ParallelStateFailed", "ExecutionFailed"),
    )

    assert (set(states_in(svg, "failed")), set(states_in(svg, "stopped"))) == ({"Both", "Refuse"}, {"Slow"})


def test_a_run_shows_where_it_stands_and_then_where_it_was_stopped():
    so_far = [*visit("Call", failure("Busy")), ("TaskStateEntered", {"name": "Tidy"})]

    assert states_in(graph_svg(CALL, history(*so_far)), "running") == {"Tidy": 1}
    assert states_in(graph_svg(CALL, history(*so_far, "ExecutionAborted")), "stopped") == {"Tidy": 1}
