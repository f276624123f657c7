"""Predictions find their late labels, whatever form either has, and what finds none is counted."""

import base64
import json

import numpy as np
import pandas as pd
import pytest
import quality_script
from own_job import BadData
from quality_script import check_quality
from sklearn.metrics import roc_auc_score

START, NOON, END = "2026-01-01T00:00:00Z", "2026-01-01T12:00:00Z", "2026-01-03T00:00:00Z"


def captured(key, reply, body="1", content_type="text/csv", time=NOON):
    def half(text, kind):
        return {
            "observedContentType": kind,
            "data": base64.b64encode(text.encode()).decode(),
            "encoding": "BASE64",
        }

    metadata = {"eventId": "event", "inferenceTime": time} | ({"inferenceId": key} if key else {})
    halves = {"endpointInput": half(body, content_type), "endpointOutput": half(str(reply), "text/csv")}
    return json.dumps({"captureData": halves, "eventMetadata": metadata}) + "\n"


def ground_truth(key, data, encoding="CSV"):
    line = {"groundTruthData": {"data": data, "encoding": encoding}, "eventMetadata": {"eventId": key}}
    return json.dumps(line | {"eventVersion": "0"}) + "\n"


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        content.to_parquet(path) if isinstance(content, pd.DataFrame) else path.write_text("".join(content))


@pytest.fixture
def check(tmp_path):
    """`predictions` and `labels` are files by their names. The live release's lie in `live/`."""

    def check(predictions, labels, metric="mae", by=None, **changes):
        write(
            tmp_path / "predictions",
            predictions if isinstance(predictions, dict) else {"live/a.jsonl": predictions},
        )
        write(tmp_path / "labels", labels if isinstance(labels, dict) else {"labels": labels})
        wanted = {"metric": metric, "confidence": 0.95, "by": by, "has_bounds": True, "is_alone": True}
        settings = {
            **dict.fromkeys(["columns", "group", "classes", "prediction"]),
            "live": "live",
            "start": START,
            "end": END,
            "period": 86_400,
            "is_batch": False,
            "min_rows": 1,
            "label": "y",
            "on": "inference_id",
            "seed": 0,
            "functions": {},
            "releases": {each.name: {each.name: NOON} for each in (tmp_path / "predictions").iterdir()},
            "metrics": [wanted],
            "gates": [{"name": metric}],
            "points": [],
            "by": [by] * (by is not None),
        }
        found = check_quality(tmp_path / "predictions", tmp_path / "labels", settings | changes)
        json.dumps(found, allow_nan=False)
        return found | found["releases"]["live"]

    return check


def counts(found):
    """With the metric mae, a wrong join shows as an error above 0."""
    return found["rows"], found["unmatched"], found["scores"][0]["candidate"]


def test_the_metric_is_scikit_learns_on_the_joined_rows_and_each_release_has_its_own(check):
    random = np.random.default_rng(0)
    y = random.integers(2, size=400)
    new, old = (1 / (1 + np.exp(-lead * y - random.normal(size=400))) for lead in (2, 0))
    files = {
        "live/a.jsonl": [captured(f"r{n}", new[n]) for n in range(100, 400)],
        "old/a.jsonl": [captured(f"r{n}", old[n]) for n in range(200)],
    }
    found = check(files, ["y,inference_id\n", *(f"{y[n]},r{n}\n" for n in random.permutation(350))], "auc")
    assert counts(found) == (250, 50, pytest.approx(roc_auc_score(y[100:350], new[100:350])))
    assert counts(found["releases"]["old"]) == (200, 0, pytest.approx(roc_auc_score(y[:200], old[:200])))
    low, high = found["scores"][0]["range"]
    assert 0.02 < high - low < 0.12
    assert {each["release"]: each["values"]["auc"] for each in found["points"]} == {
        name: each["scores"][0]["candidate"] for name, each in found["releases"].items()
    }


def test_a_model_that_fails_halfway_through_the_window_is_surely_worse(check):
    random = np.random.default_rng(0)
    y = random.integers(2, size=2000)
    scores = 1 / (1 + np.exp(-1.5 * y * (np.arange(2000) < 1000) - random.normal(size=2000)))
    labels = ["inference_id,y\n", *(f"r{n},{each}\n" for n, each in enumerate(y))]
    found = check([captured(f"r{n}", each) for n, each in enumerate(scores)], labels, "auc")
    assert found["scores"][0]["range"][1] < 0.77 < 0.83 < roc_auc_score(y[:1000], scores[:1000])


