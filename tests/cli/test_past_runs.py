"""What still works after the process that ran a pipeline has ended."""

import json
import shutil
import subprocess
import sys
import time
from datetime import datetime

import pytest

from tests.cli.commands import REPO, Project


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("past"))
    began = time.monotonic()
    project.first = project("run", "pipeline.py", "-p", "learning_rate=10", "--name", "try-1")
    project.seconds = time.monotonic() - began
    project.second = project.json("run", "pipeline.py", "-p", "odd=\x1b[2J")
    return project


@pytest.fixture
def copy(past, project):
    shutil.copytree(past.root, project.root)
    return project


def test_a_piped_run_tells_its_story_in_plain_lines(past):
    text = past.first.stdout
    story = [
        "Attempt 1",
        "found ExplodingLoss",
        "repair: learning_rate 10 -> 0.1",
        "Attempt 2",
    ]
    places = [
        text.index(part) for part in [*story, "accuracy=0.95", "Succeeded after 2 attempts", "endpoint: toy"]
    ]
    assert (past.first.exit_code, places) == (0, sorted(places))
    assert [each for each in ("\x1b", "\r", "Check Rules", "notification") if each in text] == []
    assert (text.count("ExplodingLoss"), len(text.splitlines()) < 20) == (1, True)


def test_a_run_took_as_long_as_one_has_waited_for_it(past):
    (*_, first) = past.json("runs")
    took = datetime.fromisoformat(first["ended"]) - datetime.fromisoformat(first["started"])
    assert 0 < took.total_seconds() <= past.seconds


def test_runs_start_by_this_computers_clock_even_those_of_an_earlier_version(past, tmp_path):
    shutil.copytree(past.root / "runs", tmp_path / "runs")
    shutil.copytree(past.root / "machines", tmp_path / "machines")
    shutil.copy(past.root / "format.json", tmp_path)
    for number, path in enumerate(sorted(tmp_path.glob("runs/toy/*/execution.json"))):
        stored = json.loads(path.read_text())
        stored |= {key: stored[key] + 86_400 for key in ("startDate", "stopDate")}
        if number == 0:
            del stored["realStartDate"]
        path.write_text(json.dumps(stored))

    runs = past.json("runs", "--root", tmp_path)

    assert [run["run"] for run in runs] == [past.second["run"], "try-1"]
    assert all(datetime.fromisoformat(run["ended"]).timestamp() < time.time() for run in runs)


def test_runs_are_listed_newest_first(past):
    assert [run["run"] for run in past.json("runs")] == [past.second["run"], "try-1"]
    assert past.json("runs", "toy", "--status", "failed") == []
    reply = past("runs", "-n", "1")
    assert reply.stdout.splitlines()[1].split()[:3] == [past.second["run"], "toy", "SUCCEEDED"]
    assert "older runs" in reply.stderr
    assert 'Did you mean "toy"?' in past("runs", "toys").stderr


def test_reading_loads_no_interpreter_and_ignores_the_users_aws_settings(past, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "absent")
    program = f"""
import sys
from pipelines.cli import main
main(["show", "last", "--root", {str(past.root)!r}], standalone_mode=False)
assert "moto" not in sys.modules
"""
    assert "Succeeded" in subprocess.check_output([sys.executable, "-c", program], text=True, cwd=REPO)


def test_show_gives_the_result_that_run_gave(past):
    assert past.json("show", "last") == past.json("show", "last", "--follow") == past.second
    assert "repair:   learning_rate 10 -> 0.1" in past("show", "try-1").stdout


def test_a_run_is_found_by_any_of_its_names(past):
    result, arn = past.json("show", "try-1"), past.json("runs")[1]["execution_arn"]
    for name in ("try", "toy:try-1", arn, result["run"], result["attempts"][0]["job_name"]):
        assert past.json("show", name) == result
    for name, advice in [
        ("t", "fits 2 runs"),
        ("tri-1", 'Did you mean "try-1"?'),
        ("", "no run"),
        ("a b", "no run"),
    ]:
        reply = past("show", name)
        assert (reply.exit_code, advice in reply.stderr) == (2, True)


