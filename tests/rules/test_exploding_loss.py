import json
import math
from pathlib import Path

import pytest

from pipelines.rules import ExplodingLoss, replay
from pipelines.rules.evaluation.evaluator import Evaluator
from pipelines.rules.evaluation.job_facts import JobFacts
from tests.support.logs import readings

LINES = (Path(__file__).parents[1] / "data" / "logs.jsonl").read_text(encoding="utf-8").splitlines()
CASES = {case["name"]: case for case in map(json.loads, LINES)}


def finding_in(*lines):
    return Evaluator([ExplodingLoss()]).read("algo-1", lines)


@pytest.mark.parametrize("name", CASES)
def test_each_sample_log_fires_the_rules_that_it_should(name):
    assert [finding.rule for finding in replay(CASES[name]["log"].split("\n")).findings] == CASES[name][
        "fires"
    ]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "last_loss" in case])
def test_reads_the_last_training_loss(name):
    losses = [value for series, value in readings(CASES[name]["log"]) if series == "loss"]
    assert losses[-1] == pytest.approx(float(CASES[name]["last_loss"]), nan_ok=True)


@pytest.mark.parametrize(
    "line",
    [
        "best_loss: inf",
        "best val loss = inf",
        "val_loss: nan",
        "val_loss improved from inf to 0.4",
        "loss information follows",
        "New best model! loss: inf -> 2.0000",
        "Train loss (inf --> 2.2297). Saving",
        "old loss: inf, new loss: 2.1",
        "Best so far: epoch 0, loss inf",
        "No checkpoint found, starting with loss=inf",
        "SM_HP_LOSS=nan",
        "python train.py --loss nan",
    ],
)
def test_a_non_finite_number_that_is_not_the_training_loss_is_no_fault(line):
    assert finding_in("loss: 1.0", line) is None


def test_one_spike_is_no_fault():
    assert finding_in("loss: 2", "loss: 1e9", "loss: 1.5") is None


def test_memory_survives_json_between_checks_and_is_kept_per_host():
    evaluator = Evaluator([ExplodingLoss()])
    assert evaluator.read("algo-1", ["loss: 2", "loss: 1e9"]) is None
    later = Evaluator([ExplodingLoss()], json.loads(json.dumps(evaluator.state, allow_nan=False)))
    assert later.read("algo-2", ["loss: 1e9"]) is None
    assert later.read("algo-1", ["loss: 1e12"]).detail == "loss grew from 2 to 1e+12 by step 3"


def test_the_detail_names_the_value_and_the_step():
    assert finding_in("loss: 3", "loss: 2", f"loss: {math.nan}").detail == "loss was nan at step 3"


def rules_fired(losses):
    return [finding.rule for finding in replay(f"step {i} loss: {x}" for i, x in enumerate(losses)).findings]


FALLING = [2.3 * 0.9**step for step in range(20)]


@pytest.mark.parametrize(
    "losses",
    [
        [2, 50, 3e3, 2e5, 1e7],
        [2.0**step for step in range(10)],
        [1.2**step for step in range(80)],
        [*FALLING, 1e5, 1e8, 1e11],
        [*FALLING, 900, 1000, 1100, 950, 1020, 990],
        FALLING + [60 + step % 3 for step in range(12)],
        [1e35],
        FALLING[:4] + [180, 450, 270, 390, 210, 330] * 6,
    ],
)
def test_a_loss_that_blows_up_without_overflowing_is_found(losses):
    assert rules_fired(losses) == ["ExplodingLoss"]


@pytest.mark.parametrize(
    "losses",
    [
        pytest.param([*FALLING, 800, 90, 9, 1, 0.3, 0.2], id="a spike that passes"),
        pytest.param(
            [0.7, 650, 0.1, 4e4, 0.1, 9e5, 0.1, 2e5, 2e5, 2e5, 0.1, 0.1], id="spikes that always pass"
        ),
        pytest.param([1e-4, *FALLING], id="a lucky first batch"),
        pytest.param([0, 0, *(1e6 * x for x in FALLING)], id="a bar that starts at 0"),
        pytest.param(FALLING + [1000 * x for x in FALLING], id="a second stage with a larger loss"),
        pytest.param([-x for x in range(1, 2000, 20)], id="a log-likelihood"),
        pytest.param(
            [x * batch for x in FALLING for batch in range(1, 300)], id="a sum over the epoch so far"
        ),
    ],
)
def test_a_healthy_loss_is_let_be(losses):
    assert rules_fired(losses) == []