def test_only_the_window_counts_and_a_request_that_was_sent_again_counts_once(check):
    lines = [
        captured("early", 9, time="2025-12-31T23:59:59Z"),
        captured("a", 1, time=END),
        captured("a", 9),
        captured("b", 2, time=START),
        captured("late", 9, time="2026-01-03T00:00:01Z"),
        captured(None, 9),
        "cut off {\n",
    ]
    found = check(lines, "InferenceId,y\nearly,0\na,1\nb,2\nlate,0\n")
    assert counts(found) == (2, 1, 0)
    assert [found[key] for key in ("duplicates", "unmatched_labels", "without_id", "skipped_requests")] == [
        1,
        2,
        1,
        1,
    ]


@pytest.mark.parametrize(("uploaded", "error"), [(None, 0), ({"2.csv": 5, "1.csv": 6}, 4)])
def test_the_last_label_counts_and_an_empty_one_is_not_known_yet(check, uploaded, error):
    files = {"1.csv": "inference_id,y\na,9\nb,7\nb,2\nc,\n", "2.csv": "y,inference_id\n1,a\n,b\n"}
    found = check([captured("a", 1), captured("b", 2), captured("c", 3)], files, uploaded=uploaded)
    assert counts(found) == (2, 1, error)


@pytest.mark.parametrize(
    "labels",
    [
        "inference_id,row,y\nmany,2,3\nmany,0,1\nmany,1,2\none,17,4\n",
        [ground_truth("many", "1\n2\n3"), ground_truth("one", "4")],
        [ground_truth("many", "[1, 2, 3]", "JSON"), ground_truth("one", '{"y": 4, "at": 0}', "JSON")],
        [ground_truth("many", "MSwyLDM=", "BASE64"), ground_truth("one", 4)],
    ],
)
def test_a_request_of_several_rows_has_a_label_for_each(check, labels):
    assert counts(check([captured("many", "1\n2\n3", "0\n0\n0"), captured("one", 4)], labels)) == (4, 0, 0)


def test_a_requests_header_is_no_row(check):
    lines = [captured("a", 1, "age,plan\n30,basic"), captured("b", 2, "30,basic")]
    assert counts(check(lines, "inference_id,y\na,1\nb,2\n")) == (2, 0, 0)


def test_the_rows_of_a_request_are_not_guessed(check):
    lines = [captured("many", "1\n2", "0\n0")]
    found = check(lines, "inference_id,y\nmany,2\nmany,1\n")
    assert (found["rows"], found["unmatched"], found["in_batches"]) == (0, 2, 2)
    with pytest.raises(BadData, match="from 0"):
        check(lines, "inference_id,row,y\nmany,1,1\nmany,2,2\n")


@pytest.mark.parametrize(
    ("body", "content_type", "settings"),
    [
        ("x,id\n0,12345678901234\n0,7\n", "text/csv", {}),
        ("0,12345678901234.0\n0,7.0\n", "text/csv", {"columns": ["x", "id"]}),
        ("12345678901234,0\n7,0\n", "text/csv", {"on": 0}),
        (
            '{"instances": [{"id": 12345678901234, "x": [0]}, {"id": "7"}]}',
            "application/json",
            {"columns": ["x"]},
        ),
    ],
)
def test_a_key_column_is_found_in_any_request_and_however_its_number_is_written(
    check, body, content_type, settings
):
    labels = {"a.parquet": pd.DataFrame({"id": [7, None, 12345678901234], "y": [2, 5, 1]})}
    found = check([captured(None, "1\n2", body, content_type)], labels, **{"on": "id"} | settings)
    assert counts(found) == (2, 0, 0)


@pytest.mark.parametrize("labels", ["", "inference_id,y,region\n"])
def test_a_file_with_no_labels_yet_leaves_all_unmatched(check, labels):
    found = check([captured("a", 1)], labels, by="region")
    assert (found["rows"], found["unmatched"], found["scores"]) == (0, 1, [])


def test_leading_zeros_belong_to_a_key(check):
    assert counts(check([captured("007", 1), captured("7", 2)], "inference_id,y\n7,2\n007,1\n")) == (2, 0, 0)


def test_images_and_texts_are_joined_by_their_id(check):
    texts = json.dumps([{"label": "cat", "score": 0.9}, {"label": "dog", "score": 0.8}])
    lines = [
        captured("image", '{"label": "dog", "score": 0.7}', "PNG", "image/png"),
        captured("texts", texts, '{"inputs": ["a", "b"]}', "application/json"),
    ]
    labels = [ground_truth("image", "dog"), ground_truth("texts", "cat\ndog")]
    assert counts(check(lines, labels, "accuracy")) == (3, 0, 1)


