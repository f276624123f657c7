"""`make test-aws`, as far as it can be tried with no account."""

import json
import os
import subprocess
import sys
from pathlib import Path

import boto3
import pytest

from pipelines.local import faults
from tests.aws.questions import Site, ask_all, search_template, template
from tests.support.runs import eventually, names_of

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent


def test_every_question_is_answered_and_nothing_is_left(cloud):
    (pipeline := template("trial")).create()
    search_template("trial").create()
    lines = []

    def say(line):
        lines.append(line)
        if "What is throttling called" in line:
            cloud.inject(faults.Throttle("CreateTrainingJob", times=3))

    assert ask_all(Site(pipeline, "arn:aws:iam::123456789012:role/probe", pause=0.2), say), "\n".join(lines)
    for answer in (
        "['ExplodingLoss', 'Completed'], deployed True",
        "back on the first model True",
        "The trial that diverged is Stopped",
        "Names as assumed: True",
        "The winner's from_job: SUCCEEDED",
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
    subprocess.run([sys.executable, HERE / "stack.py", "trial"], env=env, check=True)
    made = json.loads((tmp_path / "trial.template.json").read_text())
    assert {each.get("DeletionPolicy", "Delete") for each in made["Resources"].values()} == {"Delete"}
    assert "ProbeRole" in made["Outputs"]


def test_it_does_nothing_unless_the_account_is_confirmed(cloud):
    done = subprocess.run([sys.executable, HERE], input="yes\n", capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (1, "Nothing was done.")
