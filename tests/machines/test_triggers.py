"""A template's own triggers fire on the local cloud."""

import json

import pytest

from pipelines import InvalidTemplate, NewData, Schedule, TrainingPipeline
from pipelines.local import LocalCloud, SimulatedClock
from tests.support.runs import eventually, put, toy_job

DATA = {"train": "s3://lake/train/", "test": "s3://lake/test/"}


def triggered(*triggers, inputs=None):
    return TrainingPipeline(
        toy_job(), inputs=inputs, pipeline_name="p", deploy=False, triggers=list(triggers)
    )


def runs_of(pipeline):
    return [each.describe() for each in pipeline.workflow.list_executions()]


def test_schedules_fire_as_days_pass_and_again_once_the_folder_is_reopened(tmp_path):
    pipeline = triggered(Schedule("cron(0 3 * * ? *)"), Schedule("rate(2 days)", {"spot": True}))
    with LocalCloud(tmp_path / "cloud") as cloud:
        pipeline.create()
        cloud.advance(2 * 86_400 + 1)
        inputs = sorted(each["input"] for each in runs_of(pipeline) if each["status"] == "SUCCEEDED")
        assert inputs == ['{"spot": true}', "{}", "{}"]
    with LocalCloud(tmp_path / "cloud", clock=(clock := SimulatedClock())):
        assert len(runs_of(pipeline)) == 3
        clock.advance_to(clock.now() + 86_400)
        eventually(lambda: len(runs_of(pipeline)) > 3)


def test_a_marker_starts_one_run_on_its_folder_for_several_channels(cloud):
    (pipeline := triggered(NewData("s3://lake/in", channels=["train", "test"]), inputs=DATA)).create()
    for key in ("in/w1/train/a.csv", "in/w1/test/a.csv", "in-private/_SUCCESS", "in/w1/_SUCCESS"):
        put(f"s3://lake/{key}", "1")
    cloud.advance(0)
    (run,) = runs_of(pipeline)
    assert json.loads(run["input"]) == {"inputs": {name: f"s3://lake/in/w1/{name}/" for name in DATA}}
    assert run["status"] == "SUCCEEDED"


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Schedule("rate(1 days)"), "rate.1 day"),
        (lambda: Schedule("cron(0 3 * * *)"), "expression is"),
        (lambda: NewData("lake/in"), "s3://bucket/incoming/"),
        (lambda: triggered(NewData("s3://lake/in"), inputs=DATA), "Say which channel"),
        (
            lambda: triggered(NewData("s3://lake/in", channels=["train", "tset"]), inputs=DATA),
            "no channel 'tset'",
        ),
        (lambda: triggered(Schedule("rate(1 day)", {"sopt": True})), "unknown key 'sopt'"),
        (
            lambda: TrainingPipeline(toy_job(), triggers=Schedule("rate(1 day)")),
            "a new endpoint on every run",
        ),
    ],
)
def test_a_trigger_whose_runs_could_not_work_is_refused(build, words):
    with pytest.raises(InvalidTemplate, match=words):
        build()
