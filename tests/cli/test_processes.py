"""Signals, terminals, and several commands on one folder."""

import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress

import boto3
import psutil
import pytest

from pipelines import TargetError
from pipelines.local import LocalCloud
from tests.cli.commands import wait_for_text
from tests.support.runs import describe_job, eventually


def still_running(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            alive += [process] if process.is_running() and process.status() != psutil.STATUS_ZOMBIE else []
    return alive


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "status"),
    [
        (signal.SIGINT, 130),
        (signal.SIGKILL, -signal.SIGKILL),
        pytest.param(signal.SIGTERM, 130, marks=pytest.mark.slow),
        pytest.param(signal.SIGHUP, 130, marks=pytest.mark.slow),
    ],
)
def test_however_a_run_is_ended_no_process_stays_and_it_shows_as_aborted(project, number, status):
    script = project.folder / "train.py"
    script.write_text(f"import subprocess\nsubprocess.Popen(['sleep', '600'])\n{script.read_text()}")
    with project.started("run", "pipeline.py", "-p", "sleep=600") as process:
        project.wait_for_job()
        assert project.json("show", "last")["status"] == "RUNNING"
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert process.wait(60) == status

    assert len(children) >= 3
    assert ("To run it again: pipelines run pipeline.py" in process.log.read_text()) == (status == 130)
    if number == signal.SIGKILL:
        eventually(lambda: not still_running(children))
    assert still_running(children) == []
    assert "Traceback" not in process.log.read_text()
    result = project.json("show", "last", "--follow")
    assert (result["status"], result["error"]) == ("ABORTED", "Aborted")
    assert "epoch 40" in project("logs", "last").stdout
    with LocalCloud(project.root):
        assert describe_job(result["attempts"][0]["job_name"])["TrainingJobStatus"] == "Stopped"
    assert project.json("show", "last") == result


@pytest.mark.slow
def test_a_run_is_stopped_from_another_process(project):
    with project.started("run", "pipeline.py", "-p", "sleep=600") as process:
        project.wait_for_job()
        assert "Another process is using" in project("clean").stderr
        assert project("stop", "last", "--reason", "enough").exit_code == 0
        assert process.wait(60) == 1
    assert "Aborted after 1 attempt: enough" in process.log.read_text()


@pytest.mark.slow
def test_a_second_run_waits_for_the_first(project):
    project.write("pipeline.py", "{'deploy': False}")
    with LocalCloud(project.root) as cloud, project.started("run", "pipeline.py") as process:
        wait_for_text(process, f"Waiting for process {os.getpid()}")
        assert project.json("runs") == []
        cloud.__exit__()
        assert process.wait(120) == 0


@pytest.mark.slow
def test_up_serves_commands_templates_and_plain_boto3(project):
    with project.started("up", "pipeline.py") as up:
        wait_for_text(up, "is up at")
        settings = project.json("up", "--settings")
        assert f"export AWS_ENDPOINT_URL={settings['AWS_ENDPOINT_URL']}\n" in up.log.read_text()
        result = project.json("run", "pipeline.py")

        program = """
import boto3
client, given = boto3.client("stepfunctions"), '{"hyperparameters": {"sleep": 600}}'
(machine,) = client.list_state_machines()["stateMachines"]
client.start_execution(stateMachineArn=machine["stateMachineArn"], name="plain", input=given)
print(boto3.client("sagemaker-runtime").invoke_endpoint(EndpointName="toy", Body="1")["Body"].read().decode())
"""
        reply = subprocess.check_output([sys.executable, "-c", program], env=os.environ | settings, text=True)
        assert reply == f"ok {result['attempts'][0]['job_name']}\n"
        with LocalCloud(project.root) as guest:
            assert (
                boto3.client("sagemaker").describe_endpoint(EndpointName="toy")["EndpointStatus"]
                == "InService"
            )
            with pytest.raises(TargetError, match=f"served by process {up.pid}"):
                guest.settle()
        assert project.json("show", "plain")["status"] == "RUNNING"

        children = psutil.Process(up.pid).children(recursive=True)
        up.send_signal(signal.SIGINT)
        assert (up.wait(60), still_running(children)) == (0, [])
    assert [run["status"] for run in project.json("runs")] == ["ABORTED", "SUCCEEDED"]
    assert "is not up" in project("up", "--settings").stderr


@pytest.mark.slow
def test_many_commands_at_once_on_a_new_folder(project):
    with (
        project.started("run", "pipeline.py", "--name", "a") as a,
        project.started("run", "pipeline.py", "--name", "b") as b,
        project.started("run", "pipeline.py", "--name", "c") as c,
    ):
        assert [each.wait(240) for each in (a, b, c)] == [0, 0, 0]
    assert [run["status"] for run in project.json("runs")] == ["SUCCEEDED"] * 3
    assert (
        project("invoke", "toy", "1").stdout
        == f"ok {project.json('show', 'last')['attempts'][0]['job_name']}"
    )


@pytest.mark.slow
@pytest.mark.parametrize(("no_color", "flags"), [("", []), pytest.param("1", ["-v"], marks=pytest.mark.slow)])
def test_a_terminal_gets_a_progress_bar_and_colour_and_states_only_if_asked(project, no_color, flags):
    project.write("pipeline.py", "{'deploy': False}")
    screen, terminal = pty.openpty()
    options = {"stdout": terminal, "env": {"TERM": "xterm", "NO_COLOR": no_color}}
    with project.started(
        "run",
        "pipeline.py",
        "-p",
        "sleep=600",
        "-p",
        "epochs=80",
        "-p",
        "tag=[/red]:smile:",
        *flags,
        **options,
    ) as process:
        os.close(terminal)
        shown = b""
        deadline = time.monotonic() + 60
        while b"attempt 1, 50%, loss 0.0575, " not in shown:
            assert time.monotonic() < deadline, shown[-200:]
            shown += os.read(screen, 4096)
        project("stop", "last")
        with suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
        assert process.wait(60) == 1
    os.close(screen)
    assert b"tag=[/red]:smile:" in shown
    assert (b"\x1b[0m" in shown) == (not no_color)
    assert shown.count(b"Check Rules\r\n") == len(flags)
