"""`make test-aws`, as far as it can be tried with no account."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest

from pipelines.local import faults
from tests.aws.definitions import validate_all
from tests.aws.questions import Site, all_templates, ask_all
from tests.support.runs import eventually, names_of

pytestmark = pytest.mark.slow
TESTS = Path(__file__).parents[1]


def test_every_question_is_answered_and_nothing_is_left(cloud):
    pipeline, *_ = templates = all_templates("trial")
    for each in templates:
        each.create()
    lines = []

    def say(line):
        lines.append(line)
        if "An asynchronous update" in line:
            cloud.advance(3600)
        if "What is throttling called" in line:
            cloud.inject(faults.Throttle("CreateTrainingJob", times=3))

    assert ask_all(Site(pipeline, "arn:aws:iam::123456789012:role/probe", pause=0.2), say), "\n".join(lines)
    for answer in (
        "['ExplodingLoss', 'Completed'], deployed True",
        "back on the first model True",
        "The trial that diverged is Stopped",
        "Names as assumed: True",
        "The winner's from_job: SUCCEEDED",
        "('prepare', 'Completed')",
        "Autoscaling: TargetTrackingScaling",
        "Capture: in S3",
        "Quality: On 600 labelled predictions",
        "A bad request: failed: ",
        "One request woke it: ",
        "An asynchronous rollback: back on the first model True",
        "Scoring: ['_SUCCESS', ",
        "RetryStrategy: accepted",
        "Stopped by hand: FAILED, States.TaskFailed",
        "3 of 40 calls at once were throttled, as ['SageMaker.AmazonSageMakerException']",
    ):
        assert answer in "\n".join(lines)
    eventually(lambda: names_of("TrainingJob", StatusEquals="InProgress") == [])
    assert names_of("Endpoint") == names_of("Model") == names_of("EndpointConfig") == []
    assert boto3.client("stepfunctions").list_state_machines()["stateMachines"] == []


def test_its_stack_keeps_nothing(tmp_path):
    env = os.environ | {"CDK_OUTDIR": str(tmp_path), "CDK_VALIDATION": "false"}
    subprocess.run([sys.executable, "-m", "aws.stack", "trial"], cwd=TESTS, env=env, check=True)
    made = json.loads((tmp_path / "trial.template.json").read_text())
    assert {each.get("DeletionPolicy", "Delete") for each in made["Resources"].values()} == {"Delete"}
    assert "ProbeRole" in made["Outputs"]


def test_it_validates_every_example_and_then_does_nothing_unless_the_account_is_confirmed(cloud):
    command = [sys.executable, "-m", "aws"]
    done = subprocess.run(command, cwd=TESTS, input="yes\n", capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (1, "Nothing was done.")
    assert {"digits: OK", "customer-churn-drift: OK", "fine-tune: OK"} <= set(done.stdout.splitlines())
    assert boto3.client("stepfunctions").list_state_machines()["stateMachines"] == []


def test_a_definition_that_is_refused_is_shown_with_the_reason(cloud):
    definition = {"StartAt": "A", "States": {"A": {"Type": "Pass", "Next": "B"}}}
    broken = SimpleNamespace(name="broken", plan=lambda: SimpleNamespace(definition=definition))
    lines = []
    assert not validate_all([broken], lines.append)
    assert (lines[0], "goes on to 'B'" in lines[1]) == ("broken: FAIL", True)
