"""Files as people save them, and replies as models give them, lead to scikit-learn's value or to a named cause."""

import gzip
import json

import numpy as np
import pytest
from evaluation_metrics_script import evaluate
from evaluation_rows_script import split_rows
from paired_bootstrap import Bootstrap, from_sums, value
from predictions import Labels, Predictions
from scipy import stats
from sklearn import metrics
from table_files import BadData

CLEAN = "left,age,bill\n1,30,2.5\n0,41,3.5\n"
TRUTH, CHANCE = [1, 0, 1, 0, 1, 0], [0.9, 0.2, 0.4, 0.6, 0.8, 0.1]
BOTH = [[round(1 - each, 1), each] for each in CHANCE]


def split(tmp_path, files, label="left", **settings):
    data, out = tmp_path / "data", tmp_path / "out"
    for folder in (data, out):
        folder.mkdir()
    for name, text in files.items():
        (data / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    split_rows(data, out, out, {"label": label, "content_type": "text/csv", **settings})
    return "".join(f"{each.read_text()}\n" for each in sorted(out.glob("rows.*"))), json.loads(
        (out / "labels.json").read_text()
    )


def score(tmp_path, metric, reply, labels=TRUTH, classes=None):
    (tmp_path / "candidate").mkdir(exist_ok=True)
    (tmp_path / "candidate/rows.csv.out").write_text(reply)
    (tmp_path / "labels.json").write_text(json.dumps({"label": list(map(str, labels))}))
    report = evaluate(tmp_path, tmp_path, {"metrics": [[metric, 0.95]], "seed": 0, "classes": classes})
    return report.get("problem") or report["scores"][0]["candidate"]


def lines(values, form=str):
    return "".join(f"{form(each)}\n" for each in values)


@pytest.mark.parametrize(
    ("files", "label"),
    [
        ({"a.csv": CLEAN}, "left"),
        ({"a.csv": CLEAN}, 0),
        ({"a.csv": "30,2.5,1\n41,3.5,0"}, -1),
        ({"a.csv": "\ufeff" + CLEAN.replace("\n", "\r\n")}, "left"),
        ({"a.csv": "left;age;bill\n1;30;2,5\n0;41;3,5\n"}, "left"),
        ({"a.csv": CLEAN.upper().replace("\n", ",\n")}, "left"),
        ({"a.tsv": CLEAN.replace(",", "\t")}, "left"),
        ({"a.csv": "\n" + CLEAN.replace("5\n", "5\n,,\n\n")}, "left"),
        (
            {
                "a.csv": "left,age,bill\n1,30,2.5",
                "b.csv": "bill,left,age\n3.5,0,41",
                "_SUCCESS": "ok",
                "c": "",
            },
            "left",
        ),
        ({"a.csv.gz": gzip.compress(CLEAN.encode(), mtime=0)}, "left"),
        ({"a.jsonl": '{"left": 1, "x": [30, 2.5]}\n\n{"x": [41, 3.5], "left": 0}\n'}, "left"),
    ],
)
def test_each_way_to_save_the_rows_gives_the_same_features_and_labels(tmp_path, files, label):
    assert split(tmp_path, files, label) == ("30,2.5\n41,3.5\n", {"label": ["1", "0"]})


@pytest.mark.parametrize(
    "text", ['left,bill\n1,"1,200.25"', "left;bill\n1;1.200,25", "left;bill\n1;1\xa0200,25"]
)
def test_a_number_is_sent_without_its_thousands_mark(tmp_path, text):
    assert split(tmp_path, {"a.csv": text})[0] == "1200.25\n"


def test_each_file_fits_into_one_request_and_has_no_final_newline(tmp_path):
    cells = [f"{n}{'x' * 100_000}" for n in range(110)]
    assert split(tmp_path, {"a.csv": "left,text\n" + lines(cells, "1,{}".format)})[0] == lines(cells)
    assert [each.stat().st_size < 6e6 for each in (tmp_path / "out").glob("rows.*")] == [True] * 3


def test_a_model_is_sent_neither_the_label_nor_the_group(tmp_path):
    files = {"a.jsonl": '{"left": "yes", "id": 7, "text": "a\\nb"}\n'}
    sent = split(tmp_path, files, group="id", content_type="application/jsonlines")
    assert sent == ('{"text": "a\\nb"}\n', {"label": ["yes"], "group": ["7"]})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("age,bill\n1,2\n", "label column 'left' is missing from a.csv"),
        (CLEAN + ",5,5\n", "Line 4 of a.csv has no label"),
        (CLEAN + "1,5\n", "Line 4 of a.csv has 2 values"),
        ("left,age\n", "no rows"),
        ("Customers,,\n" + CLEAN, "title or note above the header"),
        ("[1, 30, 2.5]\n", "starts with a JSON array"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ('left,note\n1,"a\nb"\n', "one line of CSV cannot hold"),
        (CLEAN + CLEAN, "Line 4 of a.csv repeats the header"),
    ],
)
def test_rows_that_cannot_be_used_are_refused_with_their_place(tmp_path, text, cause):
    with pytest.raises(BadData, match=cause):
        split(tmp_path, {"a.csv": text})


