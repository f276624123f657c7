import json

import pytest

from pipelines.asl.expressions import Expr, value_of
from pipelines.release.judge import as_typed
from pipelines.release.serving.prune import unkept
from pipelines.release.serving.rollout import SUMMARY_OF_ERROR


def chain(length):
    return [{"config": f"c{n}", "previous": f"c{n - 1}" if n else None} for n in range(length)]


@pytest.mark.parametrize(
    ("entries", "live", "keep", "expected"),
    [
        (chain(1), "c0", 2, []),
        (chain(4), "c3", 2, ["c0", "c1"]),
        ([*chain(3), {"config": "discarded"}], "c1", 3, ["c2", "discarded"]),
        (chain(94), "c93", 92, ["c0", "c1"]),
    ],
)
def test_all_but_the_live_config_and_those_before_it_are_pruned(value, entries, live, keep, expected):
    assert value(unkept(Expr("$entries"), value_of(live), value_of(keep)), entries=entries) == expected


@pytest.mark.parametrize(
    ("cause", "status"),
    [
        ('Could not find endpoint "x".', "Absent"),
        ('Could not find endpoint configuration "x".', "Unreadable"),
        ("Rate exceeded", "Unknown"),
        ("User is not authorized", "Unreadable"),
    ],
)
def test_only_a_missing_endpoint_is_absent(value, cause, status):
    assert value(SUMMARY_OF_ERROR, states={"errorOutput": {"Cause": cause}})["status"] == status


def test_an_input_is_shown_as_json_with_its_spaces(value):
    given = {"resume": "r-1", "item": 'the "west"', "compare": False}
    assert value(as_typed(Expr("$given")), given=given) == json.dumps(given)
