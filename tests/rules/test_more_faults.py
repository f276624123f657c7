"""Faults that show in no single value, and logs that cannot show whether a job learned."""

import json
import random
from pathlib import Path

import pytest

from pipelines.local.aws.log_files import EventSplitter
from pipelines.rules import ExplodingLoss, JobFacts, LossNotDecreasing, replay
from pipelines.rules.evaluation.evaluator import Evaluator

LINES = (Path(__file__).parents[1] / "data" / "more-logs.jsonl").read_text().splitlines()


@pytest.mark.parametrize("case", list(map(json.loads, LINES)), ids=lambda case: case["name"])
def test_a_log_fires_the_rules_that_it_should(case):
    result = replay(EventSplitter().feed(f"{case['log']}\n".encode()))
    fired = sorted(finding.rule for finding in result.findings)
    assert fired if case["fires"] == "any" else fired == case["fires"]
    if "last_loss" in case:
        assert result.metrics["loss"][-1] == pytest.approx(float(case["last_loss"]), nan_ok=True)


def why_unchecked(losses):
    evaluator = Evaluator([LossNotDecreasing()])
    evaluator.read("algo-1", [f"epoch {n} loss={loss:.4f}" for n, loss in enumerate(losses, 1)])
    return evaluator.why_unchecked


def test_a_log_that_cannot_show_learning_says_what_would_help():
    rng = random.Random(0)
    noise = [rng.uniform(0.7, 1.3) for _ in range(25)]
    assert "Print each epoch's mean loss" in why_unchecked([2.3 * each for each in noise])
    assert why_unchecked([0.4]).endswith("If the fit has epochs, print one for each")
    assert "Print the loss more often" in why_unchecked([0.693] * 3)
    assert why_unchecked([2.3 * each / n for n, each in enumerate(noise, 1)]) is None


def test_lightnings_bar_is_named_where_the_log_shows_it():
    evaluator = Evaluator([LossNotDecreasing()])
    evaluator.read(
        "algo-1", ["Epoch 9/9 ━━━━━━ 63/63 0:00:01 • 0:00:00 50.1it/s v_num: 0.000 train_loss: 0.412"]
    )
    assert "TQDMProgressBar" in evaluator.why_unchecked


LEARNING = [f"epoch {n} loss: {2 / n:.3f}" for n in range(1, 6)]


def fired(lines):
    return [finding.rule for finding in replay(lines).findings]


def epochs(losses):
    return [f"epoch {n} loss: {loss:.4f}" for n, loss in enumerate(losses, 1)]


@pytest.mark.parametrize("value", ["-nan(ind)", "1.#INF00", "1.#QNAN", "-1.#IND", "\N{INFINITY}", "NaN32"])
def test_an_odd_spelling_is_not_finite(value):
    assert fired([*LEARNING, f"epoch 6 loss: {value}"]) == ["ExplodingLoss"]


@pytest.mark.parametrize(
    "message",
    [
        "RuntimeError: Function 'MulBackward0' returned nan values in its 0th output.",
        "FloatingPointError: gradients are Nan/Inf",
        "AssertionError: loss become infinite or NaN!",
        "RuntimeError: Non-finite loss encountered",
        "RuntimeError: probability tensor contains either `inf`, `nan` or element < 0",
    ],
)
def test_an_error_that_ends_the_log_says_that_the_job_diverged(message):
    assert fired([*LEARNING, message]) == ["ExplodingLoss"]
    assert fired([*LEARNING, message, "epoch 6 loss: 0.3"]) == []


def test_nan_in_the_data_is_no_fault_of_the_rate():
    assert fired([*LEARNING, "ValueError: Input X contains NaN."]) == []


@pytest.mark.parametrize(
    "message",
    [
        "WARNING: non-finite loss, ending training",
        "Monitored metric val_loss = nan is not finite. Previous best value was 0.512. Signaling Trainer to stop.",
    ],
)
def test_a_job_that_gives_up_and_exits_with_0_has_diverged(message):
    evaluator = Evaluator([ExplodingLoss()])
    assert evaluator.read("algo-1", [*LEARNING, message]) is None
    assert evaluator.check(JobFacts(status="Completed")).detail == message


@pytest.mark.parametrize(
    "losses",
    [
        [2.3, 0.76, 0.3, 2.31, 2.31, 2.31],
        [1.5 / 2**n + 0.1 for n in range(17)] + [2.31] * 3,
        [0.3 * 0.9**n + 0.2 for n in range(8)] + [2.31] * 12,
    ],
    ids=["in a short log", "near the end", "to far above its first value"],
)
def test_a_loss_that_learned_and_collapsed_fires(losses):
    assert fired(epochs(losses)) == ["ExplodingLoss"]


def test_a_last_spike_and_a_second_stage_are_no_collapse():
    first_stage = [1.5 / 2**n + 0.1 for n in range(12)]
    assert fired(epochs([*first_stage, 2.3])) == []
    assert fired(epochs(first_stage + [3 * 0.9**n for n in range(8)])) == []


def test_a_transformer_that_blew_up_before_its_first_line_fires_although_its_loss_falls():
    def log(rate):
        return [f"{{'loss': {380 / n}, 'learning_rate': {rate / n}, 'epoch': {n}}}" for n in (1, 2, 3)]

    assert (fired(log(3)), fired(log(3e-5))) == (["ExplodingLoss"], [])
