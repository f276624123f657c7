"""Rows go to the model without their header and their other columns, and come back with their predictions."""

import gzip

import pytest
import scoring_rows_script
from scoring_join_script import join_rows
from table_files import BadData


def score(tmp_path, files, reply=lambda line: f"<{line.replace(',', ' ')}>", keep_input=True, **settings):
    data, features, kept, out = folders = [tmp_path / name for name in ("data", "features", "kept", "out")]
    for folder in folders:
        folder.mkdir()
    for name, text in files.items():
        (data / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    defaults = {"columns": None, "exclude": [], "header": None, "content_type": "text/csv"}
    scoring_rows_script.cut_rows(data, features, kept, defaults | settings)
    for path in features.iterdir():
        path.write_text("".join(f"{reply(line)}\n" for line in path.read_text().splitlines()))
    join_rows(kept, features, out, keep_input=keep_input)
    return {path.name: path.read_text() for path in out.iterdir()}


@pytest.mark.parametrize(
    "text",
    ["a,b\n1,2.5\n", "\ufeffa,b\r\n1,2.5\r\n\r\n", "a;b\n1;2,5", '"a","b"\n"1","2.5"\n', "a\tb\n1\t2.5\n"],
)
def test_a_file_as_people_save_it_gives_the_clean_ones_scores(tmp_path, text):
    assert score(tmp_path, {"r.csv": text, "_SUCCESS": ""}) == {"r.csv": "a,b,prediction\n1,2.5,<1 2.5>\n"}


@pytest.mark.parametrize(
    ("text", "options", "scores"),
    [
        ("1,2\n", {}, "1,2,<1 2>\n"),
        ("50.015;0,497;1.200.300\n", {}, "50015,0.497,1200300,<50015 0.497 1200300>\n"),
        ("50,015;0.497\n", {}, "50015,0.497,<50015 0.497>\n"),
        ("50,015;7\n", {}, "50.015,7,<50.015 7>\n"),
        ("50.015;0.5\n", {}, "50.015,0.5,<50.015 0.5>\n"),
        ("7,2\n", {"exclude": [0]}, "7,2,<2>\n"),
        ("a,b\n1,2\n", {"keep_input": False}, "prediction\n<1 2>\n"),
        ("a\n1\n", {"reply": lambda _: "0.25,0.75"}, "a,prediction_0,prediction_1\n1,0.25,0.75\n"),
        ("prediction\n1\n", {}, "prediction,new_prediction\n1,<1>\n"),
        ("text\ngood\n", {"header": True}, "text,prediction\ngood,<good>\n"),
        ("id,b,a\nx,y,z\n", {"columns": ["a", "b"]}, "id,b,a,prediction\nx,y,z,<z y>\n"),
    ],
)
def test_columns_and_headers(tmp_path, text, options, scores):
    assert score(tmp_path, {"r.csv": text}, **options) == {"r.csv": scores}


def test_csv_is_sent_as_json_with_its_numbers_and_json_stays_json_under_any_name(tmp_path):
    sent, files = [], {"a.csv": "id,x\n007,2.5\n", "part-0": '{"id": "7", "x": 1}\n'}
    scores = score(
        tmp_path, files, lambda line: sent.append(line) or "1", content_type="application/jsonlines"
    )
    assert sorted(sent) == ['{"id": "007", "x": 2.5}', '{"id": "7", "x": 1}']
    assert scores["part-0"] == '{"id": "7", "x": 1, "prediction": 1}\n'


def test_a_file_with_no_header_is_not_given_anothers(tmp_path):
    with pytest.raises(BadData, match=r"b\.csv has no header"):
        score(tmp_path, {"a.csv": "x,y\n1,2\n", "b.csv": "2,1\n"})


def test_json_lines_and_compressed_files_keep_their_kind(tmp_path):
    files = {"r.jsonl.gz": gzip.compress(b'{"id": "x", "a": 1}\n')}
    assert score(tmp_path, files, lambda line: "0.5", exclude=["id"]) == {
        "r.jsonl": '{"id": "x", "a": 1, "prediction": 0.5}\n'
    }


def test_a_file_of_many_parts_keeps_its_order_and_has_one_header(tmp_path, monkeypatch):
    monkeypatch.setattr(scoring_rows_script, "_CELLS_IN_A_PART", 1)
    scores = score(tmp_path, {"r.csv": "a\n" + "".join(f"{n}\n" for n in range(25))})
    assert scores == {"r.csv": "a,prediction\n" + "".join(f"{n},<{n}>\n" for n in range(25))}


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("a,c\n1,2\n", {"columns": ["a", "b"]}, "lacks columns that the live model takes: b"),
        ("1,2,3\n", {"columns": ["a", "b"]}, "sent 3 columns, and it takes 2"),
        ("a,b\n1,2\n", {"exclude": ["id"]}, "'id' is missing"),
        ("1\n2\n3\n", {"reply": lambda line: "" if line == "2" else line}, "2 predictions for 3 rows"),
        ("a\n1\n\n2\n", {"reply": lambda line: "NaN" if line == "2" else line}, "line 4 of r.csv is NaN"),
        ("a;b\n50.015;50,015\n", {}, "Line 2 of r.csv has 50.015, in a file that has both"),
        ("", {}, "no rows"),
    ],
)
def test_rows_that_cannot_be_scored_name_the_cause(tmp_path, text, options, words):
    with pytest.raises(BadData, match=words):
        score(tmp_path, {"r.csv": text}, **options)