def test_logs(past):
    assert past("logs", "try-1").stdout.count("==> ") == 2
    assert "loss=nan" in past("logs", "try-1", "-a", "1").stdout
    assert "loss=nan" not in past("logs", "try-1", "-a", "2", "--follow").stdout
    assert "has made 2" in past("logs", "try-1", "-a", "3").stderr
    findings = json.loads(past("check", "-", "--json", stdin=past("logs", "try-1").stdout).stdout)["findings"]
    assert [finding["rule"] for finding in findings] == ["ExplodingLoss"]


def test_a_jobs_text_cannot_steer_the_terminal(past):
    assert "\x1b" not in past("show", "last").stdout + past("logs", "last").stdout


def test_report(past):
    assert past("report", "try-1").stdout == "Wrote try-1.html\n"
    assert "loss=nan" in (past.folder / "try-1.html").read_text()


def test_the_second_run_updated_the_endpoint_which_wakes_when_asked(past):
    assert past("invoke", "toy", "-1,2").stdout == f"ok {past.second['attempts'][0]['job_name']}"
    assert 'Did you mean "toy"?' in past("invoke", "toys", stdin="1").stderr


def test_stopping_a_run_that_has_ended_is_no_error(past):
    reply = past("stop", "last")
    assert (reply.exit_code, "already ended" in reply.stdout) == (0, True)


def test_reading_makes_no_folder(project):
    assert project.json("runs") == []
    assert project("clean").exit_code == 0
    for words in (["show", "last"], ["logs", "a"], ["stop", "a"], ["invoke", "a", "1"]):
        reply = project(*words)
        assert (reply.exit_code, "no local cloud" in reply.stderr) == (2, True)
    assert not project.root.exists()


def test_clean_frees_what_nothing_refers_to(copy):
    failed, served = copy.json("show", "try-1")["attempts"][0], copy.json("show", "last")["attempts"][0]

    def jobs_with_models():
        return {path.parent.parent.name for path in copy.root.rglob("model.tar.gz")}

    assert "would free" in copy("clean", "--dry-run").stdout
    assert failed["job_name"] in jobs_with_models()
    assert copy("clean").exit_code == 0

    assert failed["job_name"] not in jobs_with_models()
    assert "loss=nan" in copy("logs", "try-1").stdout
    assert copy("invoke", "toy", "1").stdout == f"ok {served['job_name']}"


@pytest.mark.slow
def test_clean_frees_a_model_that_only_the_cache_and_its_lineage_remember(project):
    project.write("pipeline.py", "{'cache': True, 'serving': Serving('ml.m5.large', keep=2)}")
    old, *kept = (project.json("run", "pipeline.py", "-p", f"accuracy={n}") for n in (0.7, 0.8, 0.9))
    assert project("clean").exit_code == 0

    left = {path.parent.parent.name for path in project.root.rglob("model.tar.gz")}
    assert left == {each["attempts"][0]["job_name"] for each in kept}
    again = project.json("run", "pipeline.py", "-p", "accuracy=0.7", "--no-compare")
    assert (again["deployed"], again["model_data"] == old["model_data"]) == (True, False)


def test_clean_forgets_old_runs_only_with_consent(copy):
    copy("run", "pipeline.py", "-p", "flaw=crash", "--name", "crashed")
    assert "give --yes" in copy("clean", "--keep", "0").stderr
    assert len(copy.json("runs")) == 3

    assert copy("clean", "--keep", "0", "--yes").exit_code == 0

    assert "crashed" not in [run["run"] for run in copy.json("runs")]
    assert not list(copy.root.rglob("*crashed*"))
    assert copy("invoke", "toy", "1").exit_code == 0


def test_clean_all_leaves_what_is_not_the_clouds(copy):
    (copy.root / "notes.txt").write_text("mine")
    assert copy("clean", "--all", "--yes").exit_code == 0
    assert {path.name for path in copy.root.iterdir()} == {"notes.txt", "lock", "guests", ".gitignore"}
    assert copy.json("runs") == []
