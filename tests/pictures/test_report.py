"""Reports on real runs in the local cloud."""

from importlib import import_module

import boto3
import pytest

from pipelines import TrainingPipeline
from pipelines.local.faults import Denied
from pipelines.rules import ExplodingLoss, Scale
from pipelines.runs.progress import duration
from pipelines.runs.report import report_html
from pipelines.runs.report.billing import spot_savings
from tests.pictures.drawn import (
    HOSTILE,
    HOSTILE_NAME,
    Page,
    ended,
    labels_in,
    machine,
    pictures_in,
    started,
    states_in,
    step,
)
from tests.support.runs import eventually, retraining, toy_job


def start(pipeline):
    pipeline.create()
    return pipeline.execute()


def report(execution):
    return report_html(boto3.client, execution.execution_arn)


def test_a_repaired_run_is_told_from_finding_to_endpoint(cloud):
    rules = [ExplodingLoss(Scale("learning_rate", 0.01))]
    execution = start(retraining(toy_job(learning_rate=5, remark=HOSTILE), rules=rules, deploy=True))
    result = execution.wait(timeout=120)

    html = report(execution)

    page = Page(html)
    for told in [
        "deployed to endpoint toy",
        "Attempts 2",
        f"Billable time {duration(sum(each['billable_seconds'] for each in result.attempts))}",
        "loss was nan at epoch 3",
        "ExplodingLoss fired here",
        "learning_rate 5 → 0.05 because of ExplodingLoss",
        "40 values, from 2.3 to 0.0575",
        "epoch 40 loss=0.0575 accuracy=0.95",
        result.model_data,
        HOSTILE,
    ]:
        assert told in page.text
    assert not {"script", "img"} & {tag for tag, _ in page.elements}
    for picture in (pictures := pictures_in(html)[-2:]):
        assert labels_in(picture, "Check Rules", "taken")[0] == "ExplodingLoss"
        assert states_in(picture, "done")["Training"] == 2
    assert len(pictures) == 2


def test_a_failed_run_shows_its_cause_and_opens_its_log(cloud):
    execution = start(TrainingPipeline(toy_job(flaw="crash"), pipeline_name="toy"))
    execution.wait(timeout=120, check=False)

    html = report(execution)

    assert "TrainingFailed" in Page(html).text
    assert "Traceback" in Page(html.partition('<details open="">')[2]).text
    assert set(states_in(pictures_in(html)[-2], "failed")) == {"How did the job end?", "Failed"}


def test_a_run_is_reported_while_it_runs_and_after_it_is_stopped(cloud):
    execution = start(retraining(toy_job(sleep=600)))
    eventually(lambda: "epoch 40" in execution.logs())

    running = Page(report(execution)).text
    execution.stop()
    execution.wait(timeout=120, check=False)
    aborted = Page(report(execution)).text

    assert "Attempt 1 Running" in running
    assert "InternalError" not in running
    assert "Attempt 1 Aborted" in aborted
    assert all("40 values" in text for text in (running, aborted))


def test_what_cannot_be_read_is_named_and_the_rest_is_still_reported(cloud):
    execution = start(TrainingPipeline(toy_job(flaw="silent"), pipeline_name="toy", deploy=False))
    execution.wait(timeout=120)
    assert "No loss was found in the log." in Page(report(execution)).text
    for operation in ("GetLogEvents", "DescribeStateMachine", "DescribeStateMachineForExecution"):
        cloud.inject(Denied(operation))

    text = Page(report(execution)).text

    assert "The log could not be read: An error occurred (AccessDeniedException)" in text
    assert "definition could not be read" in text
    assert "accuracy 0.95" in text


def test_a_run_that_was_refused_has_no_attempts(cloud):
    pipeline = TrainingPipeline(toy_job(), pipeline_name="toy")
    refused = boto3.client("stepfunctions").start_execution(
        stateMachineArn=pipeline.create(), name="bad", input='{"spott": true}'
    )

    text = Page(report_html(boto3.client, ended(refused["executionArn"]))).text

    assert "InvalidInput" in text
    assert "No training job has been started." in text


@pytest.mark.parametrize("name", ["Only", "Result"])
def test_a_machine_that_is_not_a_pipeline_gets_its_path(cloud, name):
    html = report_html(boto3.client, ended(started(machine(**{name: step(Result=[1])}))))

    assert states_in(pictures_in(html)[0], "done") == {name: 1}
    assert len(pictures_in(html)) == 2


def test_the_steps_come_first_and_the_states_can_be_expanded(cloud):
    comment = f"Step: {HOSTILE_NAME}"
    definition = machine(Start=step("Finish", Comment=comment), Finish=step(Comment=comment))

    html = report_html(boto3.client, ended(started(definition)))

    steps, path, whole = pictures_in(html)
    assert states_in(steps, "done") == {HOSTILE_NAME: 1}
    assert states_in(path) == states_in(whole) == {"Start": 1, "Finish": 1}
    assert pictures_in(html.partition("<summary>The states that ran")[2]) == [path, whole]
    assert "img" not in {tag for tag, _ in Page(html).elements}


def test_spot_savings_count_only_spot_attempts_that_were_billed():
    spot = {"spot": True, "billable_seconds": 100, "training_seconds": 500}
    on_demand = {"spot": False, "billable_seconds": 900, "training_seconds": 900}
    unbilled = {"spot": True, "billable_seconds": 0, "training_seconds": 30}

    assert spot_savings([spot, on_demand, unbilled]) == "80%"
    assert spot_savings([spot, spot | {"billable_seconds": 300}]) == "60%"
    assert spot_savings([on_demand, unbilled]) is None


def test_a_report_is_made_without_a_users_rule_that_cannot_be_imported(cloud, tmp_path, monkeypatch):
    (tmp_path / "own_rule.py").write_text(
        "from pipelines.rules import Rule\n\n\nclass Always(Rule):\n"
        "    def check_job(self, job):\n        return self.finding('it always fires')\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    rules = [import_module("own_rule").Always(stop=True)]
    execution = start(TrainingPipeline(toy_job(), pipeline_name="toy", rules=rules))
    assert execution.wait(timeout=120, check=False).error == "TrainingStopped"

    def refuse(name):
        raise ModuleNotFoundError(name)

    monkeypatch.setattr("pipelines.rules.serialization.import_module", refuse)
    assert "it always fires" in report(execution)
