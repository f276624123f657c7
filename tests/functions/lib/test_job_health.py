import math
import random

import pytest

from pipelines.functions.lib.job_health import Health
from pipelines.functions.lib.resumed_job import KeptOldRate
from pipelines.functions.lib.timed_log import Entry
from pipelines.rules.evaluation.evaluator import Evaluator
from pipelines.rules.evaluation.host import Host, Schedule
from tests.support.logs import readings

FALLING = [f"loss={2.3 * 0.9**step:.4f}" for step in range(30)]


def health_of(lines):
    entries = (Entry(at, line, readings(line)) for at, line in enumerate(lines, 1))
    (health := Health()).read(entries, Host(Schedule()))
    return health


@pytest.mark.parametrize(
    "trouble",
    [
        ["loss=nan"],
        ["loss=0.7", "loss=1.9", "loss=40"],
        ["{'loss': 0.05, 'grad_norm': nan}", "{'loss': 0.0, 'grad_norm': nan}"],
        ["loss=0.0", "val_loss=nan"],
    ],
)
def test_the_job_is_sound_until_the_trouble_starts_and_not_until_a_rule_fires(trouble):
    health = health_of(FALLING + trouble)
    assert (health.sound_until, health.is_troubled, health.losses) == (30, True, 30)


def test_a_spike_that_passes_is_no_trouble():
    health = health_of([*FALLING, "loss=9", "{'loss': 0.1, 'grad_norm': inf}", "loss=0.1"])
    assert (health.sound_until, health.is_troubled) == (33, False)


def test_a_noisy_loss_goes_on_confirming_checkpoints_in_a_small_record():
    noise = random.Random(0)
    losses = [(0.05 + 2 * math.exp(-step / 300)) * noise.lognormvariate(0, 1) for step in range(5000)]
    health = health_of([f"loss={each:.5f}" for each in losses])
    assert (health.sound_until > 4980, len(health.marks) <= 1000) == (True, True)


@pytest.mark.parametrize(("logged", "fires"), [(0.0199, True), (0.1, True), (0.0099, False), (0.05, False)])
def test_a_repaired_rate_has_applied_if_it_has_moved_along_or_is_the_new_one(logged, fires):
    rule = KeptOldRate({"logged": 0.02, "course": [], "old": 0.1, "new": 0.05})
    assert bool(Evaluator([rule]).read("algo-1", [f"loss=0.2 lr={logged}"])) == fires


@pytest.mark.parametrize(("share", "fires"), [(0.5, False), (1, True)])
def test_a_checkpoint_that_reached_s3_late_is_held_against_the_rate_at_its_own_step(share, fires):
    def rate(step):
        return 0.005 * (1 + math.cos(math.pi * step / 600))

    marks = [[step, rate(step), step / 600] for step in range(1, 480)]
    change = {"logged": rate(440), "course": Health(marks=marks).rates_before(440), "old": 0.01, "new": 0.005}
    evaluator = Evaluator([KeptOldRate(change)], hyperparameters={"max_steps": "600"})
    assert bool(evaluator.read("algo-1", [f"step 381 loss=0.2 lr={share * rate(381):.3g}"])) == fires
