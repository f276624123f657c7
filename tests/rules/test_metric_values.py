"""The last value that a script printed, whatever the expression, the line end, the colour or the number."""

import math
import random
import re

import pytest

from pipelines.functions.lib import slow_expressions
from pipelines.functions.lib.last_values import LastValues
from pipelines.local.aws.log_files import EventSplitter
from pipelines.rules.parsing.expressions import required_text

JOB = {"AlgorithmSpecification": {}}
GROUPS = [
    r"(\S+)",
    r"([0-9.]+)",
    r"([0-9\.]+)",
    r"(?P<value>[0-9.]+)",
    r"(\d+\.\d+)",
    r"(0\.\d+|1\.0)",
    r"([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)",
    r"(\d+(\.\d+)?)",
]
LAYOUTS = [
    ("accuracy=@", "accuracy=@"),
    ("accuracy=@;", "epoch 3 accuracy=@; loss=0.7;"),
    (r"accuracy:\s*@", "step 10 accuracy:\t@ (12 s)"),
    ("@ accuracy", "reached @ accuracy"),
    (r"\Aaccuracy=@\Z", "accuracy=@"),
    ("^accuracy @$", "accuracy @"),
    ("(?i)ACCURACY=@", "accuracy=@, f1=0.5"),
    (r"(?:val|test)_accuracy[=:] ?@", "test_accuracy: @"),
    ('"accuracy": @}', '{"epoch": 2, "accuracy": @}'),
    (r"Epoch \[\d+\].*accuracy \(top\) = @", "Epoch [4] loss = nan, accuracy (top) = @"),
]
NUMBERS = ["0.10", "-0.5", "+0.25", "1e-3", "2.5E+30", "1e39", "-1.5e-07", ".5", "12.75", "1,234.5"]
NOT_NUMBERS = ["nan", "NaN", "-nan", "inf", "-Infinity", "None", "null", "N/A", "1e999"]
NOISE = ["Saving the model with the best accuracy", "accuracy improved", "INFO done in 3.5 s", "", "nan"]


def read(expression, output, page_size=100, gates=()):
    events = [{"message": each, "timestamp": 1} for each in EventSplitter().feed(f"{output}\n".encode())]
    state = None
    for start in range(0, len(events), page_size):
        last = LastValues(JOB, {"m": expression}, state, gates)
        last.read(events[start : start + page_size])
        state = last.state
    return LastValues(JOB, {"m": expression}, state, gates)


def coloured(rng, layout, value):
    paint = rng.choice(["{}", "{}", "\x1b[32m{}\x1b[0m", "\x1b[1;38;5;208m{}\x1b(B\x1b[m"])
    if rng.random() < 0.5:
        return paint.format(layout.replace("@", value))
    return layout.replace("@", paint.format(value))


def test_the_last_value_counts_in_any_form(monkeypatch):
    monkeypatch.setattr("pipelines.functions.lib.last_values.refuse_slow", lambda searches: None)
    rng = random.Random(0)
    for _ in range(3000):
        expression, layout = rng.choice(LAYOUTS)
        expression = expression.replace("@", rng.choice(GROUPS))
        last = rng.choice(NUMBERS + NOT_NUMBERS)
        lines = [coloured(rng, layout, value) for value in (rng.choice(NOT_NUMBERS), "0.95", last)]
        if r"(\S+)" not in expression:  # That group does match a sentence.
            lines += rng.sample(NOISE, 2)
        output = "".join(line + rng.choice(["\n", "\r\n", "\r", "\n\r", "\b\b\r"]) for line in lines)
        got = read(expression, output, rng.choice([1, 2, 100]))
        if last in NUMBERS:
            assert got.values == {"m": float(last.replace(",", ""))}, (expression, output)
        else:
            assert not got.values
            assert last in got.unreadable["m"], (expression, output)


@pytest.mark.parametrize(
    ("expression", "line", "value"),
    [
        (r"acc=(\d+)", "acc=0.25", 0.25),
        (r"acc=(\d+\.\d+)", "acc=0", 0),
        (r"acc=([0-9.]+)", "acc=0.9 acc=0.2", 0.2),
        (r"acc=([0-9.]+)", "acc=  0.2", 0.2),
        (r"acc=([0-9.]+)$", "acc=0.2  ", 0.2),
        (r"acc=([0-9.]+)", "It ended at acc=0.2.", 0.2),
        (r"acc=([0-9.]+)", "acc=tensor(0.2, device='cuda:0')", 0.2),
        (r"acc=(\S+)", "acc=np.float64(0.2)", 0.2),
        (r"acc=([0-9.]+)", "acc=\N{MINUS SIGN}0.2", -0.2),
        (r"acc=([0-9.]+)%", "acc=20.5%", 20.5),
        (r"acc=(\d+)/", "acc=20/100", 20),
        (r"acc-([0-9.]+)", "acc-0.2", 0.2),
        (r"acc\D*([0-9.]+)", "acc is -0.2", -0.2),
        (r".*([0-9.]+) acc", "got 0.25 acc", 0.25),
        (r"acc: .*?(\d+\.\d+)", "acc: 20 of 100, 0.2", 0.2),
        (r"f1=([0-9.]+)|acc=([0-9.]+)", "acc=-0.2", -0.2),
        (r".*\[[0-9]+\].*#011validation-auc:([0-9.]+).*", "[9]\ttrain-auc:0.9\tvalidation-auc:0.2", 0.2),
        (r"\tvalidation-auc:(\S+)", "[9]\tvalidation-auc:0.2\ttrain-auc:0.9", 0.2),
    ],
)
def test_a_number_is_read_whole(expression, line, value):
    assert read(expression, line).values == {"m": value}


