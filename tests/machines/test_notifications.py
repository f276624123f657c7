import pytest

from pipelines import RunFailed, TrainingPipeline
from pipelines.local import faults
from pipelines.rules import LogPattern
from tests.support.runs import outcomes, retraining, run, toy_job


def subjects(cloud):
    return [each.subject for each in cloud.notifications]


def test_a_finding_a_retrain_and_the_ending_are_each_told_once(cloud, capsys):
    result = run(retraining(toy_job(learning_rate=2)))

    first = result.attempts[0]
    finding, retrain, ending = (each.message for each in cloud.notifications)
    assert subjects(cloud) == ["toy: ExplodingLoss", "toy: retraining", "toy: succeeded"]
    assert first["detail"] in finding
    assert first["repair"] in retrain
    assert result.model_data in ending
    for link in (
        f"#/jobs/{first['job_name']}",
        f"prefix={first['job_name']}/",
        f":execution:toy:{result.run}",
    ):
        assert link in finding
    assert "toy: ExplodingLoss" in capsys.readouterr().err


def test_a_rule_with_no_repair_tells_once_and_lets_the_job_run(cloud):
    cloud.inject(faults.Prints("slow disk\nslow disk"), faults.Silence(600))
    result = run(retraining(rules=[LogPattern("slow disk", name="SlowDisk")]))
    assert (outcomes(result), subjects(cloud)) == (["Completed"], ["toy: SlowDisk", "toy: succeeded"])
    assert [each.partition(":")[0] for each in result.attempts[0]["notices"]] == ["SlowDisk"]


def test_a_failure_that_wait_raises_is_not_printed_too(cloud, capsys):
    (pipeline := retraining(toy_job(learning_rate=2), max_attempts=1)).create()
    with pytest.raises(RunFailed):
        pipeline.execute().wait()
    assert subjects(cloud) == ["toy: ExplodingLoss", "toy: RepairsExhausted"]
    printed = capsys.readouterr().err
    assert [each in printed for each in subjects(cloud)] == [True, False]


def test_no_environment_value_is_told(cloud):
    cloud.inject(faults.JobFails("AlgorithmError: the key hunter2-hunter2\nwas refused"))
    run(retraining(toy_job(job={"environment": {"KEY": "hunter2-hunter2"}})))
    (ending,) = cloud.notifications
    assert "the key ***\nwas refused" in ending.message


def test_a_failed_notification_does_not_fail_the_run(cloud):
    cloud.inject(faults.Denied("Publish"))
    assert outcomes(run(retraining(toy_job(learning_rate=2)))) == ["ExplodingLoss", "Completed"]
    assert cloud.notifications == []


def test_notify_switches_them_on_and_off(cloud):
    run(retraining(notify=False))
    run(TrainingPipeline(toy_job(), pipeline_name="plain", deploy=False, notify=True))
    assert subjects(cloud) == ["plain: succeeded"]
