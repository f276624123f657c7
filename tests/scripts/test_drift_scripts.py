"""Captured requests of any usual form are read as rows, and only a large and significant change is a drift."""

import base64
import io
import json

import numpy as np
import pandas as pd
import pytest
from captured_requests import Traffic
from column_values import Values
from drift_script import check_drift
from drift_statistics import compare_columns
from own_job import BadData
from request_bodies import text_columns

START = "2026-01-01T10:30:00Z"
FRAME, ORIENTS = pd.DataFrame({"b": [2, 4], "a": [1, 3]}), ["split", "records", "index", "columns", "table"]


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


def pair(*columns):
    return [Values(*text_columns([[cell] for cell in column])) for column in columns]


def drifted(reference, current):
    (found,) = compare_columns({"c": pair(reference, current)}, 0.1)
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
        line("b,a\n2,1\n4,3"),
        line(json.dumps(FRAME.to_dict("list")), "application/json"),
        line(json.dumps({"dataframe_split": FRAME.to_dict("split")}), "application/json"),
        *(line(FRAME.to_json(orient=orient), "application/json") for orient in ORIENTS),
    ],
    ids=["csv", "header", "json", "instances", "lines", "numpy", "other order", "list", "mlflow", *ORIENTS],
)
def test_each_form_of_request_gives_the_same_rows_and_earlier_ones_are_left_out(tmp_path, request_):
    (tmp_path / "a.jsonl").write_text(line("8,9", time="2026-01-01T10:29:59Z") + request_)
    found = [(list(map(float, row)), float(reply)) for row, reply in Traffic(tmp_path, START, ["a", "b"], 2)]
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
            line('{"c": 1, "d": 2}', "application/json"),
            {},
            "has the columns c, d, and the reference has a, b",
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
    moved, same = pair("aaabbccd" * 25, "a" * 120 + "bbccd" * 16), pair("ab" * 100, "ab" * 100)
    assert compare_columns({"moved": moved}, 0.1)[0]["drifted"]
    assert not compare_columns({"moved": moved} | {str(n): same for n in range(19)}, 0.1)[0]["drifted"]


def sparse(random, rows, share, usual=0):
    return [round(random.lognormal(3), 2) if random.random() < share else usual for _ in range(rows)]


@pytest.mark.parametrize(
    ("draw", "change"),
    [
        (lambda r, n: [f"s{each}" for each in r.integers(500, size=n)], lambda cell: f"t{cell}"),
        (lambda r, n: 10_000_000 + r.integers(300, size=n) * 1000, lambda cell: cell + 7),
        (lambda r, n: 12_345_670 + r.integers(5, size=n), lambda cell: cell + 5),
        (lambda r, n: sparse(r, n, 0.08), lambda cell: cell * 100),
        (lambda r, n: sparse(r, n, 0.08, ""), lambda cell: ""),
        (lambda r, n: r.binomial(1, 0.05, n), lambda cell: 0),
    ],
    ids=["stores", "8 digits", "few of 8 digits", "sparse cents", "goes empty", "rare flag"],
)
def test_a_change_in_rare_values_or_among_many_codes_is_a_drift(draw, change):
    random = np.random.default_rng(0)
    reference, current = draw(random, 2000), draw(random, 500)
    assert (drifted(reference, current), drifted(reference, map(change, current))) == (False, True)


@pytest.mark.parametrize("move", [lambda each: float(np.float32(each)), lambda each: round(each + 0.01, 2)])
@pytest.mark.parametrize(
    "prices", [[9.99], [9.99, 19.99, 49.99], [9.99] * 20 + [n + 0.99 for n in range(12)]]
)
def test_a_rounding_or_a_tiny_move_of_a_price_is_no_drift(prices, move):
    assert not drifted(prices * 500, [move(each) for each in prices] * 500)
    assert drifted(prices * 500, [each * 1.5 for each in prices] * 500)


@pytest.mark.parametrize(
    ("lacking", "column"),
    [(line('{"a": 1}', "application/json"), "b"), (line("1"), "the request is readable")],
)
def test_requests_that_lose_a_value_are_a_drift(tmp_path, lacking, column):
    found = check(tmp_path, [line("1,2"), lacking] * 30)
    assert [each["name"] for each in found["columns"] if each["drifted"]] == [column]
