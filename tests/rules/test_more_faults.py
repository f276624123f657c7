"""Faults that show in no single value, and logs that cannot show whether a job learned."""

import json
import random
from pathlib import Path

import pytest

from pipelines.local.aws.log_files import EventSplitter
from pipelines.rules import LossNotDecreasing, replay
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
    assert "Print the loss after each epoch" in why_unchecked([0.4])
    assert why_unchecked([2.3 * each / n for n, each in enumerate(noise, 1)]) is None
