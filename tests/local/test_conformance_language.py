"""The language, as our machines and users' own steps need it. These tests gate an upgrade of moto."""

import hashlib
import json
import logging
import subprocess
import sys
from datetime import datetime
from logging.handlers import BufferingHandler

import pytest

from pipelines.local.engine.patches import limits
from tests.local.machines import (
    ROLE,
    create,
    error_code,
    events_of,
    execute,
    jsonata,
    machine_of,
    output_of,
    sfn,
)

pytestmark = pytest.mark.usefixtures("shared_cloud")

ODD_TEXTS = [
    'a "quoted" word',
    "back\\slash \\n \\d",
    "line\nbreak\ttab",
    "é 😀 \u2028",
    "it's",
    "a/b",
    "${x} $y",
    "",
]
UNDEFINED = jsonata("Pass", Output="{% $states.input.absent %}")


def caught(state, names=("States.ALL",)):
    """Gives the error that a Catch around a Parallel sees."""
    catch = [{"ErrorEquals": list(names), "Next": "Caught"}]
    return {
        "Try": {"Type": "Parallel", "Branches": [machine_of({"Inner": state})], "Catch": catch},
        "Caught": {"Type": "Pass"},
    }


def test_strings_in_a_definition_are_read_as_json():
    assert output_of({"A": {"Type": "Pass", "Parameters": {"texts": ODD_TEXTS}}}) == {"texts": ODD_TEXTS}
    assert output_of({"A": jsonata("Pass", Output={"texts": ODD_TEXTS})}) == {"texts": ODD_TEXTS}


def test_values_reach_an_expression_as_values_and_are_never_evaluated():
    values = [*ODD_TEXTS, "{% 1 + 1 %}", None, True, 1.5, {"a": None}, [[1], []]]
    states = {
        "A": jsonata("Pass", Assign={"kept": "{% $states.input.values %}"}, Next="B"),
        "B": jsonata("Pass", Output="{% {'values': $kept} %}"),
    }
    assert output_of(states, {"values": values}) == {"values": values}


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("$hash('a', 'SHA-256')", hashlib.sha256(b"a").hexdigest()),
        ("$parse('{\"a\": [null, 1]}')", {"a": [None, 1]}),
        ("$partition([1, 2, 3], 2)", [[1, 2], [3]]),
        ("$range(0, 4, 2)", [0, 2, 4]),
        ("$length($uuid())", 36),
        ("$contains('a1', /^[a-z]\\d$/)", True),
        ("null", None),
    ],
)
def test_functions(source, value):
    assert output_of({"A": jsonata("Pass", Output={"value": f"{{% {source} %}}"})}) == {"value": value}


@pytest.mark.parametrize("source", ["$states.input.absent", "$eval('1')", "1 + 'a'", "$sum"])
def test_an_expression_with_no_value_is_an_error(source):
    assert (
        execute({"A": jsonata("Pass", Output=f"{{% {source} %}}")})["error"] == "States.QueryEvaluationError"
    )


def test_the_assignments_of_a_state_see_the_values_from_before_it():
    states = {
        "A": jsonata("Pass", Assign={"a": 1, "b": 2}, Next="Swap"),
        "Swap": jsonata("Pass", Assign={"a": "{% $b %}", "b": "{% $a %}"}, Next="C"),
        "C": jsonata("Pass", Output="{% [$a, $b] %}"),
    }
    assert output_of(states) == [2, 1]


def test_a_states_output_sees_the_values_from_before_it():
    states = {
        "A": jsonata("Pass", Assign={"a": 1}, Next="B"),
        "B": jsonata("Pass", Assign={"a": 2}, Output="{% [$a] %}"),
    }
    assert output_of(states) == [1]


def test_the_history_has_each_assigned_variable_as_json():
    values = {"text": 'a "b"', "number": 1, "nothing": None, "object": {"a": [1]}}
    arn = execute({"A": jsonata("Pass", Assign=values)})["executionArn"]
    (exited,) = (
        event["stateExitedEventDetails"] for event in events_of(arn) if "stateExitedEventDetails" in event
    )
    assert {name: json.loads(text) for name, text in exited["assignedVariables"].items()} == values


def test_a_jsonpath_step_between_jsonata_states_keeps_the_variables():
    states = {
        "A": jsonata("Pass", Assign={"run": {"name": "x"}}, Output={"n": 1}, Next="Theirs"),
        "Theirs": {"Type": "Pass", "Parameters": {"m.$": "$.n", "name.$": "$run.name"}, "Next": "C"},
        "C": jsonata("Pass", Output="{% [$run.name, $states.input.m, $states.input.name] %}"),
    }
    assert output_of(states) == ["x", 1, "x"]


@pytest.mark.parametrize(("number", "taken"), [(1, "first"), (2, "second"), (3, "default")])
def test_only_the_branch_of_a_choice_that_is_taken_assigns(number, taken):
    branches = [
        {"Condition": f"{{% $states.input.n <= {n} %}}", "Assign": {"taken": name}, "Next": "End"}
        for n, name in ((1, "first"), (2, "second"))
    ]
    states = {
        "Which?": jsonata("Choice", Choices=branches, Default="End", Assign={"taken": "default"}),
        "End": jsonata("Pass", Output="{% $taken %}"),
    }
    assert output_of(states, {"n": number}) == taken


@pytest.mark.parametrize(
    ("test", "error"), [({"NumericEquals": 1}, "States.Runtime"), ({"IsPresent": True}, None)]
)
def test_a_choice_on_a_missing_path_fails_unless_it_asks_whether_it_is_there(test, error):
    choice = {
        "Type": "Choice",
        "Choices": [{"Variable": "$.absent", **test, "Next": "End"}],
        "Default": "End",
    }
    assert execute({"Which?": choice, "End": {"Type": "Succeed"}}).get("error") == error


