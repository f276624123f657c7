import math
import random

import pytest

from pipelines.rules import LossNotDecreasing, replay
from pipelines.rules.evaluation.evaluator import Evaluator
from pipelines.rules.evaluation.job_facts import JobFacts


def by_epoch(losses, first=1):
    return [f"epoch {epoch} loss={loss:.6f}" for epoch, loss in enumerate(losses, first)]


def noisy(losses, noise, seed=0):
    chance = random.Random(seed)
    return [loss * math.exp(chance.gauss(0, noise)) for loss in losses]


def verdict(lines, rule=None, **hyperparameters):
    """The finding, and how many lines had been read by then."""
    evaluator = Evaluator([rule or LossNotDecreasing(stop=True)], hyperparameters=hyperparameters)
    for count, line in enumerate(lines, 1):
        if finding := evaluator.read("algo-1", [line]):
            return finding, count
    return evaluator.check(JobFacts(status="Completed")), len(lines)


def test_a_flat_loss_is_stopped_after_a_fifth_of_the_job():
    finding, count = verdict(by_epoch([2.3026] * 50), epochs="50")
    assert (finding.detail, count) == ("loss has not fallen: from 2.3026 to 2.3026 over 10 values", 10)


def test_the_length_of_the_job_can_come_from_its_log():
    assert verdict([f"step {step}/1000 loss: 0.6931" for step in range(10, 1001, 10)])[1] == 20


def test_a_job_of_unknown_length_gets_its_patience():
    assert verdict(["loss: 0.6931"] * 900, LossNotDecreasing(patience=30, stop=True))[1] == 30


@pytest.mark.parametrize("seed", range(5))
def test_flat_single_batch_losses_are_found_through_their_noise(seed):
    lines = [f"step {step} loss: {loss}" for step, loss in enumerate(noisy([2.3] * 3000, 0.1, seed))]
    assert verdict(lines, max_steps="3000")[0]


def test_a_slow_fall_says_that_the_rate_is_low_and_by_how_much():
    finding, _ = verdict(by_epoch(2.3 * math.exp(-1e-4 * epoch) for epoch in range(40)), epochs="40")
    assert finding.evidence["rate"] == "low"
    assert finding.evidence["pace"] == pytest.approx(40e-4, rel=0.1)


def test_the_validation_loss_shows_a_crawl_that_the_training_loss_hides():
    lines = by_epoch(noisy([240] * 40, 0.1))
    assert verdict(lines, epochs="40")[0] is None
    lines = [f"{line} val_loss={223 - epoch / 1000}" for epoch, line in enumerate(lines)]
    assert "too slowly" in verdict(lines, epochs="40")[0].detail


def test_a_rise_says_that_the_rate_is_high():
    finding, _ = verdict(by_epoch(2.3 * 1.03**epoch for epoch in range(20)))
    assert finding.evidence["rate"] == "high"


def test_a_long_steady_fall_is_not_taken_for_overfitting():
    evaluator = Evaluator([LossNotDecreasing()])
    evaluator.read("algo-1", [f"loss: {0.98**i} val_loss: {0.98**i}" for i in range(40)])
    assert evaluator.evidence()["rate"] == "low"


def test_a_booster_is_judged_by_its_validation_loss_if_it_prints_no_other():
    creeping = [f"[{i}]#011validation_0-rmse:{4.9 - i * 1e-5:.5f}" for i in range(60)]
    assert verdict(creeping)[0].evidence["rate"] == "low"
    assert verdict([f"[{i}]#011validation_0-rmse:4.9" for i in range(60)])[0] is None


HEALTHY = {
    "converged": by_epoch(0.1 + 2 * 0.5**epoch for epoch in range(100)),
    "converged at once": by_epoch([2.3] + [0.4] * 99),
    "slow but steady": by_epoch(2.3 * 0.997**epoch for epoch in range(100)),
    "fine-tuning": by_epoch(1.9 + 0.1 * 0.9**epoch for epoch in range(100)),
    "a slow start": by_epoch(0.2 + 2.1 / (1 + math.exp((epoch - 50) / 6)) for epoch in range(100)),
    "resumed": by_epoch([0.4] * 40, first=60),
    "tiny from the start": by_epoch([0.001] * 100),
    "through zero": by_epoch(1 - epoch / 10 for epoch in range(100)),
    "negative": by_epoch(-1 - epoch / 10 for epoch in range(100)),
    "adversaries": [f"epoch {epoch} d_loss: 0.69 g_loss: 0.70" for epoch in range(100)],
    "reinforcement": [f"epoch {epoch} reward: {epoch}.5 loss: 0.70" for epoch in range(100)],
    "catboost's accuracy": [f"{i}:#011learn: {0.85 + i / 1000:.4f}#011total: 1ms" for i in range(100)],
    "a rate that is still rising": [
        f"epoch {epoch} lr: {min(epoch, 40) * 1e-5:.5f} loss: {2.3 * 0.9 ** max(epoch - 38, 0)}"
        for epoch in range(100)
    ],
    "the first batches of two long epochs": [
        f"Epoch {epoch}/2 loss: {2.3 * 0.99 ** max(batch + 200 * epoch - 240, 0):.4f}"
        for epoch in (1, 2)
        for batch in range(200)
    ],
    "too short to tell": by_epoch([0.69] * 3),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_job_that_learns_or_need_not_is_let_be(name):
    assert verdict(HEALTHY[name], epochs="100")[0] is None
    assert replay(HEALTHY[name]).findings == []


@pytest.mark.parametrize("noise", [0.05, 0.3, 1])
def test_noise_does_not_hide_that_a_job_learns(noise):
    for seed in range(20):
        losses = noisy([0.5 + 1.8 * math.exp(-step / 300) for step in range(600)], noise, seed)
        assert (
            verdict([f"step {i} loss: {loss}" for i, loss in enumerate(losses)], max_steps="600")[0] is None
        )


def test_a_declared_warm_up_is_waited_out():
    lines = by_epoch([2.3] * 100)
    assert verdict(lines, epochs="100", warmup_epochs="20")[1] == 40


def test_a_first_value_that_covers_one_batch_of_a_hundred_is_no_rise():
    def log(fall):
        return [f"step {n * 100}/2000 loss: {(2.3 - n * fall) / (1 if n else 100):.4f}" for n in range(20)]

    assert replay(log(0.05)).findings == []
    assert [finding.rule for finding in replay(log(0)).findings] == ["LossNotDecreasing"]
