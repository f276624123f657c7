"""Broken exports are found, with the column and both figures. benchmarks/data_checks has the rates."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from evaluation_rows import split_files, split_rows
from evaluation_rows_script import check_data


def payments(seed, rows=1200):
    random = np.random.default_rng(seed)
    amount, hour = random.lognormal(3.5, 1, rows).round(2), random.integers(24, size=rows)
    risk = 1 / (1 + np.exp(4.9 - 1.2 * (np.log(amount) - 3.5)))
    columns = {"amount": amount, "hour": hour, "fee": (amount * random.uniform(0.01, 0.03, rows)).round(2)}
    columns |= {"channel": random.choice(["web", "app"], rows), "age": random.normal(40, 10, rows).round()}
    return pd.DataFrame(columns | {"fraud": (random.random(rows) < risk).astype(int)})


BEFORE, NOW = payments(0), payments(1)


def findings(tmp_path, now, before=BEFORE, training=None, traffic=None, label="fraud", **more):
    def folder(name):
        (tmp_path / name).mkdir()
        return tmp_path / name

    def split(name, rows):
        rows.to_csv(folder(name) / "rows.csv", index=False, header=label == "fraud")
        return split_rows(tmp_path / name, out := folder(f"{name} out"), out, settings)

    settings = {"label": label, "content_type": "text/csv", "is_folder": False, **more}
    live, found = split("before", before), {"profile": folder("profile")}
    pq.write_table(live.profile, found["profile"] / "profile.parquet")
    if training is not None:
        found["training"] = folder("training")
        (found["training"] / "part").write_bytes(training.encode() if isinstance(training, str) else training)
    if traffic is not None:
        body = traffic.drop(columns="fraud").to_csv(index=False, header=False)
        request = {"endpointInput": {"observedContentType": "text/csv", "encoding": "CSV", "data": body}}
        found["captured"] = folder("captured")
        (found["captured"] / "a.jsonl").write_text(
            json.dumps({"captureData": request, "eventMetadata": {"inferenceTime": "1"}})
        )
    return list(check_data(split("now", now), settings | {"live_columns": live.names}, found))


@pytest.mark.parametrize(
    ("broken", "column", "check", "before", "now"),
    [
        (NOW.assign(amount=NOW.amount * 100), "amount", "scale", "median 31.79", "median 3212"),
        (NOW.assign(amount=-NOW.amount), "amount", "scale", "median 31.79", "median -32.08"),
        (NOW.assign(age=NOW.age.mask(NOW.hour == 0, -999)), "age", "scale", "median 40", "such as -999"),
        (NOW.assign(age=NOW.age * 2.2), "age", "scale", "median 40", "median 85.8"),
        (NOW.assign(amount=np.nan), "amount", "empty cells", "0% empty", "100% empty"),
        (NOW.assign(hour=0), "hour", "constant", "0 in", "0 in 100% of rows"),
        (NOW.assign(hour=NOW.hour.astype(str) + "h"), "hour", "type", "0% text", "100% text"),
        (NOW.assign(channel=NOW.channel.replace("app", "APP")), "channel", "codes", "app", "APP"),
        (NOW.assign(fee=NOW.fee[::-1].to_numpy()), "amount", "relation", "0.9", "0.0"),
        (NOW.assign(hour=NOW.fraud), "hour", "label leak", "0.5", "1.000"),
        (NOW.assign(age=NOW.age + 40 * NOW.fraud), "age", "label leak", "AUC of 0.", "AUC of 0.99"),
        (
            NOW.assign(channel=NOW.channel.mask(NOW.fraud == 1, "blocked")),
            "channel",
            "label leak",
            "%",
            "100%",
        ),
        (NOW.assign(fraud=1 - NOW.fraud), "fraud", "codes", "0 (9", "1 (9"),
        (NOW.assign(chargeback=NOW.fraud), "chargeback", "names", "absent", "present"),
        (NOW[["hour", *NOW.columns.drop("hour")]], "amount", "order", "amount, hour", "hour, amount"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_broken_export_is_found_with_its_column_and_both_figures(
    tmp_path, broken, column, check, before, now
):
    (found,) = findings(tmp_path, broken)
    assert (found["column"], found["check"], before in found["before"], now in found["now"]) == (
        column,
        check,
        True,
        True,
    ), found


def test_columns_with_no_names_that_change_places_are_found(tmp_path):
    found = findings(tmp_path, NOW.assign(age=NOW.hour, hour=NOW.age), label=-1)
    assert [(each["column"], each["check"]) for each in found] == [
        ("column 1", "order"),
        ("column 4", "order"),
    ]


@pytest.mark.parametrize(
    "changed",
    [
        NOW[:300],
        NOW.assign(amount=NOW.amount + 1.5 * NOW.amount.std(), age=NOW.age - 15),
        NOW.assign(fraud=(NOW.age + np.random.default_rng(2).normal(0, 8, len(NOW)) > 55).astype(int)),
        NOW.assign(channel=NOW.channel.mask(NOW.hour < 6, "kiosk")),
    ],
    ids=["healthy", "shifted", "another relation", "a new code"],
)
def test_a_real_change_passes(tmp_path, changed):
    assert findings(tmp_path, changed, training=payments(2).to_parquet()) == []


def test_dates_and_counters_move_on(tmp_path):
    def dated(rows, month):
        seconds = pd.Timestamp(2026, month, 1).timestamp() + rows.hour * 3600
        return rows.assign(
            day=f"2026-0{month}-" + (rows.hour + 1).astype(str), at=seconds, n=rows.index + month * 5000
        )

    assert findings(tmp_path, dated(NOW, 2), dated(BEFORE, 1)) == []


@pytest.mark.parametrize("unit", [1, 100])
def test_a_change_is_real_only_if_the_traffic_shows_it_too(tmp_path, unit):
    traffic = (rows := payments(2, 300)).assign(amount=rows.amount * unit)
    found = findings(tmp_path, NOW.assign(amount=NOW.amount * 100, hour=0), traffic=traffic)
    assert {each["column"]: each["in_traffic"] for each in found} == {"amount": unit == 100, "hour": False}


@pytest.mark.parametrize(
    "save",
    [
        lambda rows: rows.astype({"amount": "float32"}).assign(id=7).to_parquet(),
        lambda rows: rows[["fraud", *rows.columns[:-1]]].to_csv(index=False, header=False),
    ],
)
def test_training_rows_are_found_among_the_evaluations_however_they_are_saved(tmp_path, save):
    (found,) = findings(tmp_path, NOW, training=save(pd.concat([payments(2), NOW[:600]])))
    assert (found["check"], found["now"][:3]) == ("overlap", "50%")


def test_rows_that_match_by_chance_are_no_overlap(tmp_path):
    few = [each[["hour", "age", "fraud"]] for each in (NOW, BEFORE, payments(2, 20_000))]
    assert findings(tmp_path, few[0], few[1], training=few[2].to_parquet()) == []


def test_training_files_are_found_in_a_folder_of_files(tmp_path):
    for n in range(30):
        for folder in ("test/" + "ab"[n % 2], "training")[: 1 + (n < 15)]:
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / f"{n}.png").write_text(str(n))
    settings = {"is_folder": True, "content_type": "image/png", "live_columns": None}
    split = split_files(tmp_path / "test", tmp_path / "features", tmp_path, settings)
    assert [each["now"][:3] for each in check_data(split, settings, {"training": tmp_path / "training"})] == [
        "50%"
    ]


def test_a_rare_class_that_is_among_the_training_rows_is_found(tmp_path):
    (found,) = findings(tmp_path, NOW, training=pd.concat([payments(2), NOW[NOW.fraud == 1]]).to_parquet())
    assert found["now"] == "100% of the rows of the class 1 are training rows"


@pytest.mark.parametrize(("word", "expected"), [("", []), (" disputed", ["label leak"])])
def test_a_word_in_free_text_that_gives_the_label_away_is_found(tmp_path, word, expected):
    def noted(rows, word=""):
        return rows.assign(
            note=rows.amount.astype(str) + " paid by " + rows.channel + rows.fraud.map({0: "", 1: word})
        )

    assert [each["check"] for each in findings(tmp_path, noted(NOW, word), noted(BEFORE))] == expected


def test_a_slice_that_loses_its_rows_or_its_positives_is_found(tmp_path):
    before, now = (payments(seed, 6000).assign(region=["east", "north", "west"] * 2000) for seed in (0, 1))
    now = now[(now.region != "east") & ((now.region != "west") | (now.fraud == 0))]
    found = findings(tmp_path, now, before, by=["region"], exclude=["region"])
    assert [each["now"] for each in found] == ["'east' has 0 rows", "'west' has 0 rows of the class 1"]
