import pytest

from pipelines.functions.lib.verdict import Case, judge


def model(name, data="a", **more):
    return {"run": name, "job": name, "started": 2, "training_data": data, "code": name, "metrics": {}} | more


def decide(live, new, data="a", **case):
    verdict = judge(Case(model("new", data, metrics=new), model("live", metrics=live), **case))
    return verdict.release, verdict.reason


def gated(value, live=None, difference=None, **gate):
    gate = {"metric": "m", "minimum": None, "maximum": None, "beat_live": None} | gate
    floor = {"metric": "m", "value": value, "passed": True, "detail": ""}
    floor |= {} if live is None else {"evaluation": "test"}
    return [{"gate": gate, "verdict": floor, "live": live, "difference": difference}]


@pytest.mark.parametrize(
    ("live", "new", "expected"),
    [
        ({"validation_f1": 0.7}, {"validation_f1": 0.17}, (False, "validation_score")),
        ({"validation_f1": 0.7}, {"validation_f1": 0.68}, (True, "validation_score")),
        ({"validation_f1": 0.7}, {"validation_f1": None}, (False, "validation_score")),
        ({"validation:auc": 0.62}, {"validation:auc": 0.56}, (False, "validation_score")),
        ({"val_acc": 91}, {"val_acc": 89}, (True, "validation_score")),
        (
            {"validation_accuracy": 0.9, "validation_loss": 0.2},
            {"validation_accuracy": 0.9, "validation_loss": 0.9},
            (True, "validation_score"),
        ),
        (
            {"validation_accuracy": 0.98, "validation_f1": 0.6},
            {"validation_accuracy": 0.98, "validation_f1": 0},
            (False, "validation_score"),
        ),
        (
            {"validation_f1": 0.7, "validation_loss": 0.82},
            {"validation_loss": 1.19},
            (False, "validation_loss"),
        ),
        ({"test_rmse": 3}, {"test_rmse": 9}, (False, "validation_loss")),
        ({"accuracy": 0.9}, {"accuracy": 0.4}, (False, "validation_score")),
        ({"training_loss": 1.034}, {"training_loss": 79.26}, (False, "training_loss")),
        ({"training_loss": 1e-3, "initial_loss": 2.3}, {"training_loss": 4e-3}, (True, "training_loss")),
        ({"training_loss": -5}, {"training_loss": -1}, (False, "training_loss")),
        ({"training_loss": 0.3}, {}, (False, "evidence_vanished")),
        ({"validation_f1": 0.7}, {"validation_accuracy": 0.9}, (False, "evidence_vanished")),
        ({}, {"training_loss": 9}, (True, "no_evidence")),
        ({"seconds": 3, "best_accuracy": 0.9}, {"seconds": 90}, (True, "no_evidence")),
    ],
)
def test_the_best_evidence_in_both_logs_decides(live, new, expected):
    assert decide(live, new) == expected


def test_changed_data_takes_a_larger_gap():
    live, somewhat, far = ({"validation_accuracy": value} for value in (0.9, 0.79, 0.6))
    assert [decide(live, somewhat)[0], decide(live, somewhat, "b")[0], decide(live, far, "b")[0]] == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("side", "live", "released"), [("higher", 0.4, True), ("higher", 0.5, False), ("lower", 0.6, True)]
)
def test_a_gate_that_must_beat_the_live_model_overrules_the_logs(side, live, released):
    logs = {"m": live, "training_loss": 0.1}, {"m": 0.5, "training_loss": 9}
    assert decide(*logs, gated=gated(0.5, beat_live=side)) == (released, "beat_live")


def test_a_gate_that_the_live_model_has_no_value_for_leaves_it_to_the_logs():
    logs = {"training_loss": 0.1}, {"m": 0.5, "training_loss": 9}
    assert decide(*logs, gated=gated(0.5, beat_live="higher")) == (False, "training_loss")


