"""Files as people save them give the requests and labels of a clean one, or a message that names the cause."""

import gzip
import io
import json

import pandas as pd
import pyarrow.parquet as pq
import pytest
from evaluation_rows import split_files, split_rows
from own_job import BadData

CLEAN = "left,age,bill\n1,30,2.5\n0,41,3.5\n"
FRAME = pd.read_csv(io.StringIO(CLEAN))


def split(tmp_path, files, label="left", how=split_rows, **settings):
    data, features, stored = (tmp_path / name for name in ("data", "features", "stored"))
    for name, text in files.items():
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    features.mkdir(), stored.mkdir()
    found = how(data, features, stored, {"label": label, "content_type": "text/csv", **settings})
    requests = json.loads((stored / "requests.json").read_text())
    sent = [line for name, rows, _ in requests for line in (features / name).read_text().split("\n")[:rows]]
    return sent, pq.read_table(stored / "labels.parquet").to_pydict(), found.hint


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"a.csv": CLEAN}, {}),
        ({"a.csv": CLEAN}, {"label": 0}),
        ({"a.csv": "30,2.5,1\n41,3.5,0"}, {"label": -1}),
        ({"a.csv": "\ufeff" + CLEAN.replace("\n", "\r\n")}, {}),
        ({"a.csv": CLEAN.replace(",", ", ")}, {}),
        ({"a.csv": "left;age;bill\n1;30;2,5\n0;41;3,5\n"}, {}),
        ({"a.csv": "1;30;2,5\n0;41;3,5\n"}, {"label": 0, "sep": ";"}),
        ({"a.csv": CLEAN.replace(",", "\t").replace(".", ",")}, {"decimal": ","}),
        ({"a.csv": CLEAN.upper().replace("\n", ",\n")}, {}),
        ({"a.tsv": CLEAN.replace(",", "\t")}, {}),
        ({"a.csv": "\n" + CLEAN.replace("5\n", "5\n,,\n \n\n")}, {}),
        (
            {
                "a.csv": "left,age,bill\n1,30,2.5",
                "b.csv": "bill,left,age\n3.5,0,41",
                "_SUCCESS": "ok",
                "c": "",
            },
            {},
        ),
        ({"a.csv": "left,age,bill\n", "b.csv": CLEAN}, {"label": 0}),
        ({"a.csv.gz": gzip.compress(CLEAN.encode(), mtime=0)}, {}),
        ({"a.jsonl": '{"left": 1, "x": [30, 2.5]}\n\n{"x": [41, 3.5], "left": 0}\n'}, {}),
        ({"part-0": FRAME.to_parquet()}, {}),
        ({"a.parquet": FRAME.astype({"left": bool, "bill": "float32", "age": "category"}).to_parquet()}, {}),
        (
            {
                "a.parquet": FRAME[:1].set_axis([7]).to_parquet(index=True),
                "b.parquet": FRAME[1:].to_parquet(),
            },
            {},
        ),
        ({"a.parquet": FRAME.set_axis(pd.Index(["x", "y"], name="id")).to_parquet()}, {}),
        ({"a.csv": FRAME.assign(id=["1,5", "x"]).to_csv(index=False)}, {"exclude": ["id"]}),
    ],
)
def test_each_way_to_save_the_rows_gives_the_same_features_and_labels(tmp_path, files, options):
    assert split(tmp_path, files, **options) == (["30,2.5", "41,3.5"], {"label": ["1", "0"]}, None)


@pytest.mark.parametrize(
    ("text", "marks", "sent"),
    [
        ('left,bill\n1,"1,200.25"', {"thousands": ","}, "1200.25"),
        ('left,bill\n1,"1,200"', {"decimal": ","}, "1.200"),
        ("left;bill\n1;1.200,25", {"thousands": "."}, "1200.25"),
        ("left;bill\n1;1.200", {"decimal": "."}, "1.200"),
        ("left;bill\n1;1\xa0200,25", {"thousands": " "}, "1200.25"),
        ('left,bill\n1,"3,7"', {"thousands": ""}, '"3,7"'),
    ],
)
def test_a_number_with_two_readings_is_refused_until_its_marks_are_given(tmp_path, text, marks, sent):
    with pytest.raises(BadData, match=r"Row 2 of a\.csv, in the column 'bill', has .*decimal=.*thousands="):
        split(tmp_path / "unsaid", {"a.csv": text})
    assert split(tmp_path, {"a.csv": text}, **marks)[0] == [sent]


def test_a_column_of_text_keeps_what_looks_like_a_number(tmp_path):
    text = 'left,note,x\n1,"1,200",1\n0,"a ""b""",2\n0,c,3'
    assert split(tmp_path, {"a.csv": text})[0] == ['"1,200",1', '"a ""b""",2', "c,3"]