def test_a_nan_in_any_process_or_any_part_of_the_loss_counts():
    assert "another process" in finding_in("[rank0]: loss 1.0", "[rank1]: loss nan").detail
    assert "one of the losses" in finding_in("d_loss: 0.5 g_loss: nan").detail


def test_a_nan_that_lightning_shows_before_its_first_step_is_no_fault():
    bar = "Epoch {}:   0%| | 0/938 [00:00<?, ?it/s, loss={}, v_num=0]"
    assert finding_in(bar.format(0, "nan"), bar.format(0, 2.3)) is None
    assert finding_in(bar.format(0, 2.3), bar.format(0, "nan"))
    assert finding_in(bar.format(0, "nan"), bar.format(1, "nan"))
    assert replay([bar.format(0, "nan")]).findings


def test_a_booster_that_prints_only_a_validation_loss_is_judged_by_it():
    assert finding_in("[0]#011validation_0-rmse:4.5", "[1]#011validation_0-rmse:inf")
    (finding,) = replay(f"[{n}]\tvalid_0's l2: {3.0**n:g}" for n in range(1, 41)).findings
    assert finding.detail.startswith("validation loss grew from")


def test_a_last_epoch_that_blows_up_is_no_spike():
    assert replay(f"epoch {n} loss: {x}" for n, x in enumerate([2.3, 1.5, 1, 0.8, 0.7, 4e8])).findings


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_csv_row_may_have_empty_cells(quote):
    rows = [("epoch", "loss", "val_loss"), (1, 2.5, ""), (1, "", 1.6), (2, "nan", "")]
    result = replay(",".join(f"{quote}{cell}{quote}" for cell in row) for row in rows)
    assert (result.metrics["validation_loss"], result.findings[0].detail) == (
        [1.6],
        "loss was nan at epoch 2",
    )


@pytest.mark.parametrize(
    "words",
    [
        "ValueError: Solver produced non-finite parameter weights. The input data may contain large values",
        "ValueError: Floating-point under-/overflow occurred at epoch #1.",
        "Exception: Current loss scale already at minimum - cannot decrease scale anymore.",
        "RuntimeError: NaN loss encountered",
    ],
)
def test_a_library_that_gives_up_on_a_diverged_model_is_understood(words):
    evaluator = Evaluator([ExplodingLoss()])
    assert evaluator.read("algo-1", [words]) is None
    assert evaluator.check(JobFacts(status="Completed")) is None
    assert evaluator.check(JobFacts(status="Failed")).detail == words
    failed = JobFacts(status="Failed", failure_reason=f"AlgorithmError: ExitCode 1\n{words}\nCommand")
    assert Evaluator([ExplodingLoss()]).check(failed).detail == words


def test_users_can_name_their_own_loss():
    assert Evaluator([ExplodingLoss(metric="elbo")]).read("algo-1", ["loss: nan", "elbo: 1"]) is None
    assert (
        Evaluator([ExplodingLoss(metric="elbo")]).read("algo-1", ["elbo: nan"]).detail
        == "elbo was nan at step 1"
    )
    assert Evaluator([ExplodingLoss(pattern=r"J<(\S+)>")]).read("algo-1", ["J<1.5>", "J<inf>"])
    assert Evaluator([ExplodingLoss(pattern=r"J<([0-9.]+)>")]).read("algo-1", ["J<1.5>", "J<nan>"])
    assert Evaluator([ExplodingLoss()], metric_definitions={"train:loss": r"J<(\S+)>"}).read(
        "algo-1", ["J<nan>"]
    )
