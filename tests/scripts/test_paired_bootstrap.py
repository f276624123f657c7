"""The interval is as wide as luck is, also for related rows and rare positives. benchmarks/evaluation.py has rates."""

import numpy as np
import pyarrow as pa
import pytest
from evaluation_scores import Scores
from labels import Labels
from predictions import Predictions
from scipy import stats
from sklearn import metrics

_random = np.random.default_rng(0)
TRUTH = _random.integers(2, size=200)
NEW, OLD = (TRUTH * gap + _random.normal(size=200) for gap in (1.5, 1))


def compare(metric="auc", rows=slice(None), groups=None):
    labels = Labels(pa.array(TRUTH[rows].astype(str)))
    models = {
        whose: Predictions(each[rows].tolist(), labels) for whose, each in (("candidate", NEW), ("live", OLD))
    }
    return Scores(models, groups).of_gate({"metric": metric, "confidence": 0.95})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "function"), [("auc", metrics.roc_auc_score), ("pr_auc", metrics.average_precision_score)]
)
def test_the_interval_is_that_of_scipys_paired_bootstrap(metric, function):
    def gain(truth, new, old):
        return function(truth, new) - function(truth, old)

    options = {"paired": True, "n_resamples": 300, "method": "percentile", "random_state": 0}
    expected = stats.bootstrap((TRUTH, NEW, OLD), gain, **options).confidence_interval
    assert compare(metric)["difference"] == pytest.approx(expected, abs=0.025)


def test_copies_of_a_row_are_no_more_evidence_if_they_are_grouped_or_lie_together():
    width, rows = np.ptp(compare()["difference"]), np.repeat(np.arange(200), 20)
    apart = np.random.default_rng(1).permutation(rows)
    assert np.ptp(compare(rows=apart, groups=apart)["difference"]) == pytest.approx(width, rel=0.03)
    assert np.ptp(compare(rows=rows)["difference"]) == pytest.approx(width, rel=0.4)
    assert np.ptp(compare(rows=apart)["difference"]) < width / 2.5


def test_a_file_that_is_sorted_by_its_label_gets_no_wider_interval():
    by_label = compare(rows=np.argsort(TRUTH, kind="stable"))["difference"]
    assert by_label == pytest.approx(compare()["difference"], abs=0.03)


def test_two_positives_give_no_interval():
    found = compare(rows=np.append(np.flatnonzero(TRUTH == 0), np.flatnonzero(TRUTH)[:2]))
    assert (found["difference"], found["too_few"][:17]) == (None, "too few positives")
