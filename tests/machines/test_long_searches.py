"""The benchmark's long search, at a size that suits a test."""

import pytest

from benchmarks.tuning_study.machine import long_search


@pytest.mark.slow
def test_ten_trials_at_once_stay_under_the_api_rates():
    search = long_search(trials=14, seconds=300)
    assert search.trials == 14
    assert search.peaks["StopTrainingJob"] == 1
    assert search.peaks["DescribeTrainingJob"] <= 5
