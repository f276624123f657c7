"""Captured requests of any usual form are read as rows, and only a large and significant change is a drift."""

import base64
import io
import json

import numpy as np
import pytest
from captured_requests import Traffic
from drift_script import check_drift
from drift_statistics import compare_columns
from table_files import BadData

START = "2026-01-01T10:30:00Z"


def line(body, content_type="text/csv", reply="0.5\n0.7", time=START, encoding="BASE64"):
    raw = body if isinstance(body, bytes) else body.encode()
    data = base64.b64encode(raw).decode() if encoding == "BASE64" else body
    halves = {
        "endpointInput": {"observedContentType": content_type, "data": data, "encoding": encoding},
        "endpointOutput": {"observedContentType": "text/csv", "data": reply, "encoding": "CSV"},
    }
    return json.dumps({"captureData": halves, "eventMetadata": {"inferenceTime": time}}) + "\n"


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def drifted(reference, current):
    (found,) = compare_columns({"c": (list(reference), list(current))}, 0.1)
    return found["drifted"]


@pytest.mark.parametrize(
    "request_",
    [
        line("1,2\n3,4"),
        line("a,b\r\n1,2\r\n3,4\r\n", "text/csv; charset=utf-8", encoding="CSV"),
        line("[[1, 2], [3, 4]]", "application/json", reply="[0.5, 0.7]", encoding="JSON"),
        line('{"instances": [{"features": [1, 2]}, {"features": [3, 4]}]}', "application/json"),
        line('{"b": 2, "a": 1}\n{"a": 3, "b": 4, "id": 9}', "application/jsonlines"),
        line(npy([[1, 2], [3, 4]]), "application/x-npy"),
    ],
    ids=["csv", "header", "json", "instances", "lines", "numpy"],
)
def test_each_form_of_request_gives_the_same_rows_and_earlier_ones_are_left_out(tmp_path, request_):
    (tmp_path / "a.jsonl").write_text(line("8,9", time="2026-01-01T10:29:59Z") + request_)
    found = [(list(map(float, row)), float(*reply)) for row, reply in Traffic(tmp_path, START, ["a", "b"], 2)]
    assert found == [([1, 2], 0.5), ([3, 4], 0.7)]


def check(tmp_path, lines, reference="a,b\n" + "1,2\n" * 30, **settings):
    for name, text in (("captured/a.jsonl", "".join(lines)), ("reference/rows.csv", reference)):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    defaults = {
        "start": START,
        "columns": None,
        "is_evaluation": False,
        "has_predictions": False,
        "min_rows": 20,
        "min_reference_rows": 20,
        "min_distance": 0.1,
    }
    return check_drift(tmp_path / "captured", tmp_path / "reference", tmp_path, defaults | settings)


@pytest.mark.parametrize(
    ("request_", "settings", "words"),
    [
        (line(b"\xff\xd8", "image/jpeg"), {}, "is image/jpeg, and not a table"),
        (line('"a sentence"', "application/json"), {}, "single value"),
        (line("[[[1], [2]]]", "application/json"), {}, "nested"),
        (
            line('{"a": 1, "c": 2}', "application/json"),
            {},
            "has the columns a, c, and the reference has a, b",
        ),
        (line("1,2"), {"columns": ["a", "c"]}, "reference lacks columns that the live model takes: c"),
    ],
    ids=["image", "text", "nested", "other names", "other reference"],
)
def test_what_is_no_table_like_the_reference_names_the_cause(tmp_path, request_, settings, words):
    with pytest.raises(BadData, match=words):
        check(tmp_path, [request_] * 30, **settings)


def test_a_few_bad_requests_are_counted_and_a_references_label_is_ignored(tmp_path):
    lines = [line("1,2")] * 30 + [line("1"), "{cut short\n"]
    found = check(tmp_path, lines, "y,b,a\n" + "0,2,1\n" * 30, columns=["a", "b"])
    assert (found["rows"], found["skipped_requests"]) == (30, 2)
    assert [(each["name"], each["drifted"]) for each in found["columns"]] == [("a", False), ("b", False)]


def test_a_tiny_reference_gives_no_verdict(tmp_path):
    assert check(tmp_path, [line("65000,2")] * 700, "a,b\n1,2\n2,2\n3,2\n")["columns"] == []


def test_a_drift_needs_both_size_and_significance():
    normal = np.random.default_rng(0).normal
    assert drifted(normal(size=2000), normal(0.5, size=500))
    assert not drifted(normal(size=50_000), normal(0.1, size=50_000))
    assert not drifted(normal(size=20), normal(0.5, size=20))


def test_gaps_and_new_categories_are_drifts_and_spellings_and_ids_are_not():
    numbers = np.random.default_rng(0).normal(size=1000).tolist()
    assert drifted(numbers, numbers[:800] + [""] * 200)
    assert drifted(["a", "b"] * 500, ["a", "b", "new"] * 300)
    assert drifted(["0"] * 1000, ["0"] * 800 + ["1"] * 200)
    assert not drifted(["1", "0"] * 500, [1.0, False, "0.0", "True"] * 250)
    assert not drifted((f"id-{n}" for n in range(1000)), (f"id-{n}" for n in range(1000, 2000)))


def test_more_columns_need_more_evidence():
    moved, same = (["a"] * 100 + ["b"] * 100, ["a"] * 132 + ["b"] * 68), (["a", "b"] * 100,) * 2
    assert compare_columns({"moved": moved}, 0.1)[0]["drifted"]
    assert not compare_columns({"moved": moved} | {str(n): same for n in range(19)}, 0.1)[0]["drifted"]
