"""examples/churn: its second week drifts, and the right model wins."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from examples.churn.pipeline import WEEK_2, pipeline
from tests.support.runs import names_of, run


@pytest.mark.slow
def test_the_model_of_the_drifted_week_wins_and_a_repeated_run_pays_only_for_its_evaluation(cloud):
    first, second = run(pipeline), run(pipeline, inputs={"raw": WEEK_2})
    old, new = (each.evaluation["metrics"]["auc"] for each in (first, second))
    assert second.deployed
    # By the score that each had in its own week, the old model would have stayed.
    assert new["live"] < 0.6 < new["candidate"] < old["candidate"]

    before = {kind: set(names_of(kind)) for kind in ("TrainingJob", "ProcessingJob")}
    again = run(pipeline, inputs={"raw": WEEK_2})
    assert [name for kind in before for name in sorted(set(names_of(kind)) - before[kind])] == [
        each["job_name"] for each in sorted(again.steps[-2:], key=lambda each: each["job_name"])
    ]
    assert (again.steps[-1]["name"], again.deployed) == ("test-metrics", False)


@pytest.mark.slow
def test_the_whole_loop_from_a_drift_or_late_labels_to_a_new_model():
    command = [sys.executable, "-m", "examples.churn.weeks"]
    story = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True
    ).stdout
    first, second, third = re.findall(r"released: (\S+)", story)
    scores = re.findall(r"scores: by (\S+)", story)
    assert (scores[:2], scores[3], scores[5]) == ([first, first], second, third)
    assert re.findall(r"alarm: +(\w+)", story) == ["off", "on", "on", "off", "off", "off"]
    assert re.findall(r"labels: On 1,000 labelled predictions, (\S+) has (not)?", story) == [
        (second, "not"),
        (second, ""),
        (third, "not"),
    ]
    assert re.search(r"bill \(distance .* has not changed(.|\n)*is retraining", story)
    assert re.search(r"eta 30: (?!Completed)(.|\n)*: Completed(.|\n)*; higher than the live model's", story)