def test_a_floor_tells_which_way_an_unknown_metric_is_better():
    assert decide({"m": 0.9}, {"m": 0.3}, gated=gated(0.3, minimum=0.1))[0] is False
    assert decide({"m": 0.9}, {"m": 0.3}, gated=gated(0.3, maximum=1))[0] is True


@pytest.mark.parametrize(
    ("value", "difference", "released"),
    [(0.6, [-0.4, -0.2], False), (0.6, [-0.7, 0.1], True), (0.89, [-0.02, -0.001], True)],
)
def test_on_an_evaluation_with_only_a_floor_a_model_must_be_surely_and_clearly_worse(
    value, difference, released
):
    assert decide({}, {}, gated=gated(value, 0.9, difference, minimum=0.5)) == (released, "evaluation")


@pytest.mark.parametrize(
    ("value", "margin", "released"), [(0.4344, 0, False), (0.44, 0, True), (0.4344, 1e-4, True)]
)
def test_a_scripts_totals_must_lead_by_one_percent_or_by_the_margin(value, margin, released):
    assert decide({}, {}, gated=gated(value, 0.4337, beat_live="higher", margin=margin))[0] is released


def test_only_a_person_brings_back_what_was_rolled_back():
    withdrawn, twin, live = model("old", "b"), model("new", "b", code="old"), model("live")
    assert judge(Case(twin, live, rolled_back=[withdrawn], compare=False)).reason == "rolled_back"
    assert judge(Case(twin, live, rolled_back=[withdrawn], is_named=True)).release
    assert judge(Case(twin | {"training_data": "c"}, live, rolled_back=[withdrawn])).release
    assert judge(Case(twin | {"settings": {"depth": "3"}}, live, rolled_back=[withdrawn])).release


def test_a_run_never_replaces_the_model_of_a_newer_run():
    assert judge(Case(model("new"), model("live", since=3), compare=False)).reason == "newer_run"


@pytest.mark.parametrize(
    ("answers", "metrics", "released"),
    [
        ({"fit": 0.6}, {}, True),
        ({"fit": 0.44}, {}, False),
        ({"fit": 0.44}, {"validation_auc": 0.8}, True),
        ({"fit": 0}, {"validation_auc": 0.8}, False),
        ({"fit": 0.97, "r2": -1}, {"validation_auc": 0.8}, False),
        ({"distinct": 1}, {"validation_auc": 0.8}, False),
    ],
)
def test_answers_decide_alone_and_beside_a_log_only_if_they_have_collapsed(answers, metrics, released):
    live = model("live", metrics=metrics, answers={"fit": 0.97, "r2": 0.9, "distinct": 48})
    assert judge(Case(model("new", metrics=metrics, answers=answers), live)).release is released


def test_a_comment_in_the_code_does_not_bring_back_what_was_rolled_back():
    losses = {"training_loss": 0.31, "validation_loss": 0.42}
    case = Case(
        model("new", "b", metrics=losses), model("live"), rolled_back=[model("old", "b", metrics=losses)]
    )
    assert judge(case).reason == "rolled_back"


@pytest.mark.parametrize(
    ("loss", "data", "answers", "fails"),
    [
        (4, "a", {"r2": 0.64, "fit": 0.9}, ["served_r2"]),
        (4, "a", {"fit": 0.6}, ["served_fit"]),
        (4.1, "a", {"r2": 0.64, "fit": 0.6}, ["served_r2"]),
        (4, "a", {"r2": 0.9, "fit": 0.9}, []),
        (4, "b", {"r2": 0.64, "fit": 0.6}, []),
        (3, "a", {"r2": 0.64, "fit": 0.6}, []),
    ],
)
def test_models_that_trained_alike_must_predict_alike(loss, data, answers, fails):
    live = model("live", metrics={"training_loss": 4}, answers={"r2": 0.97, "fit": 0.98})
    verdict = judge(Case(model("new", data, metrics={"training_loss": loss}, answers=answers), live))
    assert [each.metric for each in verdict.evidence if not each.passed] == fails
    assert verdict.release == (not fails)
