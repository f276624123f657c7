"""A search, as the command line shows it."""

import pytest

pytestmark = pytest.mark.slow
TUNING = 'Tuning({"learning_rate": [0.1, 5]}, maximize="accuracy", strategy="Grid")'


def test_run_show_and_logs_tell_the_trials_apart(project):
    project.write("pipeline.py", f"dict(deploy=False, tuning={TUNING})", "from pipelines import Tuning\n")
    printed = project("run", "pipeline.py").stdout
    for part in ("2 of 2 trials done, best accuracy 0.95", "trial 2: ExplodingLoss", "Best is trial 1"):
        assert part in printed

    rows = [line.split() for line in project("show", "last").stdout.splitlines()]
    (diverged,) = (each for each in project.json("show", "last")["trials"] if each["outcome"] != "Completed")
    assert ["trial", "learning_rate", "accuracy", "outcome", "job"] in rows
    assert ["2", "5", "0.6", "ExplodingLoss", diverged["job_name"]] in rows

    assert project("logs", "last").stdout.count("==> ") == 2
    assert ["loss=nan" in project("logs", "last", "--trial", n).stdout for n in (1, 2)] == [False, True]
    assert "no verdict on such a trial" in project("logs", "last", "--trial", 3).stderr
