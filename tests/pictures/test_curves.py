"""From a job's log to its chart."""

import math
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.rules import ExplodingLoss
from pipelines.runs.report.chart import chart
from pipelines.runs.report.job_output import JobOutput
from pipelines.runs.report.series import Series, Value
from tests.pictures.drawn import Page


class Account:
    """CloudWatch Logs and SageMaker for one job. A stream is a count of lines and a function that makes each."""

    def __init__(self, streams, metrics=()):
        self._streams, self._metrics = streams, metrics

    def describe_training_job(self, **_):
        return {"AlgorithmSpecification": {"MetricDefinitions": self._metrics}}

    def get_paginator(self, _):
        return self

    def paginate(self, **_):
        return [{"logStreams": [{"logStreamName": name} for name in sorted(self._streams)]}]

    def get_log_events(self, logStreamName, startFromHead=False, nextToken=None, limit=1000, **_):
        count, line = self._streams[logStreamName]
        if startFromHead:
            start = int(nextToken or 0)
            end = min(start + limit, count)
        else:  # As may happen on AWS, the first page from the end is empty.
            end = int(nextToken or count)
            start = max(end - limit, 0) if nextToken else end
        events = [{"message": line(index)} for index in range(start, end)]
        return {"events": events, "nextForwardToken": str(end), "nextBackwardToken": str(start)}


def lines(*messages):
    return len(messages), messages.__getitem__


def read(streams, rule=None, metrics=()):
    account = Account(streams if isinstance(streams, dict) else {"job/algo-1-1700000000": streams}, metrics)
    attempt = {"job_name": "job", "outcome": "ExplodingLoss", "hyperparameters": {}}
    return JobOutput.of(account, account, attempt, [rule or ExplodingLoss()])


def values(series):
    return [each.value for each in series.values]


def test_a_long_log_keeps_its_spike_and_its_nan_in_a_small_chart():
    special = {12_345: "7.5", 23_456: "0.001", 34_567: "nan"}

    output = read((50_000, lambda n: f"step {n} loss={special.get(n, f'{1 + n % 10 / 100:.2f}')}"))

    kept = values(output.curves.loss)
    assert {7.5, 0.001} <= set(kept)
    assert sum(map(math.isnan, kept)) == 1
    assert output.curves.fired_at.step == 34_567
    drawn = chart(output.curves, "ExplodingLoss")
    assert len(drawn) < 15_000
    assert "50,000 values" in Page(drawn).text


def test_memory_does_not_grow_with_the_log():
    def peak(count):
        tracemalloc.start()
        read((count, lambda n: f"step {n} loss={1 + n % 10 / 100:.2f}"))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(40_000) < 1.5 * peak(4_000)


@pytest.mark.slow
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 4000), st.randoms(use_true_random=True))
def test_a_series_keeps_its_ends_and_extremes_in_order(count, random):
    given_values = [Value(n + 1, random.gauss(0, 1)) for n in range(count)]
    series = Series()
    for value in given_values:
        series.add(value)

    by_size = sorted(given_values, key=lambda each: each.value)
    assert {given_values[0], given_values[-1], by_size[0], by_size[-1]} <= set(series.values)
    assert series.values == sorted(series.values)
    assert len(series.values) <= 802


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(), min_size=1, max_size=5))
def test_any_losses_are_drawn_inside_the_chart(losses):
    output = read(lines(*(f"epoch {n} loss={loss!r}" for n, loss in enumerate(losses))))

    drawn = chart(output.curves, "ExplodingLoss")

    places = re.findall(r'="([^"]*)%"', drawn)
    assert places
    assert all(0 <= float(place) <= 100 for place in places)


def test_the_mark_stands_where_the_rule_fired():
    output = read(lines(*(f"epoch {n} loss={'nan' if n >= 3 else 2 / n}" for n in range(1, 10))))

    page = Page(chart(output.curves, "ExplodingLoss"))

    assert [each["cx"] for tag, each in page.elements if tag == "circle" and each["r"] == "6"] == ["25.00%"]
    assert "ExplodingLoss fired here" in page.text
    assert "by epoch" in page.text


def test_a_flat_loss_looks_flat():
    output = read(lines(*(f"loss={2.302 + n % 3 / 1000}" for n in range(9))))

    heights = [float(each) for each in re.findall(r'cy="(.*?)%"', chart(output.curves, None))]

    assert 0 < max(heights) - min(heights) < 2


def test_a_finding_at_no_one_value_is_marked_at_the_end_and_says_so():
    output = read(lines("loss=2.0", "loss=1.0"))

    assert "OutOfMemory fired by here" in Page(chart(output.curves, "OutOfMemory")).text


@pytest.mark.parametrize(
    ("rule", "metrics"),
    [
        (ExplodingLoss(pattern=r"J<(\S+)>"), []),
        (ExplodingLoss(metric="energy"), [{"Name": "energy", "Regex": r"J<(\S+)>"}]),
    ],
)
def test_the_curve_is_the_one_that_the_rule_watched(rule, metrics):
    output = read(lines("J<3> loss=9", "J<2> loss=9", "J<inf> loss=9"), rule, metrics)

    assert values(output.curves.loss) == [3, 2, math.inf]
    assert output.curves.fired_at.position == 3


def test_validation_loss_is_drawn_beside_the_loss_or_alone():
    both = read(lines("loss=2.0", "loss=1.0 val_loss=1.5")).curves
    alone = read(lines("val_loss=1.5", "val_loss=1.2")).curves

    assert [(each.position, each.value) for each in both.validation.values] == [(2, 1.5)]
    assert "2 values, from 1.5 to 1.2" in Page(chart(alone, None)).text


def test_the_curve_follows_the_first_host_with_a_loss_through_its_restarts():
    output = read(
        {
            "job/algo-1-1700000000": lines("waiting"),
            "job/algo-10-1700000000": lines("loss=9.0"),
            "job/algo-2-1700000000": lines("loss=3.0"),
            "job/algo-2-1700000900": lines("loss=2.0"),
        }
    )

    assert values(output.curves.loss) == [3, 2]
    assert list(output.tails.values()) == [["waiting"], ["loss=2.0"], ["loss=9.0"]]


def test_the_end_of_a_log_is_what_a_terminal_would_show():
    last = ["10%#01550%#015100%#015", "#033[31mred#033[0m#011tab", "x" * 100_000]

    [tail] = read(lines(*map(str, range(100)), *last)).tails.values()

    assert len(tail) == 40
    assert tail[-4:] == ["99", "100%", "red\ttab", "x" * 399 + "…"]