@pytest.mark.parametrize(
    ("expression", "line"),
    [
        *(("acc=([0-9.]+)", f"acc={text}") for text in ("", "failed", "[0.1, 0.9]", "--", "tensor(nan)")),
        *(("acc=([0-9.]+)", f"acc={text}") for text in ("0,95", "1/10", "1.2.3", "0x1F", "1.#INF", "1.5k")),
        ("acc=([0-9.]+)", "acc=0.9 acc=nan"),
        (r"acc=(0\.\d+)", "acc=50%"),
        (r"acc.*?([0-9.]+)", "acc: nan in epoch 3"),
        (r"acc\D+([0-9.]+)", "acc: None in epoch 3"),
    ],
)
def test_an_unreadable_last_value_is_quoted(expression, line):
    got = read(expression, f"acc=0.95\n{line}")
    assert not got.values
    assert repr(line) in got.unreadable["m"]


@pytest.mark.parametrize(
    ("expression", "line"),
    [
        ("acc=([0-9.]+)", '  print(f"acc={float(score)}")'),
        ("acc=([0-9.]+)$", "acc=0.99,split=train"),
        ("^acc=([0-9.]+)", "train_acc=nan"),
    ],
)
def test_a_line_that_is_not_the_metric_changes_nothing(expression, line):
    assert read(expression, f"acc=0.5\n{line}").values == {"m": 0.5}


@pytest.mark.parametrize("page_size", [1, 100])
@pytest.mark.parametrize(
    ("expression", "output", "gate", "value"),
    [
        (r"acc=(\S+)", "acc=0.1\ntrain_acc=0.98\ntrain_acc=0.99", {"minimum": 0.9}, 0.1),
        (r"\bacc=(\S+)", "val acc=0.1 train acc=0.99", {"minimum": 0.9}, 0.1),
        (r".*Acc: ([0-9.]+)", "Test Acc: 0.1, Training Acc: 0.99", {"beat_live": "higher"}, 0.1),
        (r"loss'?: ([0-9.]+)", "{'eval/loss': 3.0, 'train/loss': 0.1}", {"maximum": 1}, 3.0),
        (r"Acc=(\S+)", "valAcc=1.5\ntrainAcc=0.95", {"minimum": 0.9, "maximum": 1}, 1.5),
        (r"acc=(\S+)", "baseline acc=0.95\ntrain acc=0.1", {"minimum": 0.9}, 0.1),
        (r"acc=(\S+)", "train_acc=0.1\nacc=0.2\ntrain_acc=0.3\nacc=0.95", {"minimum": 0.9}, 0.95),
        (r"acc=(\S+)", "train_acc=0.1\ntrain_acc=0.99", {"minimum": 0.9}, 0.99),
        (r"acc=(\S+)", "acc=0.1\nconstrained_acc=0.99", {"minimum": 0.9}, 0.99),
        (r"acc=(\S+)", "untrained_acc=0.1\ntrained_acc=0.99", {"minimum": 0.9}, 0.99),
        (r"acc=(\S+)", "acc=0.1\nafter training acc=0.99", {"minimum": 0.9}, 0.99),
        (r"(?:train_)?acc=(\S+)", "acc=0.1\ntrain_acc=0.99", {"minimum": 0.9}, 0.99),
        (r"acc=(\S+)", "acc=0.1\ntrain_acc=0.99", {"metric": "another", "minimum": 0.9}, 0.99),
        (r"acc=(\S+)", "val_acc=nan\ntrain_acc=0.99", {"minimum": 0.9}, None),
    ],
)
def test_a_training_score_does_not_hide_a_worse_one_from_a_gate(expression, output, gate, value, page_size):
    got = read(expression, output, page_size, [{"metric": "m"} | gate])
    assert got.values.get("m") == value
    assert ("m" in got.unreadable) == (value is None)


def test_the_host_that_printed_last_counts():
    last = LastValues(JOB, {"m": r"acc=(\S+)"}, None)
    last.read([{"message": "acc=0.1", "timestamp": 20}])
    last.read([{"message": "acc=0.9", "timestamp": 10}, {"message": "done", "timestamp": 30}])
    assert last.values == {"m": 0.1}


def test_sagemakers_list_serves_only_for_metrics_that_we_do_not_define():
    values = {"ours": 0.95, "theirs": 0.8999999761581421, "broken": math.inf}
    job = JOB | {"FinalMetricDataList": [{"MetricName": k, "Value": v} for k, v in values.items()]}
    last = LastValues(job, {"ours": r"acc=(\S+)"}, None)
    assert last.values == {"theirs": 0.9}
    assert list(last.unreadable) == ["broken"]
    assert [last.may_arrive(name) for name in ("ours", "theirs", "late")] == [False, False, True]


def test_a_slow_expression_is_named(monkeypatch):
    monkeypatch.setattr(slow_expressions, "CPU_SECONDS", 0.2)
    slow = r"((?:\w+\s*)+) accuracy"
    with pytest.raises(slow_expressions.SlowExpression, match=re.escape(f"metric m, {slow}, took")):
        read(slow, "This quite ordinary sentence is printed before the evaluation starts, for accuracy")


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        (r"val_loss=(\S+)", "val_loss="),
        (r"losses?: (\S+)", "losse"),
        (r"(?:validation)? acc (\S+)", "acc"),
        (r"\x41b=(\S+)", "b="),
        (r"loss=(\S+)|cost=(\S+)", ""),
        (r"(?i)loss=(\S+)", ""),
    ],
)
def test_lines_are_ruled_out_only_by_text_that_every_match_has(expression, text):
    assert required_text(re.compile(expression)) == text
