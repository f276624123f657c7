"""A rule fires, its Catch stops the job, and the next attempt has repaired settings."""

import json

import pytest

from pipelines import Gate, TrainingJob, TrainingPipeline
from pipelines.local import faults
from pipelines.rules import (
    DiskFull,
    ExplodingLoss,
    GateMissed,
    LargerInstance,
    LargerVolume,
    LogPattern,
    LowGpuUtilization,
    OutOfMemory,
    Overfit,
    Scale,
    Set,
    Stalled,
    Threshold,
    VanishingGradient,
)
from tests.support.runs import ask, describe_job, names_of, outcomes, path_of, retraining, run, toy_job

TENTH = ExplodingLoss(repair=[Scale("learning_rate", 0.1)])


def test_a_job_that_diverges_is_stopped_while_it_runs_and_retrained(cloud):
    (pipeline := retraining(toy_job(learning_rate=2, linger=120), rules=[TENTH], deploy=True)).create()
    result = (execution := pipeline.execute()).wait(timeout=60)

    first, second = result.attempts
    assert outcomes(result) == ["ExplodingLoss", "Completed"]
    assert (first["detail"], first["repair"]) == ("loss was nan at epoch 3", "learning_rate 2 -> 0.2")
    assert [each["job_name"] for each in result.attempts] == [f"{result.run}-1", f"{result.run}-2"]
    stopped, retrained = describe_job(first["job_name"]), describe_job(second["job_name"])
    assert stopped["TrainingJobStatus"] == "Stopped"
    assert stopped["TrainingEndTime"] <= retrained["CreationTime"]
    path = path_of(execution)
    assert path.index("Check Rules") < path.index("Stop Job") < path.index("Repair ExplodingLoss")
    assert ask("toy") == second["job_name"]


@pytest.mark.parametrize("delay", [0, 25])
def test_a_job_that_reaches_nan_and_exits_0_is_never_deployed_even_if_its_log_is_late(cloud, delay):
    cloud.inject(faults.LateLogs(delay), faults.Prints("epoch 0 loss=2.3"))
    result = run(retraining(toy_job(learning_rate=5), rules=[ExplodingLoss()], deploy=True))
    assert (result.error, outcomes(result), names_of("Model")) == ("TrainingStopped", ["ExplodingLoss"], [])
    assert "loss=nan" in result.cause


def test_each_rule_has_its_own_catch():
    catchers = retraining(toy_job(batch_size=64)).to_asl()["States"]["Check Rules"]["Catch"]
    errors = [each["ErrorEquals"] for each in catchers]
    assert errors[:3] == [["ExplodingLoss"], ["LossNotDecreasing"], ["OutOfMemory"]]


def test_repairs_add_up_until_none_is_left(cloud):
    rule = ExplodingLoss(repair=[Scale("learning_rate", 0.5, limit=4), Set("batch_norm", 1)])
    result = run(retraining(toy_job(learning_rate=8, batch_norm=0), rules=[rule]))
    assert result.error == "RepairsExhausted"
    assert [tuple(each["hyperparameters"].values()) for each in result.attempts] in (
        [("8", "0"), ("4", "0"), ("4", "1")],
        [("0", "8"), ("0", "4"), ("1", "4")],
    )
    assert "loss=nan" in result.cause


@pytest.mark.parametrize(("budget", "attempts"), [({"max_attempts": 2}, 2), ({"max_billable_seconds": 1}, 1)])
def test_a_budget_ends_the_run(cloud, budget, attempts):
    result = run(retraining(toy_job(learning_rate=1e6), rules=[TENTH], **budget))
    assert (result.error, len(result.attempts)) == ("RepairsExhausted", attempts)
    assert next(iter(budget)) in result.cause


def test_a_crash_is_not_retried(cloud):
    result = run(retraining(toy_job(flaw="crash")))
    assert (result.error, outcomes(result)) == ("TrainingFailed", ["Failed"])
    assert "ZeroDivisionError: the toy broke" in result.cause


@pytest.mark.parametrize(("rate", "finding"), [(500, "ExplodingLoss"), (1e-7, "LossNotDecreasing")])
def test_the_default_rules_find_a_rate_that_works(cloud, rate, finding):
    result = run(retraining(toy_job(learning_rate=rate)))
    assert (result.status, outcomes(result)[0], outcomes(result)[-1]) == ("SUCCEEDED", finding, "Completed")


def test_a_missed_floor_retrains(cloud):
    result = run(retraining(toy_job(learning_rate=0.9), gate=Gate("accuracy", minimum=0.9)))
    rates = [each["hyperparameters"]["learning_rate"] for each in result.attempts]
    assert (outcomes(result)[0], result.status, result.gate[0]["passed"]) == ("GateMissed", "SUCCEEDED", True)
    assert len(set(rates)) == len(rates)


def test_a_floor_that_no_repair_reaches_is_gate_failed(cloud):
    result = run(retraining(gate=Gate("accuracy", minimum=0.99), max_attempts=2, deploy=True))
    assert (result.error, outcomes(result), names_of("Model")) == ("GateFailed", ["GateMissed"] * 2, [])
    assert f"0.99. The closest was {result.attempts[0]['job_name']}: accuracy is 0.95" in result.cause


