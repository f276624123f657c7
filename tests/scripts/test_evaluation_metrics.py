"""Replies as models give them lead to scikit-learn's value, or to a refusal that names the argument to give."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from evaluation_metrics_script import evaluate
from evaluation_rows import split_rows
from sklearn import metrics

TRUTH, CHANCE = [1, 0, 1, 0, 1, 0], [0.9, 0.2, 0.4, 0.6, 0.8, 0.1]
BOTH = [[round(1 - each, 1), each] for each in CHANCE]
AUC = pytest.approx(metrics.roc_auc_score(TRUTH, CHANCE))


def report(tmp_path, frame, wanted, replies, **settings):
    """`frame` has the label `y`. `replies` has the candidate's, and may have the live model's."""
    for name in ("data", "features", "candidate", "live-1")[: 2 + len(replies)]:
        (tmp_path / name).mkdir(exist_ok=True)
    frame.assign(x=0).to_csv(tmp_path / "data/a.csv", index=False)
    reading = {"label": "y", "content_type": "text/csv", "keeps_rows": "code" in settings}
    reading["by"] = [each["by"] for each in wanted if "by" in each]
    split_rows(tmp_path / "data", tmp_path / "features", tmp_path, reading)
    for name, reply in zip(("candidate", "live-1"), replies, strict=False):
        (tmp_path / name / "rows.00000.csv.out").write_bytes(
            reply.encode() if isinstance(reply, str) else reply
        )
    return evaluate(
        tmp_path,
        tmp_path,
        {"metrics": [{"confidence": 0.95} | each for each in wanted], "seed": 0, **settings},
    )


def score(tmp_path, metric, reply, labels=TRUTH, **settings):
    found = report(tmp_path, pd.DataFrame({"y": list(labels)}), [{"metric": metric}], [reply], **settings)
    return found.get("problem") or found["scores"][0]["candidate"]


def lines(values, form=str):
    return "".join(f"{form(each)}\n" for each in values)


def npy(rows):
    np.save(file := io.BytesIO(), np.array(rows))
    return file.getvalue()


def best(row):
    return int(np.argmax(row))


FORMS = {
    "csv": lambda rows: lines(rows, lambda row: ",".join(map(str, row))),
    "lists": lines,
    "xgboost": lambda rows: lines(rows, '"{}"'.format),
    "json": lambda rows: json.dumps(rows, indent=1),
    "tensorflow": lambda rows: json.dumps({"predictions": rows}),
    "objects": lambda rows: lines(
        rows, lambda row: json.dumps({"predicted_label": best(row), "probabilities": row})
    ),
    "columns": lambda rows: json.dumps({"probabilities": rows, "label": list(map(best, rows))}),
    "by class": lambda rows: json.dumps([dict(reversed(list(enumerate(row)))) for row in rows]),
    "top_k": lambda rows: json.dumps(
        [[{"label": f"LABEL_{n}", "score": row[n]} for n in np.argsort(row)[::-1]] for row in rows]
    ),
    "numpy": npy,
}
BINARY_FORMS = {
    "one to a line": lambda rows: lines(row[1] for row in rows),
    "one line": lambda rows: ",".join(str(row[1]) for row in rows),
    "flat": lambda rows: json.dumps([row[1] for row in rows]),
    "positive": lambda rows: json.dumps(
        {"predictions": [{"score": row[1], "predicted_label": best(row)} for row in rows]}
    ),
    "hugging face": lambda rows: json.dumps(
        [{"label": f"LABEL_{best(row)}", "score": max(row)} for row in rows]
    ),
    "chosen": lambda rows: lines(
        rows, lambda row: json.dumps({"predicted_label": best(row), "probability": max(row)})
    ),
}


def of_scikit_learn(truth, chances):
    chosen, is_binary = chances.argmax(axis=1), chances.shape[1] == 2
    scored, how = (
        [1] if is_binary else np.unique(truth),
        {"average": "binary" if is_binary else "macro", "zero_division": 0},
    )
    yield "accuracy", {}, metrics.accuracy_score(truth, chosen)
    yield "log_loss", {}, metrics.log_loss(truth, chances, labels=range(chances.shape[1]))
    for name in ("f1", "precision", "recall"):
        yield name, {}, getattr(metrics, f"{name}_score")(truth, chosen, **how)
    for name, function in (("auc", metrics.roc_auc_score), ("pr_auc", metrics.average_precision_score)):
        yield name, {}, np.mean([function(truth == n, chances[:, n]) for n in scored])
    if is_binary:
        precision, recall, _ = metrics.precision_recall_curve(truth, chances[:, 1])
        yield "recall", {"at_precision": 0.5}, recall[precision >= 0.5].max()
        yield "precision", {"at_recall": 0.8}, precision[recall >= 0.8].max()
        yield "f1", {"threshold": 0.25}, metrics.f1_score(truth, chances[:, 1] >= 0.25)


@pytest.mark.parametrize(
    ("classes", "form"), [(n, form) for n in (2, 5) for form in FORMS | (BINARY_FORMS if n == 2 else {})]
)
def test_each_metric_is_scikit_learns_in_each_form_of_reply_with_ties_and_unseen_classes(
    tmp_path, classes, form
):
    for seed in range(3):
        random = np.random.default_rng([seed, classes, len(form)])
        truth = random.choice([0, 1] if classes == 2 else [0, 1, 2, 4], 80)
        # Sixteenths tie often, and are exact.
        chances = (
            1
            + np.array(
                [
                    random.multinomial(16 - classes, random.dirichlet(1 + (np.arange(classes) == n)))
                    for n in truth
                ]
            )
        ) / 16
        expected = list(of_scikit_learn(truth, chances))
        wanted = [{"metric": name, "options": options} for name, options, _ in expected]
        found = report(
            tmp_path, pd.DataFrame({"y": truth}), wanted, [(FORMS | BINARY_FORMS)[form](chances.tolist())]
        )
        assert [each["candidate"] for each in found["scores"]] == pytest.approx(
            [value for *_, value in expected]
        ), found


def test_the_metrics_of_numbers_are_scikit_learns(tmp_path):
    truth, predicted = np.random.default_rng(0).normal(size=(2, 50))
    expected = [metrics.mean_absolute_error, metrics.root_mean_squared_error, metrics.r2_score]
    found = [score(tmp_path, metric, lines(predicted), truth) for metric in ("mae", "rmse", "r2")]
    assert found == pytest.approx([each(truth, predicted) for each in expected])


@pytest.mark.parametrize(
    "names", [["a", "A", "b", "c"], ["250.1", "250.10", "401.9", "V10"], ["1.5", "1.50", "2.5", "3.5"]]
)
def test_classes_that_look_alike_stay_apart_and_one_that_is_only_predicted_counts(tmp_path, names):
    truth, chosen = [names[n] for n in (0, 0, 1, 1, 2, 2)], [names[n] for n in (0, 1, 1, 1, 2, 3)]
    assert score(tmp_path, "accuracy", lines(chosen), truth) == metrics.accuracy_score(truth, chosen)
    assert score(tmp_path, "f1", lines(chosen), truth) == pytest.approx(
        metrics.f1_score(truth, chosen, average="macro")
    )


def test_the_columns_of_classes_that_the_rows_lack_are_never_guessed(tmp_path):
    perfect = {
        truth: FORMS["csv"](np.eye(5)[np.array(truth) - 1].tolist()) for truth in ((1, 2, 3, 4), (1, 2, 3, 5))
    }
    assert "classes=[...]" in score(tmp_path, "accuracy", perfect[1, 2, 3, 4], (1, 2, 3, 4))
    assert score(tmp_path, "accuracy", perfect[1, 2, 3, 4], (1, 2, 3, 4), classes=list("12345")) == 1
    assert score(tmp_path, "accuracy", perfect[1, 2, 3, 5], (1, 2, 3, 5)) == 1


def test_text_labels_are_matched_where_their_order_is_known_and_never_guessed(tmp_path):
    words = [["stayed", "left"][each] for each in TRUTH]
    assert score(tmp_path, "auc", lines(CHANCE), [["No", "Yes"][each] for each in TRUTH]) == AUC
    assert score(tmp_path, "auc", lines(CHANCE), words, classes=["stayed", "left"]) == AUC
    assert score(tmp_path, "accuracy", lines(words).upper(), words) == 1
    assert score(tmp_path, "accuracy", lines(map(float, TRUTH)), map(bool, TRUTH)) == 1
    assert "classes=[...]" in score(tmp_path, "auc", lines(CHANCE), words)
    assert "classes=[...]" in score(tmp_path, "accuracy", lines(TRUTH), words)


def test_logits_rank_rows_by_their_difference(tmp_path):
    logits = [[n + 0.5, n + each] for n, each in enumerate(CHANCE)]
    assert score(tmp_path, "auc", json.dumps(logits)) == AUC


@pytest.mark.parametrize(
    ("reply", "key"),
    [
        (lines(CHANCE, lambda each: f"{round(each)},{each}"), 1),
        (lines(CHANCE, lambda each: json.dumps({"risk": each, "version": 3})), "risk"),
        (
            lines(CHANCE, lambda each: json.dumps({"label": int(each > 0.7), "score": 0.5 + each / 2})),
            "score",
        ),
    ],
)
def test_a_reply_with_two_readings_is_refused_until_its_key_is_given(tmp_path, reply, key):
    assert "prediction=" in score(tmp_path, "auc", reply)
    assert score(tmp_path, "auc", reply, prediction=key) == AUC


@pytest.mark.parametrize(
    ("metric", "reply", "labels", "cause"),
    [
        ("auc", lines(TRUTH), TRUTH, "predict_proba"),
        ("pr_auc", lines(map(float, TRUTH)), TRUTH, "predict_proba"),
        ("log_loss", lines(["yes", "no"] * 3), ["yes", "no"] * 3, "predict_proba"),
        ("auc", lines(CHANCE), [1] * 6, "only one class"),
        ("auc", lines(CHANCE[:5]), TRUTH, "5 predictions for 6 rows"),
        ("auc", lines(BOTH[:3]), TRUTH, "3 predictions for 6 rows"),
        ("accuracy", lines(["nan", *CHANCE[1:]]), TRUTH, "prediction of row 1 is nan"),
        ("log_loss", lines([3.5, *CHANCE[1:]]), TRUTH, "neither labels nor probabilities"),
        ("accuracy", lines(["cat"] * 6), TRUTH, "no class in common"),
        ("f1", lines(["yes", "no", "maybe"] * 2), ["yes", "no"] * 3, "predicts a third"),
        ("mae", lines(CHANCE), "abcdef", "each label to be a number"),
    ],
)
def test_replies_that_give_no_value_give_the_cause(tmp_path, metric, reply, labels, cause):
    assert cause in score(tmp_path, metric, reply, labels)


def test_a_live_model_that_gives_no_value_leaves_the_candidates(tmp_path):
    found = report(tmp_path, pd.DataFrame({"y": TRUTH}), [{"metric": "auc"}], [lines(CHANCE), lines(TRUTH)])
    assert (found["of"], found["scores"][0]["candidate"]) == ("live", AUC)


def test_slices_and_an_own_metric_get_the_values_and_the_interval_of_a_built_in_one(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"y": random.integers(2, size=300), "region": ["007", "eu"] * 149 + ["tiny", None]})
    new, old = (1 / (1 + np.exp(random.normal(size=300) - gap * (frame.y - 0.5))) for gap in (3, 1))
    source = """def hits(rows):
        assert set(rows.region.dropna()) <= {"007", "eu", "tiny"}
        return ((rows.prediction > 0.5) == rows.y).mean()"""
    own = {"functions": {"hits": ["own_hits", "hits"]}, "code": {"own_hits": source}}
    wanted = [{"metric": "accuracy"}, {"metric": "hits"}, {"metric": "pr_auc", "by": "region"}]
    built_in, hits, by_region = report(tmp_path, frame, wanted, [lines(new), lines(old)], **own)["scores"]
    assert (hits["candidate"], hits["live"]) == pytest.approx((built_in["candidate"], built_in["live"]))
    assert hits["difference"] == pytest.approx(built_in["difference"], abs=0.01)

    slices, rows = by_region["slices"], frame.region == "eu"
    assert slices.keys() == {"007", "eu", "tiny", ""}
    assert slices["eu"]["live"] == pytest.approx(metrics.average_precision_score(frame.y[rows], old[rows]))
    assert np.ptp(slices["eu"]["difference"]) > 1.5 * np.ptp(by_region["difference"])
    assert slices["tiny"]["difference"] is None


def test_an_own_metric_that_fails_is_named(tmp_path):
    own = {
        "functions": {"cost": ["own_cost", "cost"]},
        "code": {"own_cost": "def cost(rows): return rows['amount']"},
    }
    assert "The metric cost raised KeyError('amount')" in score(tmp_path, "cost", lines(CHANCE), **own)
