import pytest

from pipelines.asl.checks import definition_problems
from pipelines.asl.jsonata import expression_problems, parse


@pytest.mark.parametrize(
    ("source", "reads"),
    [
        ("$run.name & $suffix", {"run", "suffix"}),
        ("($own := 1; $map($items, function($each) { $each + $own }))", {"items"}),
        ("$rows#$n[$n > $least].name", {"rows", "least"}),
        ('{"a": $x ? $y : [$z]}', {"x", "y", "z"}),
        ("$rows^($weights[0] * size){kind: $sum(size)}", {"rows", "weights"}),
        ('"$quoted" & $states.input.text & $uuid()', set()),
        ("$lenght($text)", {"lenght", "text"}),
        ('$eval("1")', {"eval"}),
        ('$contains($text, /"/) and $more and $contains($text, /"/)', {"text", "more"}),
        ("""'"' & $between & '"' & '$quoted'""", {"between"}),
        ('$rows."two words" & $1', {"rows", "1"}),
    ],
)
def test_it_finds_the_variables_that_are_read(source, reads):
    assert (parse(source).reads, parse(source).problems) == (reads, [])


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("1 + (", "does not parse"),
        ("$a $b", "does not parse"),
        ("order.total", "bare name 'order'"),
        ("$map($rows, function($row) { total })", "bare name 'total'"),
        ("$$.x", "no $$"),
        (r'"\d"', "does not parse"),
        ("""'"' & ( & '"' & 1""", "does not parse"),
        ('"order".total', "bare name 'order'"),
        ('$states."errorOutput"', "only in a Catch"),
        ("$states.errorOutput.Cause", "only in a Catch"),
    ],
)
def test_it_refuses_what_step_functions_does(source, problem):
    assert problem in " ".join(expression_problems(source))


def test_expressions_that_differ_only_in_their_names_keep_their_own():
    assert parse('($a := "x"; $a & $b)').reads == {"b"}
    assert parse('($b := "y"; $c & $b)').reads == {"c"}


def machine(**states):
    return {"QueryLanguage": "JSONata", "StartAt": "A", "States": states}


def test_only_a_state_with_a_result_may_read_it():
    reads = {"Output": "{% $states.result %}", "End": True}
    assert "exists only" in definition_problems(machine(A={"Type": "Pass", **reads}))[0]
    assert definition_problems(machine(A={"Type": "Task", "Resource": "x", **reads})) == []


def test_text_in_a_jsonpath_state_is_no_expression():
    state = {"Type": "Pass", "Result": "{% ( %}", "End": True}
    assert definition_problems({"StartAt": "A", "States": {"A": state}}) == []


def test_a_state_that_nothing_leads_to_is_refused():
    end = {"Type": "Succeed"}
    assert definition_problems(machine(A=end, Lost=end)) == ["Lost: no state leads to it"]


@pytest.mark.parametrize(
    ("call", "arguments", "problem"),
    [
        ("cloudwatchevents:listRules", {}, None),
        ("rds:describeDBInstances", {"DbInstanceIdentifier": "a"}, None),
        ("sagemaker:describeModel", {"Modelname": "a"}, "lacks the required field 'ModelName'"),
        ("sagemaker:describeModle", {}, 'Did you mean "describeModel"'),
        ("sagemakr:describeModel", {}, "knows no service"),
    ],
)
def test_sdk_calls_are_checked_under_the_names_that_step_functions_uses(call, arguments, problem):
    task = {
        "Type": "Task",
        "Resource": f"arn:aws:states:::aws-sdk:{call}",
        "Arguments": arguments,
        "End": True,
    }
    problems = " ".join(definition_problems(machine(A=task)))
    assert problem in problems if problem else not problems