def test_a_rate_that_diverges_last_does_not_hide_the_missed_gate(cloud):
    rules = [GateMissed(repair=Scale("learning_rate", 5)), TENTH]
    gate = Gate("accuracy", minimum=0.99)
    result = run(retraining(toy_job(learning_rate=0.1), rules=rules, gate=gate, max_attempts=3))
    assert (result.error, outcomes(result)) == ("GateFailed", ["GateMissed", "GateMissed", "ExplodingLoss"])
    assert f"The closest was {result.attempts[0]['job_name']}: accuracy is 0.95" in result.cause


@pytest.mark.slow
def test_a_nan_at_every_rate_points_to_the_data(cloud):
    cloud.inject(faults.Prints("epoch 0 loss=nan", times=6))
    result = run(retraining(toy_job(learning_rate=0.1, sleep=0.2)))
    assert (result.error, "So look at the data and the script" in result.cause) == ("RepairsExhausted", True)


def test_out_of_memory_halves_the_batch_by_default(cloud):
    cloud.inject(faults.OutOfGpuMemory(), faults.OutOfHostMemory())
    result = run(retraining(toy_job(batch_size=50)))
    assert [each["hyperparameters"]["batch_size"] for each in result.attempts] == ["50", "25", "12"]
    assert result.status == "SUCCEEDED"


def test_hardware_repairs_reach_the_request(cloud):
    cloud.inject(faults.OutOfHostMemory(), faults.OutOfDisk())
    result = run(retraining(rules=[OutOfMemory(LargerInstance()), DiskFull(LargerVolume())]))
    resources = describe_job(result.attempts[-1]["job_name"])["ResourceConfig"]
    assert outcomes(result) == ["OutOfMemory", "DiskFull", "Completed"]
    assert (resources["InstanceType"], resources["VolumeSizeInGB"]) == ("ml.m5.xlarge", 60)


def lines(form, count=12):
    return "\n".join(form(n) for n in range(1, count + 1))


FIX = Set("learning_rate", 0.05)
CAUSES = {
    VanishingGradient(FIX): [faults.Prints(lines(lambda n: f"step {n} loss=2.3 grad_norm=1e-12"))],
    Overfit(FIX): [faults.Prints(lines(lambda n: f"epoch {n} loss={1 / n} val_loss={n / 2}"))],
    Threshold(pattern=r"queue (\d+)", above=9, repair=FIX): [faults.Prints("queue 10")],
    LogPattern("corrupt shard", repair=FIX): [faults.Prints("warning: corrupt shard 7")],
    Stalled(FIX, seconds=600): [faults.Silence(7200)],
    LowGpuUtilization(FIX): [faults.GpuUtilization(100), faults.Silence(7200)],
}


@pytest.mark.slow
@pytest.mark.parametrize("rule", CAUSES, ids=lambda rule: rule.name)
def test_every_other_rule_retrains(cloud, rule):
    cloud.inject(*CAUSES[rule])
    job = toy_job(job={"framework": "pytorch", "version": "2.3.0", "instance_type": "ml.p4d.24xlarge"})
    assert outcomes(run(retraining(job, rules=[rule]))) == [rule.name, "Completed"]


def test_each_attempt_has_its_own_checkpoints_and_model_dir(cloud):
    job = toy_job(
        job={"checkpoint_uri": "s3://pipelines-local/kept/"}, learning_rate=2, model_dir="s3://lake/tf"
    )
    for attempt in run(retraining(job, rules=[TENTH])).attempts:
        sent = describe_job(name := attempt["job_name"])
        assert sent["CheckpointConfig"]["S3Uri"] == f"s3://pipelines-local/kept/{name}/"
        assert json.loads(sent["HyperParameters"]["model_dir"]) == f"s3://lake/tf/{name}"


def test_a_fault_on_any_host_is_found_through_empty_pages_and_throttling(cloud, tmp_path):
    script = tmp_path / "hosts.py"
    script.write_text(
        "import os\nprint('loss=' + ('nan' if os.environ['SM_CURRENT_HOST'] == 'algo-3' else '1'))"
    )
    cloud.inject(faults.EmptyLogPages(times=7), faults.Throttle("GetLogEvents", times=4))
    job = TrainingJob.from_script(script, framework="sklearn", version="1.2-1", instance_count=3)
    assert outcomes(run(TrainingPipeline(job, rules=[ExplodingLoss()], deploy=False))) == ["ExplodingLoss"]


def test_a_log_that_cannot_be_read_blocks_deployment(cloud):
    cloud.inject(faults.Denied("GetLogEvents"))
    result = run(retraining(deploy=True))
    assert (result.error, names_of("Model")) == ("TrainingFailed", [])
    assert "its log could not be read" in result.cause


def test_a_log_with_no_loss_is_reported_as_unchecked(cloud):
    result = run(retraining(toy_job(flaw="silent")))
    assert (result.status, result.attempts[0]["detail"]) == (
        "SUCCEEDED",
        "unchecked: the log has no loss. If the fit has epochs, print one for each, as loss=0.25",
    )


def test_a_metric_that_never_shows_is_reported_as_unchecked(cloud):
    result = run(retraining(rules=[ExplodingLoss(metric="los"), Threshold("accuracy", below=0.5)]))
    assert result.attempts[0]["detail"] == "unchecked: no los was found in the log"
    assert result.attempts[0]["detail"] in cloud.notifications[-1].message


def test_no_debugger_field_is_sent_unasked(cloud):
    job = describe_job(run(retraining()).attempts[0]["job_name"])
    assert [field for field in job if "Debug" in field or "Profiler" in field] == []
