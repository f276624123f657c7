import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.rules import ExplodingLoss, LargerInstance, LargerVolume, Scale, SearchRate, Set, gate_rule
from pipelines.rules.repairs.history import Attempt, Budget
from pipelines.rules.repairs.planner import Exhausted, plan_repair
from pipelines.rules.settings import Settings

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

HIGH = ("ExplodingLoss", {"rate": "high"})
LOW = ("LossNotDecreasing", {"rate": "low"})


def next_rate(*attempts, **others):
    history = [Attempt(Settings({"lr": str(rate)} | others), *verdict) for rate, verdict in attempts]
    change = SearchRate("lr").apply(history[-1].settings, history)
    return change and change.settings.number("lr")


@pytest.mark.parametrize(
    ("attempts", "expected"),
    [
        ([(1000, HIGH)], 0.01),
        ([(1e-8, LOW)], 0.01),
        ([(0, ("LossNotDecreasing", {}))], 0.01),
        ([(0.001, HIGH)], 0.0001),
        ([(0.1, LOW)], 1),
        ([(0.01, HIGH), (0.0001, LOW)], 0.001),
        ([(0.01, ("OutOfMemory", {})), (5, HIGH)], 0.01),
        ([(0.0011, HIGH), (0.001, LOW)], 0.0001),
        ([(5e-5, ("GateMissed", {"fall": 1.5, "result": {"loss": 0.3}}))], 0.0005),
    ],
)
def test_the_next_rate_follows_from_the_history(attempts, expected):
    assert next_rate(*attempts) == expected


def test_a_loss_that_fell_faster_at_the_same_low_rate_gets_a_lower_one():
    rates = [next_rate((1e-7, ("LossNotDecreasing", {"rate": "low", "pace": pace}))) for pace in (1e-4, 1e-2)]
    assert rates == [0.04, 0.0004]


def test_xgboost_is_never_given_an_eta_above_1():
    start = Settings({"eta": "0.5"}, script_mode=False)
    change = gate_rule(start).repairs[0].apply(start, [Attempt(start, *LOW)])
    assert change.settings.hyperparameters == {"eta": "1"}


@seeded
@given(start=st.floats(-8, 3), centre=st.floats(-5, 0))
def test_the_search_stays_in_its_bracket_and_finds_any_window_a_decade_wide(start, centre):
    attempts, rate = [], 10**start
    while abs(math.log10(rate) - centre) > 0.5:
        attempts.append((rate, HIGH if math.log10(rate) > centre else LOW))
        assert len(attempts) < 7
        rate = next_rate(*attempts)
        assert all(rate < tried if verdict is HIGH else rate > tried for tried, verdict in attempts)


repairs = st.one_of(
    st.builds(Scale, st.just("lr"), st.sampled_from([0.1, 0.5, 2, 10]), st.none() | st.floats(1e-6, 100)),
    st.builds(Scale, st.just("batch"), st.sampled_from([0.3, 0.5, 1.1, 2]), st.none() | st.integers(1, 500)),
    st.builds(Set, st.just("norm"), st.sampled_from([0, 1, "layer"])),
    st.sampled_from([SearchRate("lr"), LargerInstance(), LargerVolume(limit=100)]),
)
evidence = st.fixed_dictionaries(
    {},
    optional={
        "rate": st.sampled_from(["high", "low"]),
        "fall": st.floats(-50, 50),
        "pace": st.floats(1e-300, 1e6),
    },
)


@seeded
@given(
    rules=st.lists(st.lists(repairs, min_size=1, max_size=3).map(ExplodingLoss), min_size=1, max_size=3),
    findings=st.lists(st.tuples(st.integers(0, 2), evidence), min_size=10, max_size=10),
    rate=st.floats(1e-12, 1e6),
    batch=st.integers(1, 512),
    budget=st.builds(Budget, st.integers(1, 10), st.none() | st.integers(1, 1000)),
)
def test_a_plan_makes_one_new_change_at_a_time_within_its_budget(rules, findings, rate, batch, budget):
    now = Settings({"lr": repr(rate), "batch": str(batch), "norm": "0"}, instance_type="ml.m5.large")
    history = []
    for index, seen in findings:
        rule = rules[index % len(rules)]
        history.append(Attempt(now, rule.name, seen, billable_seconds=100))
        plan = plan_repair(rule, history, budget)
        if isinstance(plan, Exhausted):
            break
        before, now = flat(now), plan.settings
        assert sum(before[name] != value for name, value in flat(now).items()) == 1
        assert not any(now.same_as(attempt.settings) for attempt in history)
        assert int(now.hyperparameters["batch"]) >= 1
        assert 0 < now.number("lr") < math.inf
        assert 100 * len(history) < (budget.max_billable_seconds or math.inf)
    assert isinstance(plan, Exhausted)
    assert len(history) <= budget.max_attempts


def flat(job):
    return {**job.hyperparameters, "instance": job.instance_type, "volume": job.volume_size}


@seeded
@given(start=st.floats(1e-6, 1e3), factor=st.sampled_from([0.1, 0.9, 1.5, 10]), limit=st.floats(1e-6, 1e3))
def test_scale_ends_on_its_limit_and_never_passes_it(start, factor, limit):
    job, repair = Settings({"lr": repr(start)}), Scale("lr", factor, limit)
    while change := repair.apply(job):
        job = change.settings
        assert min(start, limit) <= job.number("lr") <= max(start, limit)
    assert job.number("lr") == (limit if (limit < start) == (factor < 1) else start)


def test_scale_keeps_every_digit_of_a_whole_number():
    assert Scale("size", 0.5).apply(Settings({"size": str(2**49)})).settings.number("size") == 2**48