def test_a_choice_with_no_match_and_no_default_fails():
    choice = jsonata("Choice", Choices=[{"Condition": False, "Next": "End"}])
    assert execute({"Which?": choice, "End": {"Type": "Succeed"}})["error"] == "States.NoChoiceMatched"


def test_fail_takes_its_error_and_cause_from_expressions():
    fail = jsonata("Fail", Error="{% $states.input.error %}", Cause="{% $states.input.cause %}")
    description = execute({"A": fail}, {"error": "Mine", "cause": 'a "b"\nc'})
    assert (description["status"], description["error"], description["cause"]) == (
        "FAILED",
        "Mine",
        'a "b"\nc',
    )
    assert "output" not in description
    last = events_of(description["executionArn"])[-1]
    assert last["executionFailedEventDetails"] == {"error": "Mine", "cause": 'a "b"\nc'}


def test_an_error_of_the_service_can_leave_a_parallel():
    assert output_of(caught(UNDEFINED))["Error"] == "States.QueryEvaluationError"


def test_nothing_catches_a_runtime_error():
    missing_path = {"Type": "Pass", "Parameters": {"a.$": "$.absent"}}
    assert execute(caught(missing_path))["error"] == "States.Runtime"


def test_a_map_keeps_the_order_of_its_items():
    double = machine_of({"Double": jsonata("Pass", Output="{% $states.input * 2 %}")})
    assert output_of({"Each": jsonata("Map", Items=[1, 2, 3], ItemProcessor=double)}) == [2, 4, 6]


def test_times_in_the_context_are_strings_on_the_clouds_clock(shared_cloud):
    times = ["{% $states.context.Execution.StartTime %}", "{% $states.context.State.EnteredTime %}"]
    states = {"Day": {"Type": "Wait", "Seconds": 86_400, "Next": "B"}, "B": jsonata("Pass", Output=times)}
    description = execute(states)
    began, entered = map(datetime.fromisoformat, json.loads(description["output"]))
    assert abs((began - description["startDate"]).total_seconds()) < 0.002
    assert 86_400 <= (entered - began).total_seconds() < 87_000
    assert entered <= description["stopDate"] <= shared_cloud.clock.datetime()
    assert (events_of(description["executionArn"])[-2]["timestamp"] - began).days == 1


def test_a_wait_until_a_time_keeps_the_clouds_clock(shared_cloud):
    shared_cloud.clock.advance_to(shared_cloud.clock.now() + 86_400)
    until = "{% $fromMillis($toMillis($states.context.State.EnteredTime) + 3600000) %}"
    description = execute({"Hour": jsonata("Wait", Timestamp=until)})
    assert 3590 < (description["stopDate"] - description["startDate"]).total_seconds() < 4000


def test_a_machines_time_limit_is_on_the_clouds_clock():
    description = execute({"Day": {"Type": "Wait", "Seconds": 86_400}}, TimeoutSeconds=3600)
    assert description["status"] == "TIMED_OUT"
    assert 3600 <= (description["stopDate"] - description["startDate"]).total_seconds() < 4000
    assert events_of(description["executionArn"])[-1]["type"] == "ExecutionTimedOut"


def test_a_history_that_reaches_the_limit_ends_the_execution(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EVENTS", 100)
    again = {
        "Type": "Choice",
        "Choices": [{"Variable": "$.a", "IsPresent": True, "Next": "End"}],
        "Default": "A",
    }
    description = execute(
        {"A": {"Type": "Pass", "Next": "Again?"}, "Again?": again, "End": {"Type": "Succeed"}}
    )
    assert description["error"] == "States.Runtime"
    assert 100 <= len(events_of(description["executionArn"])) <= 102


def test_data_over_the_limit_fails_the_state():
    state = jsonata("Pass", Output="{% [$states.input.a, $states.input.a] %}")
    assert execute({"A": state}, {"a": "x" * 140_000})["error"] == "States.DataLimitExceeded"


def test_a_dangling_next_is_refused():
    assert error_code(create, states={"A": {"Type": "Pass", "Next": "Nowhere"}}) == "InvalidDefinition"


@pytest.mark.parametrize("text", ["{", "[]", "{}", '{"StartAt": "A", "States": {"A": {"Type": "Nap"}}}'])
def test_what_is_no_definition_is_refused(text):
    assert (
        error_code(sfn().create_state_machine, name="m", definition=text, roleArn=ROLE) == "InvalidDefinition"
    )


def test_a_caught_error_is_not_logged(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [handler := BufferingHandler(1000)])
    output_of(caught(UNDEFINED))
    assert handler.buffer == []


def test_finished_threads_are_not_kept():
    output_of(caught(UNDEFINED))
    modules = [module for name, module in sys.modules.items() if name.startswith("moto.stepfunctions")]
    assert {len(module.TMP_THREADS) for module in modules if hasattr(module, "TMP_THREADS")} == {0}


@pytest.mark.slow
def test_the_interpreter_loads_without_ec2_and_still_finds_batch():
    program = """
import sys, pipelines.local.engine
assert "moto.ec2" not in sys.modules
from moto.stepfunctions.parser.asl.component.state.exec.state_task import state_task_factory
print(type(state_task_factory.state_task_service_for("batch")).__name__)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "StateTaskServiceBatch\n"


def test_string_writes_numbers_inside_a_value_as_the_reference_does(asl_validator):
    from pipelines.local.engine.expressions import evaluate

    value = {"a": [1.0, 0.1 + 0.2, 1e-7, 0.00001, -0.0, 3], "é": {"b": None, "c": True, "d": []}}
    assert {"value": evaluate("$string($v)", {"v": value})} == asl_validator.evaluate("$string($v)", v=value)
