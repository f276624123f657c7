"""Rows go to the model without their header and their other columns, and come back unchanged with their predictions."""

import gzip
import io
import json
import shutil

import csv_files
import pandas as pd
import pytest
from own_job import BadData
from scoring_join_script import join_rows
from scoring_rows_script import cut_rows


def echo(line):
    return f"<{line.replace(',', ' ')}>"


def score(tmp_path, files, reply=echo, keep_input=True, instances=1, **settings):
    """The two jobs share the files among their instances in different ways."""
    features, kept, plans, out = folders = [tmp_path / name for name in ("features", "kept", "plans", "out")]
    hosts = [tmp_path / f"host-{n}" for n in range(2 * instances)]
    for folder in folders + hosts:
        folder.mkdir(parents=True)
    for n, (name, text) in enumerate(files.items()):
        (hosts[n % instances] / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    defaults = {"columns": None, "exclude": [], "content_type": "text/csv", "instances": instances}
    for data in hosts[:instances]:
        cut_rows(data, features, kept, plans, defaults | settings)
    for path in list(features.iterdir()):
        path.with_name(f"{path.name}.out").write_text("\n".join(map(reply, path.read_text().split("\n"))))
    for n, path in enumerate(sorted(kept.iterdir())):
        shutil.copy(path, hosts[-1 - n % instances])
    for rows in hosts[instances:]:
        join_rows(rows, plans, features, out, keep_input=keep_input)
    return {
        path.name: path.read_bytes() if "parquet" in path.name else path.read_text() for path in out.iterdir()
    }


@pytest.mark.parametrize(
    "text", ["a,b\n1,2.5\n", "\ufeffa,b\r\n1,2.5\r\n\r\n", '"a","b"\n"1","2.5"\n', "a\tb\n1\t2.5\n"]
)
def test_a_file_as_people_save_it_gives_the_clean_ones_scores(tmp_path, text):
    assert score(tmp_path, {"r.csv": text, "_SUCCESS": ""}) == {"r.csv": "a,b,prediction\n1,2.5,<1 2.5>\n"}


@pytest.mark.parametrize("marks", [{}, {"sep": ";", "decimal": ",", "thousands": "."}])
def test_cells_that_pass_through_are_never_changed(tmp_path, marks):
    text = "id;ip;codes;zip;x\n12.345;192.168.100.200;3,7; 007;2,5\n"
    assert score(tmp_path, {"r.csv": text}, columns=["x"], **marks) == {
        "r.csv": 'id,ip,codes,zip,x,prediction\n12.345,192.168.100.200,"3,7", 007,"2,5",<2.5>\n'
    }


@pytest.mark.parametrize(
    ("text", "options", "scores"),
    [
        ("1,2\n", {}, "1,2,<1 2>\n"),
        ("7,2\n", {"exclude": [0]}, "7,2,<2>\n"),
        ("c1,,red\nc2,5,blue\n", {"header": False}, "c1,,red,<c1  red>\nc2,5,blue,<c2 5 blue>\n"),
        ("a,b\n1,2\n,\n3,4\n", {}, "a,b,prediction\n1,2,<1 2>\n,,< >\n3,4,<3 4>\n"),
        ("a\n1\n\n2\n\n", {}, 'a,prediction\n1,<1>\n,"<"""">"\n2,<2>\n'),
        ("a,b\n1,2\n", {"keep_input": False}, "prediction\n<1 2>\n"),
        ("a\n1\n", {"reply": lambda _: "0.25,0.75"}, "a,prediction_0,prediction_1\n1,0.25,0.75\n"),
        (
            "a\n1\n",
            {"reply": lambda _: '{"predicted_label": "cat", "probability": 0.9}'},
            "a,prediction_predicted_label,prediction_probability\n1,cat,0.9\n",
        ),
        ("a\n1\n", {"reply": lambda _: '{"score": 0.9}'}, "a,prediction\n1,0.9\n"),
        ("prediction\n1\n", {}, "prediction,new_prediction\n1,<1>\n"),
        ("text\ngood\n", {"header": True}, "text,prediction\ngood,<good>\n"),
        ("id,b,a\nx,y,z\n", {"columns": ["a", "b"]}, "id,b,a,prediction\nx,y,z,<z y>\n"),
    ],
)
def test_each_row_gets_its_whole_prediction(tmp_path, text, options, scores):
    assert score(tmp_path, {"r.csv": text}, **options) == {"r.csv": scores}


def test_parts_with_no_row_one_row_or_a_long_cell_are_scored_in_one_order_of_columns(tmp_path):
    long = "x" * 140_000
    files = {
        "a.csv": "id,age,income\n",
        "b.csv": f"id,age,income\n{long},1,2\n",
        "c.csv": "income,age,id\n2,1,c\n",
    }
    header = "id,age,income,prediction\n"
    assert score(tmp_path, files, exclude=[0]) == {
        "a.csv": header,
        "b.csv": f"{header}{long},1,2,<1 2>\n",
        "c.csv": f"{header}c,1,2,<1 2>\n",
    }


def test_instances_share_the_files_and_must_agree_on_the_order_of_columns(tmp_path):
    files = {f"{n}.csv": f"age,income\n{n},2\n" for n in range(3)}
    assert score(tmp_path / "many", files, instances=4) == score(tmp_path / "one", files)
    with pytest.raises(BadData, match="same order"):
        score(tmp_path / "mixed", files | {"1.csv": "income,age\n2,1\n"}, instances=2)


def test_parquet_stays_parquet_with_its_types_and_its_index(tmp_path):
    frame = pd.DataFrame(
        {"id": [2**62 + 1, 2], "day": pd.to_datetime(["2026-01-01", None]), "x": [2.0, 2.5]}, [7, 3]
    )
    files = {"a.parquet": frame.to_parquet(), "b.parquet": frame[:0].to_parquet()}
    scores = score(tmp_path, files, lambda line: line, exclude=["id", "day"])
    pd.testing.assert_frame_equal(
        pd.read_parquet(io.BytesIO(scores["a.parquet"])), frame.assign(prediction=frame.x)
    )
    assert list(pd.read_parquet(io.BytesIO(scores["b.parquet"]))) == [*frame, "prediction"]


def test_csv_is_sent_as_json_with_its_numbers_and_json_lines_keep_their_text(tmp_path):
    sent, files = (
        set(),
        {"a.csv": "id,x\n007,2.5\n", "part-0.gz": gzip.compress(b'{"id": "7",  "x": 1.10}\n')},
    )
    scores = score(tmp_path, files, lambda line: sent.add(line) or "1", content_type="application/jsonlines")
    assert sorted(map(json.loads, sent), key=str) == [{"id": "007", "x": 2.5}, {"id": "7", "x": 1.1}]
    assert scores["part-0"] == '{"id": "7",  "x": 1.10, "prediction": 1}\n'


def test_a_file_of_many_chunks_keeps_its_order_and_has_one_header(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_files, "_BLOCK", 16)
    scores = score(tmp_path, {"r.csv": "a\n" + "".join(f"{n}\n" for n in range(25))})
    assert scores == {"r.csv": "a,prediction\n" + "".join(f"{n},<{n}>\n" for n in range(25))}


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("a,c\n1,2\n", {"columns": ["a", "b"]}, "lacks columns that the live model takes: b"),
        ("1,2,3\n", {"columns": ["a", "b"]}, "sent 3 columns, and it takes 2"),
        ("a,b\n1,2\n", {"exclude": ["id"]}, "'id' is missing"),
        ("c1,,red\nc2,5,blue\n", {}, "header=True or header=False"),
        ("0,1,2\n5,3,1\n", {}, "header=True or header=False"),
        ("id,2024,2025\nc1,3,1\n", {}, "header=True or header=False"),
        ("text\ngood\n", {}, "header=True or header=False"),
        ("Report,,\na,b,c\n1,2,3\n4,5,6\n", {}, "title or note above the header"),
        ("Report,May,final\na,b,c\n1,2,3\n4,5,6\n", {}, "title or note above the header"),
        ("id,x\na,1\nb,2\nTotal,3\n", {}, "holds totals"),
        ("1\n2\n3\n", {"reply": lambda line: "" if line == "2" else line}, "2 predictions for 3 rows"),
        (
            "a\n1\n2\n",
            {"reply": lambda line: "NaN" if line == "2" else line},
            "Row 3 of r.csv got the prediction NaN",
        ),
        ("", {}, "no rows"),
    ],
)
def test_rows_that_cannot_be_scored_name_the_cause(tmp_path, text, options, words):
    with pytest.raises(BadData, match=words):
        score(tmp_path, {"r.csv": text}, **options)


def test_a_file_with_no_header_is_not_given_anothers(tmp_path):
    with pytest.raises(BadData, match=r"b\.csv has no header"):
        score(tmp_path, {"a.csv": "x,y\n1,2\n", "b.csv": "2,1\n"})


def test_columns_in_another_order_than_the_training_datas_are_refused(tmp_path):
    with pytest.raises(BadData, match="has the columns b, a, and the model's training data had a, b"):
        score(tmp_path, {"rows.csv": "b,a\n1,2\n"}, order=["a", "b"])


@pytest.mark.parametrize("text", ["a,b\n1,2\n", "x,y\n1,2\n", "1,2\n3,4\n", "a,x\n1,2\n"])
def test_columns_that_may_be_in_the_training_datas_order_are_sent(tmp_path, text):
    assert "<1 2>" in score(tmp_path, {"rows.csv": text}, order=["a", "b"])["rows.csv"]
