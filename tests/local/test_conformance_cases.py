"""Small machines, each with what AWS does with it, and the quotas that Step Functions enforces."""

import json
import uuid
from datetime import datetime
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from tests.local.machines import ROLE, create, ended, execute, jsonata, machine_of, output_of, sfn, start

pytestmark = pytest.mark.usefixtures("shared_cloud")

CASES = [
    json.loads(line) for line in (Path(__file__).parents[1] / "data/machines.jsonl").read_text().splitlines()
]
RECURSION = "($f := function($n) { $n = 0 ? 0 : 1 + $f($n - 1) }; $f(%d))"


def create_from(text):
    return sfn().create_state_machine(name=uuid.uuid4().hex, definition=text, roleArn=ROLE)["stateMachineArn"]


def value_of(source):
    return output_of({"A": jsonata("Pass", Output=f"{{% {source} %}}")})


def text_of(size):
    """An expression whose value takes `size` bytes as JSON."""
    return f"{{% $pad('', {size - 2}) %}}"


def hundreds_of_seconds(description):
    elapsed = description["stopDate"] - description["startDate"]
    return int(elapsed.total_seconds() // 100)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_machine_does_what_it_does_on_aws(case):
    text, expected = json.dumps(case["definition"]), case["expect"]
    if expected.get("refused"):
        with pytest.raises(ClientError, match="InvalidDefinition"):
            create_from(text)
        return
    got = ended(start(create_from(text), case["input"]))
    got["output"] = json.loads(got.get("output", "null"))
    assert {key: got.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[]", "SCHEMA_VALIDATION_FAILED"),
        ('{"StartAt": "A"}', "States"),
        ('{"StartAt": "A", "States": {"A": {"Type": "Succeed"}, "A": {"Type": "Fail"}}}', "'A' occurs twice"),
        (json.dumps(machine_of({"A": {"Type": "Pass", "Nxet": "B"}})), "A: .*Nxet"),
        (json.dumps(machine_of({"A": jsonata("Pass", Assign={"my-name": 1})})), "not an identifier"),
        (json.dumps(machine_of({"A": jsonata("Pass", Output="{% name %}")})), "bare name"),
        (
            json.dumps(
                machine_of({"A": {"Type": "Parallel", "Branches": [machine_of({"A": {"Type": "Pass"}})]}})
            ),
            "unique",
        ),
        (
            json.dumps(machine_of({"A": {"Type": "Pass", "Result": "é" * 600_000}}), ensure_ascii=False),
            "1,048,576",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_refusal_names_its_cause(text, complaint):
    with pytest.raises(ClientError, match=complaint):
        create_from(text)


def test_a_refused_definition_has_no_effect_on_the_next():
    with pytest.raises(ClientError, match="InvalidDefinition"):
        create({"A": {"Type": "Pass", "Parameters": {}}}, QueryLanguage="JSONata")
    assert output_of({"A": {"Type": "Pass", "Parameters": {"n.$": "$.n"}}}, {"n": 1}) == {"n": 1}


def nap(name, seconds, **after):
    return machine_of(
        {name: {"Type": "Wait", "Seconds": seconds} | ({"Next": next(iter(after))} if after else {})} | after
    )


def test_nested_branches_wait_side_by_side():
    inner = machine_of({"Each": jsonata("Map", Items=[1, 2, 3], ItemProcessor=nap("C", 300))})
    branches = [nap("A", 100, B={"Type": "Wait", "Seconds": 100}), inner]
    states = {
        "Both": {"Type": "Parallel", "Branches": branches, "Next": "Z"},
        "Z": {"Type": "Wait", "Seconds": 100},
    }
    assert hundreds_of_seconds(execute(states)) == 4


@pytest.mark.parametrize(("items", "hundreds"), [([], 1), ([1, 2, 3, 4], 3)])
def test_a_map_waits_in_batches_of_its_concurrency(items, hundreds):
    each = jsonata("Map", Items=items, MaxConcurrency=2, ItemProcessor=nap("A", 100), Next="Z")
    assert hundreds_of_seconds(execute({"Each": each, "Z": {"Type": "Wait", "Seconds": 100}})) == hundreds


@pytest.mark.parametrize("limit", [{}, {"MaxConcurrency": 0}, {"MaxConcurrency": 100}])
@pytest.mark.parametrize(("items", "hundreds"), [(40, 1), (41, 2)])
def test_a_map_runs_at_most_forty_items_at_once(limit, items, hundreds):
    each = jsonata("Map", Items=list(range(items)), ItemProcessor=nap("A", 100), **limit)
    assert hundreds_of_seconds(execute({"Each": each})) == hundreds


def test_a_failed_branch_cuts_the_wait_of_the_others_short():
    branches = [nap("A", 100, F={"Type": "Fail", "Error": "Broke"}), nap("B", 900)]
    both = {"Type": "Parallel", "Branches": branches, "Catch": [{"ErrorEquals": ["Broke"], "Next": "Z"}]}
    assert hundreds_of_seconds(execute({"Both": both, "Z": {"Type": "Wait", "Seconds": 100}})) == 2


def test_a_state_whose_output_fails_assigns_nothing():
    both = jsonata(
        "Parallel",
        Branches=[machine_of({"I": {"Type": "Pass"}})],
        Assign={"n": 1},
        Output="{% $states.input.absent %}",
        Catch=[{"ErrorEquals": ["States.QueryEvaluationError"], "Next": "Z"}],
    )
    assert output_of({"Both": both, "Z": jsonata("Pass", Output="{% $exists($n) %}")}) is False


@pytest.mark.parametrize(
    "field", [{"Seconds": "{% 'soon' %}"}, {"Seconds": "{% -1 %}"}, {"Timestamp": "{% 5 %}"}]
)
def test_a_wait_refuses_a_value_of_the_wrong_kind(field):
    assert execute({"A": jsonata("Wait", **field)})["error"] == "States.QueryEvaluationError"


def test_now_follows_the_clock():
    got = execute({"A": jsonata("Wait", Seconds=9000, Next="Z"), "Z": jsonata("Pass", Output="{% $now() %}")})
    assert (datetime.fromisoformat(json.loads(got["output"])) - got["startDate"]).total_seconds() >= 8999


@pytest.mark.parametrize(
    ("sizes", "error"),
    [([262_144], None), ([262_145], "States.DataLimitExceeded"), ([140_000] * 2, "States.DataLimitExceeded")],
)
def test_an_assign_holds_256_kib(sizes, error):
    assign = {f"v{n}": text_of(size) for n, size in enumerate(sizes)}
    assert execute({"A": jsonata("Pass", Assign=assign)}).get("error") == error


@pytest.mark.parametrize(("count", "error"), [(40, None), (41, "States.DataLimitExceeded")])
def test_an_executions_variables_hold_10_mib(count, error):
    states = {
        f"S{n}": jsonata("Pass", Assign={f"v{n}": text_of(262_144)}, Next=f"S{n + 1}") for n in range(count)
    }
    assert execute(states | {f"S{count}": {"Type": "Succeed"}}).get("error") == error


def test_an_expression_nests_100_levels():
    from pipelines.local.engine.expressions import depth_of

    assert depth_of(RECURSION % 31, {}) == 98
    assert value_of(RECURSION % 31) == 31
    failed = execute({"A": jsonata("Pass", Output=f"{{% {RECURSION % 32} %}}")})
    assert failed["error"] == "States.QueryEvaluationError"
    assert "100 levels" in failed["cause"]


@pytest.mark.parametrize("number", [2e28, -3e38, 1.7e300, 5e-324, 0.123456])
def test_any_finite_number_can_be_rounded_and_written(number, asl_validator):
    source = f"[$round({number}, 4), $round({number}), $floor({number}), $number($string({number}))]"
    assert list(map(float, value_of(source))) == list(map(float, asl_validator.evaluate(source)["value"]))
