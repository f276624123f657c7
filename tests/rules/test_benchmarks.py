"""The benchmarks' own parts, on one small task."""

import pytest

from benchmarks.repair import machine
from benchmarks.repair.__main__ import false_alarms
from benchmarks.repair.mlp import Task
from benchmarks.repair.policies import ATTEMPTS, first_to_pass, fixed_list, ours
from benchmarks.repair.sweeps import mlp_sweep, recorded
from benchmarks.scan_study.logs import STYLES, events
from pipelines.rules import replay

TASK = Task("wine", "relu", "momentum", seed=1)


def test_with_a_gate_every_faulty_start_is_repaired_and_sooner_than_by_the_list():
    sweep = mlp_sweep(TASK)
    starts = [run.rate for run in sweep.faulty_starts()]
    assert {1e-8, 1e3} <= set(starts)
    outcomes = [ours(sweep, start, gated=True) for start in starts]
    assert all(sweep.is_good(each.released) and len(each.rates) <= ATTEMPTS for each in outcomes)
    listed = [first_to_pass(sweep, fixed_list(sweep, start)) for start in starts]
    assert sum(each.cost for each in outcomes) < sum(each.cost for each in listed)


def test_no_good_run_with_a_noisy_log_is_stopped():
    stopped, runs = false_alarms([TASK])
    assert stopped == 0 < runs


def test_no_recorded_fine_tune_is_sent_above_a_hundredth():
    fine_tunes = [sweep for sweep in recorded(held_out=False) if sweep.family == "Fine-tuning"]
    outcomes = [ours(sweep, run.rate, search_on="doubt") for sweep in fine_tunes for run in sweep.runs]
    assert max(rate for each in outcomes for rate in each.rates[1:]) <= 0.01


@pytest.mark.slow
def test_whole_machines_do_what_the_replay_does():
    transformers = [sweep for sweep in recorded(held_out=False) if sweep.family == "Transformers"]
    assert list(machine.disagreements(transformers, 3)) == []


@pytest.mark.parametrize("name", STYLES)
def test_the_logs_that_are_timed_are_really_read(name):
    log = list(events(STYLES[name], 20_000))
    result = replay(log)
    assert len(result.metrics["loss"]) >= len(log) / 10
    assert result.findings == []
