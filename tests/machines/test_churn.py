"""examples/churn: its second week drifts, and the right model wins."""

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
    assert [name for kind in before for name in set(names_of(kind)) - before[kind]] == [
        again.steps[-1]["job_name"]
    ]
    assert (again.steps[-1]["name"], again.deployed) == ("test-metrics", False)