def test_requests_are_small_and_have_no_final_newline_and_a_lone_row_is_sent_twice(tmp_path):
    cells = [f"{n}{'x' * 140_000}" for n in range(8)]
    assert split(tmp_path, {"a.csv": "left,text\n" + "".join(f"1,{each}\n" for each in cells)})[0] == cells
    bodies = [each.read_text().split("\n") for each in sorted((tmp_path / "features").iterdir())]
    assert bodies == [cells[:7], cells[7:] * 2]


def test_a_model_is_sent_neither_the_label_nor_the_group_and_a_key_that_is_left_out_is_missing(tmp_path):
    rows = '{"left": "yes", "id": 7, "n": 1}\n{"left": "no", "id": 8, "text": "a\\nb", "n": 2.0}\n'
    sent, known, _ = split(tmp_path, {"a.jsonl": rows}, group="id", content_type="application/jsonlines")
    assert sent == ['{"text": null, "n": 1}', '{"text": "a\\nb", "n": 2.0}']
    assert known == {"label": ["yes", "no"], "group": ["7", "8"]}


def test_text_is_sent_as_hugging_face_takes_it(tmp_path):
    files, options = (
        {"a.csv": 'left,id,text\n1,a,"one,\ntwo"\n0,b,42\n'},
        {"content_type": "application/json"},
    )
    (body,), _, _ = split(tmp_path, files, exclude=["id"], **options)
    assert json.loads(body) == {"inputs": ["one,\ntwo", "42"]}
    with pytest.raises(BadData, match=r"one column of text.*exclude"):
        split(tmp_path / "with id", files, **options)


def test_each_file_of_a_folder_is_a_request_whose_label_is_its_subfolder(tmp_path):
    files = {"cat/1.png": "a", "cat/.DS_Store": "x", "dog/old/1.png": "b"}
    assert split(tmp_path, files, how=split_files) == (["a", "b"], {"label": ["cat", "dog"]}, None)
    with pytest.raises(BadData, match=r"2\.png is empty, or lies in no subfolder"):
        split(tmp_path / "loose", files | {"2.png": "c"}, how=split_files)


def test_the_hint_for_a_failing_model_names_the_first_cell_that_is_no_number(tmp_path):
    hint = split(tmp_path, {"a.csv": CLEAN, "b.csv": CLEAN + "1,,4\n"})[2]
    assert hint.startswith("Row 4 of b.csv, in the column 'age', is empty")
    assert "input_fn" in hint


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("age,bill\n1,2\n", "label column 'left' is missing from a.csv"),
        (CLEAN + ",5,5\n", "Row 4 of a.csv has no label"),
        (
            CLEAN + "1,5,(8.75)\n",
            "Row 4 of a.csv, in the column 'bill', has .8.75.. Write it as a plain number",
        ),
        (CLEAN + "1,\u22125,2\n", "Write it as a plain number"),
        (CLEAN.replace("bill\n", "bill\n-,years,EUR\n"), "Row 2 of a.csv is a second header"),
        (CLEAN + "1,5\n", "Row 4 of a.csv has 2 values"),
        (CLEAN + "1,2,3\n" * 60 + "1,5\n", "Row 64 of a.csv has 2 values"),
        ("left,age\n", "no rows"),
        ("Customers,,\n" + CLEAN, "title or note above the header"),
        ("Customers\n\n" + CLEAN, "title or note above the header"),
        (CLEAN + "Total,71,6\n", "last row of a.csv holds totals"),
        ("left,id,bill\n1,a,2\n1,b,3\n2,,5\n", "last row of a.csv holds totals"),
        ("left\tbill\n1\t1,5\n", "decimal="),
        ("left;age,bill\n1;2,3\n", "sep="),
        ("[1, 30, 2.5]\n", "starts with a JSON array"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
        (CLEAN.encode() + b"1,2,3\n" * 5000 + b"1,2,\xe9\n", "not UTF-8"),
        (b"PAR1 and no more", "a.csv cannot be read"),
        ('left,note\n1,"a\nb"\n', "one line of CSV cannot hold"),
        ('left,note\n1,"a\n0,b\n', "quotation mark that is not closed"),
        (CLEAN + CLEAN, "Row 4 of a.csv repeats the header"),
    ],
    ids=lambda each: str(each)[-30:],
)
def test_rows_that_cannot_be_used_are_refused_with_their_place(tmp_path, text, cause):
    with pytest.raises(BadData, match=cause):
        split(tmp_path, {"a.csv": text})


def test_a_column_with_too_many_values_makes_no_slices(tmp_path):
    with pytest.raises(BadData, match="by id, which has 101 values, and can have 100 slices"):
        split(tmp_path, {"a.csv": "left,id\n" + "".join(f"1,c{n}\n" for n in range(101))}, by=["id"])
