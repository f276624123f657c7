import json
import math
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines import rules
from pipelines.rules import default_rules
from pipelines.rules.evaluation.evaluator import Evaluator
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.parsing import plain_text
from pipelines.rules.parsing.prefilter import Prefilter
from pipelines.rules.parsing.text import shape_of
from pipelines.rules.parsing.values import layout_of
from pipelines.rules.settings import Settings
from tests.support.logs import readings

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

EVERY_RULE = [
    rules.ExplodingLoss(),
    rules.LossNotDecreasing(patience=5, stop=True),
    rules.OutOfMemory(stop=True),
    rules.DiskFull(stop=True),
    rules.Overfit(patience=1, stop=True),
    rules.VanishingGradient(patience=1, stop=True),
    rules.Threshold("acc", above=1e9, stop=True),
    rules.LogPattern("never printed", stop=True),
]
WORDS = [
    *(
        "loss",
        "val_loss",
        "box_loss",
        "train",
        "Test",
        "rmse",
        "grad_norm",
        "lr",
        "epoch",
        "step",
        "acc",
        "rank",
    ),
    *("nan", "inf", "0", "7", "1.5", "-2e9", "1,000.5", "1e999", "9" * 400, "1/0", "3/4", "out of memory"),
    *(": ", "=", " ", " ", "  ", ",", "|", "[", "]", '"', "\\", "│", "é", "\ud800"),
    *("#011", "#015", "#010", "#033[1m", "\n"),
]
odd_lines = st.lists(st.sampled_from(WORDS) | st.text(max_size=2), max_size=14).map("".join)
reports = st.builds(
    str.format,
    st.sampled_from(
        [
            "epoch {0} loss: {1} val_loss: {2}",
            "{{'loss': {1}, 'grad_norm': {2}, 'learning_rate': {2}, 'epoch': {0}}}",
            "[{0}]#011train-rmse:{1}",
            "[rank{0}]: step {0}/9 box_loss={1} cls_loss={2}",
            "Test Error:",
            "epoch  loss  val_loss",
            "{0}    {1}    {2}",
        ]
    ),
    st.integers(0, 9),
    st.floats() | st.floats(0.1, 3),
    st.floats() | st.floats(0.1, 3),
)


def escaped(text):
    return "".join(f"#{ord(char):03o}" if char < " " else char for char in text)


@seeded
@given(
    prefix=st.sampled_from(
        ["", "[1,mpirank:0,algo-1]<stdout>:", "2026-01-02 10:11:12,345 INFO ", "\r", "\x1b[1m"]
    ),
    name=st.sampled_from(["loss", "Loss", "train_loss", "train/loss", "Training Loss", "'loss'", "avg loss"]),
    separator=st.sampled_from([": ", ":", "=", " = ", ":\t", " -> ", ": \x1b[32m"]),
    style=st.sampled_from(["{!r}", "{:.4f}", "{:.3e}", "{:E}", "{:g}", "{:,.2f}", "'{:.4g}'", "{:12.5f}"]),
    value=st.floats(width=32),
    suffix=st.sampled_from(
        ["", ",", ";", "]", "}", " - acc: 0.5", "\b\b\b", "\x1b[0m", " (0.25)", "\tlr: 0.1"]
    ),
)
def test_a_printed_loss_is_read_back(prefix, name, separator, style, value, suffix):
    number = style.format(value)
    line = f"{prefix}step 3 {name}{separator}{number}{suffix}"
    expected = [("loss", pytest.approx(float(number.strip("'").replace(",", "")), nan_ok=True))]
    assert readings(line) == expected
    assert readings(escaped(line)) == expected
    assert plain_text(escaped(line)) == plain_text(line)


def follow(pages):
    """The rules that fire and the last state, if each page is read by a check of its own."""
    state, fired = None, set()
    for page in pages:
        evaluator = Evaluator(EVERY_RULE, state, hyperparameters={"epochs": "9", "lr": "5"})
        fired |= {finding.rule for finding in evaluator.findings("job/algo-1-1700000000", page)}
        state = json.loads(json.dumps(evaluator.state, allow_nan=False))
    json.dumps(evaluator.evidence(), allow_nan=False)
    return fired, state, [evaluator.check(JobFacts(status=status)) for status in ("Failed", "Completed")]


@pytest.mark.slow
@seeded
@given(
    log=st.lists(reports | reports | odd_lines, max_size=30), cuts=st.lists(st.integers(0, 30), max_size=4)
)
def test_any_log_gives_the_same_finite_state_and_findings_however_it_is_paged(log, cuts):
    pages = [log[start:stop] for start, stop in pairwise([0, *sorted(cuts), None])]
    assert follow(pages) == follow([log])


@seeded
@given(line=odd_lines)
def test_the_prefilter_rules_out_no_line_that_holds_a_value(line):
    text = "a line that is too long to be waved through " + plain_text(line).replace("\ud800", "")
    shape = shape_of(text).encode("latin-1")
    layout = layout_of(shape, ["acc"], [])
    if layout and (layout.loss or layout.values or layout.named):
        assert not Prefilter(["acc"]).rules_out(shape)


def test_both_ends_of_a_very_long_line_are_read():
    assert readings("loss: 1.5 " + "word " * 200_000 + "val_loss: 2.5") == [
        ("loss", 1.5),
        ("validation_loss", 2.5),
    ]


def test_the_state_stays_small_with_many_hosts_and_long_logs():
    evaluator = Evaluator(EVERY_RULE)
    for host in range(40):
        log = [f"epoch {i} loss: {1 + math.exp(-i / 99)} val_loss: 1.5 grad_norm: 0.5" for i in range(500)]
        list(evaluator.findings(f"job/algo-{host}-1", [*log, "MemoryError: no space left on device " * 500]))
    assert len(json.dumps(evaluator.state)) < 32_000


def test_a_restarted_host_carries_on_its_curve():
    evaluator = Evaluator([rules.ExplodingLoss()])
    evaluator.read("job/algo-1-1700000000", ["loss: 2.0", "loss: 1.0"])
    assert evaluator.read("job/algo-1-1700009999", ["loss: nan"]).detail == "loss was nan at step 3"
    assert Evaluator([], evaluator.state).last_loss == 1.0


def test_no_clue_of_a_default_rule_makes_every_info_line_worth_parsing():
    prefilter = Evaluator(default_rules(Settings({})))._reader._prefilter
    assert prefilter.rules_out(
        b"0000-00-00 00:00:00 info sagemaker: downloading the shard with the name train"
    )
