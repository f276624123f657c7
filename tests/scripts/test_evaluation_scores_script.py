"""A script's score for each row gets the interval of a paired t-test, or a message that names the cause."""

import json

import numpy as np
import pytest
from evaluation_scores_script import evaluate
from scipy import stats

NEW, OLD = np.random.default_rng(0).normal(size=(2, 50))


def report(tmp_path, new, old, metrics=("loss",)):
    folders = {"candidate": tmp_path / "new", "live": tmp_path / "old"}
    for folder, rows in zip(folders.values(), (new, old), strict=True):
        folder.mkdir()
        (folder / "scores.jsonl").write_text("".join(json.dumps(each) + "\n" for each in rows))
    return evaluate(folders, {"metrics": [{"metric": each, "confidence": 0.9} for each in metrics]})


def losses(values):
    return [{"loss": each} for each in values]


def test_a_metric_is_the_mean_of_its_rows_and_one_that_they_lack_is_left_to_the_totals(tmp_path):
    loss, size = report(tmp_path, losses(NEW), losses(OLD), ["loss", "size"])["scores"]
    assert (loss["candidate"], size) == (pytest.approx(NEW.mean()), None)
    assert loss["difference"] == pytest.approx(stats.ttest_rel(NEW, OLD).confidence_interval(0.9), abs=0.02)


@pytest.mark.parametrize(
    ("new", "old", "whose", "words"),
    [
        (losses(NEW), losses(OLD[1:]), "live", "Write one for each row"),
        (losses([1, None]), losses([1, 2]), "candidate", "Row 2 of scores.jsonl has no finite number"),
        ([{"score": 1}], [{"score": 1}], "candidate", "Name each score after its metric"),
        (losses(NEW), [], "live", "no rows"),
    ],
)
def test_scores_that_give_no_value_give_the_cause(tmp_path, new, old, whose, words):
    found = report(tmp_path, new, old)
    assert (found["of"], words in found["problem"]) == (whose, True)