@pytest.mark.parametrize(
    "scores",
    [
        "id,prediction_date,prediction\na,x,0.1\nb,x,0.8\n",
        "id,prediction,new_prediction\na,0.9,0.1\nb,0.2,0.8\n",
        "id,prediction_date,prediction_0,prediction_1\na,x,0.9,0.1\nb,x,0.2,0.8\n",
        "id,prediction_label,prediction_scores_0,prediction_scores_1\na,0,0.9,0.1\nb,1,0.2,0.8\n",
        '{"id": "a", "prediction": [0.9, 0.1]}\n{"id": "b", "prediction": [0.2, 0.8]}\n',
        pd.DataFrame({"id": ["a", "b"], "prediction": [0.1, 0.8]}),
    ],
)
def test_scores_are_read_as_a_scoring_writes_them(check, scores):
    found = check({"live/rows": scores}, "id,y\nb,1\na,0\n", "log_loss", on="id", is_batch=True)
    assert counts(found) == (2, 0, pytest.approx(-np.log([0.9, 0.8]).mean()))


@pytest.mark.parametrize("header", ["Inference Id,Y,Region", "inference_id,y,other"])
def test_a_slice_is_a_column_of_the_labels_or_else_of_the_requests(check, header):
    regions = ["north", "south"] * 10
    lines = [captured(f"r{n}", n + n % 2, f"1,{each}") for n, each in enumerate(regions)]
    labels = [f"{header}\n", *(f"r{n},{n},{each}\n" for n, each in enumerate(regions))]
    slices = check(lines, labels, by="region", columns=["x", "region"])["scores"][0]["slices"]
    assert {name: each["range"] for name, each in slices.items()} == {"north": [0, 0], "south": [1, 1]}


def test_a_metric_of_the_users_own_gets_the_labels_columns(check):
    code = {"late_cost": "def cost(rows):\n    return (rows.amount * rows.prediction).sum()"}
    labels = "inference_id,y,amount\nb,0,100\nx,0,5\na,1,10\n"
    found = check(
        [captured("a", 1), captured("b", 2)],
        labels,
        "cost",
        code=code,
        functions={"cost": ["late_cost", "cost"]},
    )
    assert counts(found) == (2, 0, 210)


def test_labels_of_one_class_give_no_score(check):
    """As when only the frauds are reported."""
    found = check([captured("a", 0), captured("b", 0)], "inference_id,y\na,1\nb,1\n", "accuracy")
    assert (found["scores"], "all its labels are '1'" in found["undefined"]) == ([], True)


def test_what_is_wrong_with_an_earlier_release_does_not_stop_the_check(check):
    files = {
        "live/a.jsonl": [captured("a", 1), captured("b", 2)],
        "old/a.jsonl": [captured("a", "nan"), captured("b", 2)],
    }
    found = check(files | {"older/a.jsonl": "{"}, "inference_id,y\na,1\nb,2\n")
    assert (counts(found), found["releases"]["old"]["scores"]) == ((2, 0, 0), [])


def test_replies_that_would_not_fit_into_memory_are_sampled(check, monkeypatch):
    monkeypatch.setattr(quality_script, "_MOST_CHARACTERS", 2000)
    found = check(
        [captured(f"r{n}", n) for n in range(1000)],
        ["inference_id,y\n", *(f"r{n},{-n}\n" for n in range(1000))],
    )
    assert counts(found) == (1000, 0, pytest.approx(999, rel=0.1))
    assert counts(found)[2] != 999


@pytest.mark.parametrize(
    ("labels", "settings", "words"),
    [
        ("id,y\na,1\n", {}, "key column 'inference_id' is missing"),
        ("inference_id,y\na,1\n", {"label": None}, "Give the QualityPipeline label="),
        ("id,y\na,1\n", {"on": "id"}, "lacks the column 'id'.* give an index"),
        (
            '{"groundTruthData": {}, "eventMetadata": {"eventId": "a"}}\n',
            {},
            "Row 1 of labels is no ground-truth",
        ),
        ("inference_id,y\na,stays\nb,goes\n", {"metric": "auc"}, "Give the QualityPipeline classes="),
    ],
)
def test_what_cannot_be_joined_says_why(check, labels, settings, words):
    with pytest.raises(BadData, match=words):
        check([captured("a", 0.2), captured("b", 0.7)], labels, **settings)
