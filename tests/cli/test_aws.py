"""`--aws`, with a local cloud on loopback in the place of the account."""

import json
import os
import runpy
import signal
from contextlib import chdir

import pytest

from pipelines.local.faults import Throttle
from tests.cli.commands import wait_for_text
from tests.local.machines import create
from tests.support.runs import describe_job, eventually


@pytest.fixture
def account(cloud, project):
    """The pipeline is deployed, as by `cdk deploy`, and beside a machine that is no pipeline."""
    with chdir(project.folder):
        runpy.run_path("pipeline.py")["pipeline"].create()
    create({"A": {"Type": "Succeed"}}, name="other")
    return cloud


def finished(project, *words, **options):
    with project.started(*words, "--aws", **options) as process:
        return process.wait(120), process.log.read_text()


@pytest.mark.slow
def test_ctrl_c_detaches_and_says_how_to_stop(account, project):
    with project.started("run", "pipeline.py", "--aws", "-p", "sleep=600", "--name", "long") as process:
        wait_for_text(process, "Attempt 1")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert "pipelines stop long --aws" in process.log.read_text()

    account.inject(Throttle("ListExecutions", times=1))
    assert [(run["run"], run["status"]) for run in project.json("runs", "--aws")] == [("long", "RUNNING")]
    assert "status:   RUNNING" in project("show", "long", "--aws").stdout
    eventually(lambda: "epoch 40" in project("logs", "long", "--aws").stdout)
    assert project("stop", "long", "--aws", "--reason", "enough").exit_code == 0

    result = project.json("show", "long", "--aws")
    assert (result["error"], result["cause"]) == ("Aborted", "enough")
    eventually(lambda: describe_job(result["attempts"][0]["job_name"])["TrainingJobStatus"] == "Stopped")
    assert not project.root.exists()


@pytest.mark.slow
def test_a_whole_run(account, project):
    status, text = finished(project, "run", "pipeline.py", "-p", "learning_rate=10")
    assert (status, "Succeeded after 2 attempts" in text) == (0, True)
    assert project("invoke", "toy", "1", "--aws").stdout.startswith("ok toy-")
    assert "loss=nan" in project("report", "last", "--aws", "-o", "-").stdout
    assert json.loads(project("runs", "--aws", "--json").stdout)[0]["status"] == "SUCCEEDED"


def test_a_missing_deployment(cloud, project):
    status, text = finished(project, "run", "pipeline.py")
    assert (status, text.count("\n"), "cdk deploy" in text) == (2, 1, True)


@pytest.mark.parametrize(
    ("changes", "words", "advice"),
    [
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, [], "aws configure"),
        ({"AWS_DEFAULT_REGION": None, "AWS_REGION": None}, [], "--region"),
        ({"AWS_ACCESS_KEY_ID": "EXPIRED"}, [], "refused the credentials"),
        ({}, ["--profile", "absent"], "list-profiles"),
    ],
)
def test_what_is_missing_gets_one_line_with_the_fix(cloud, project, changes, words, advice):
    for name, value in changes.items():  # The cloud puts the environment back as it closes.
        os.environ.pop(name)
        os.environ.update({name: value} if value else {})
    reply = project("runs", "--aws", *words)
    assert (reply.exit_code, reply.stderr.count("\n"), advice in reply.stderr) == (2, 1, True)