@pytest.mark.parametrize(
    "reply",
    [
        lines(CHANCE),
        ",".join(map(str, CHANCE)),
        json.dumps(CHANCE),
        json.dumps(CHANCE[:4]) + "\n" + json.dumps(CHANCE[4:]),
        lines(BOTH, lambda row: f"{row[0]},{row[1]}"),
        lines(BOTH),
        lines(BOTH, '"{}"'.format),
        json.dumps(BOTH[:2], indent=1) + json.dumps(BOTH[2:]),
        json.dumps({"predictions": [{"score": each, "predicted_label": round(each)} for each in CHANCE]}),
        lines(BOTH, lambda row: json.dumps({"probabilities": row})),
    ],
)
def test_each_usual_reply_gives_scikit_learns_value(tmp_path, reply):
    chosen = np.round(CHANCE)
    expected = [
        metrics.roc_auc_score(TRUTH, CHANCE),
        metrics.log_loss(TRUTH, CHANCE),
        metrics.f1_score(TRUTH, chosen),
    ]
    assert [score(tmp_path, metric, reply) for metric in ("auc", "log_loss", "f1")] == pytest.approx(expected)


def test_text_labels_are_matched_where_their_order_is_known_and_never_guessed(tmp_path):
    auc, words = metrics.roc_auc_score(TRUTH, CHANCE), [["stayed", "left"][each] for each in TRUTH]
    assert score(tmp_path, "auc", lines(CHANCE), [["No", "Yes"][each] for each in TRUTH]) == auc
    assert score(tmp_path, "auc", lines(CHANCE), words, ["stayed", "left"]) == auc
    assert score(tmp_path, "accuracy", lines(words), words) == 1
    assert "classes=[...]" in score(tmp_path, "auc", lines(CHANCE), words)
    assert "classes=[...]" in score(tmp_path, "accuracy", lines(TRUTH), words)


@pytest.mark.parametrize(
    ("metric", "reply", "labels", "cause"),
    [
        ("auc", lines(CHANCE), [1] * 6, "only one class"),
        ("auc", lines(CHANCE[:5]), TRUTH, "5 predictions for 6 rows"),
        ("auc", lines(BOTH[:3]), TRUTH, "3 predictions for 6 rows"),
        ("accuracy", lines(["nan", *CHANCE[1:]]), TRUTH, "prediction of row 1 is nan"),
        ("log_loss", lines([3.5, *CHANCE[1:]]), TRUTH, "neither labels nor probabilities"),
        ("accuracy", lines(["cat"] * 6), TRUTH, "no class in common"),
        ("auc", lines(["yes", "no", "maybe"] * 2), ["yes", "no"] * 3, "'maybe', which is not a label"),
        ("mae", lines(CHANCE), "abcdef", "each label to be a number"),
    ],
)
def test_replies_that_give_no_value_give_the_cause(tmp_path, metric, reply, labels, cause):
    assert cause in score(tmp_path, metric, reply, labels)


def model(replies, labels):
    return Predictions(np.asarray(replies).reshape(len(labels), -1), Labels(list(labels)))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("metric", ["accuracy", "f1", "auc", "log_loss", "mae", "rmse", "r2"])
def test_the_sums_that_are_resampled_give_scikit_learns_value(metric, classes):
    random = np.random.default_rng(0)
    replies = random.dirichlet(np.ones(classes), 300).round(3)
    scored = model(
        replies[:, 0] if metric in ("mae", "rmse", "r2") else replies, random.integers(classes, size=300)
    )
    assert from_sums(metric, scored, np.sum) == pytest.approx(value(metric, scored))


def test_the_interval_is_that_of_scipys_paired_bootstrap_and_widens_for_groups():
    random = np.random.default_rng(0)
    truth = random.integers(2, size=200)
    new, old = (truth * gap + random.normal(size=200) for gap in (1.5, 1))

    def gain(truth, new, old):
        return metrics.roc_auc_score(truth, new) - metrics.roc_auc_score(truth, old)

    options = {"paired": True, "n_resamples": 500, "method": "percentile", "random_state": 0}
    expected = stats.bootstrap((truth, new, old), gain, **options).confidence_interval
    low, high = Bootstrap(200).interval("auc", model(new, truth), model(old, truth), 0.95)
    assert (low, high) == pytest.approx(expected, abs=0.015)

    # Twenty copies of each row are no more evidence, once they are known to belong together.
    copies = [model(np.tile(each, 20), np.tile(truth, 20)) for each in (new, old)]
    assert Bootstrap(4000, np.tile(np.arange(200), 20)).interval("auc", *copies, 0.95) == pytest.approx(
        [low, high]
    )
    assert np.ptp(Bootstrap(4000).interval("auc", *copies, 0.95)) == pytest.approx(
        (high - low) / 20**0.5, rel=0.15
    )
