"""`approve`, `reject`, `rollback`, `run --from-job`, `delete` and `recipes`."""

import json

import pytest

from tests.cli.commands import wait_for_text


def serving(project, endpoint="toy"):
    return project("invoke", endpoint, "1").stdout.removeprefix("ok ")


def job(result):
    return result["attempts"][-1]["job_name"]


@pytest.mark.slow
def test_rollback_from_job_and_delete_across_processes(project):
    project.write(
        "pipeline.py", "{'gate': Gate('accuracy', beat_live='higher')}", "from pipelines import Gate"
    )
    assert "no local cloud" in project("rollback", "pipeline.py").stderr
    first, worse, better = (
        project.json("run", "pipeline.py", "-p", f"accuracy={n}") for n in (0.8, 0.7, 0.9)
    )
    assert (worse["deployed"], serving(project)) == (False, job(better))

    refusal = project("run", "pipeline.py", "-p", "accuracy=0.6").stdout
    assert "Succeeded after 1 attempt, but the live model stays.\n" in refusal
    assert "pipelines run pipeline.py --from-job toy-" in refusal

    (script := project.folder / "train.py").write_text(f"{script.read_text()}# An edit.\n")
    back = project("rollback", "pipeline.py", "--json")
    assert (json.loads(back.stdout)["model_name"], "Warning" in back.stderr) == (first["model_name"], False)
    assert (serving(project), project("rollback", "pipeline.py").exit_code) == (job(first), 1)
    assert project.json("run", "pipeline.py", "--from-job", job(better))["deployed"]

    assert project("delete", "pipeline.py").exit_code == 2
    assert "Deleted endpoints: toy." in project("delete", "pipeline.py", "--yes").stdout
    assert "There is no endpoint 'toy'" in project("invoke", "toy", "1").stderr


@pytest.mark.slow
def test_a_waiting_run_is_answered_from_another_process(project):
    project.write("pipeline.py", "{'approval': True}")
    for answer, status, words in (("reject", 1, "rejected: Not today."), ("approve", 0, "endpoint: toy")):
        with project.started("run", "pipeline.py", "--name", answer, "--verbose") as process:
            wait_for_text(process, "  Wait for Approval")
            assert f"pipelines {answer} {answer}" in process.log.read_text()
            assert project(answer, answer, "--reason", "Not today.").exit_code == 0
            assert process.wait(60) == status
        assert words in process.log.read_text()
    assert "not waiting for approval" in project("approve", "last").stderr


@pytest.mark.slow
def test_recipes(project):
    (project.folder / "menu.py").write_text(
        "from pipelines import RecipePipeline\npipeline = RecipePipeline(pipeline_name='menu')"
    )
    traffic = {"type": "Linear", "percent": 50}
    fields = {
        "gate": {"metric": "accuracy", "minimum": 0.9},
        "serving": {"instance_type": "ml.m5.large", "instance_count": 2, "traffic": traffic},
    }
    options = ["--framework", "sklearn", "--version", "1.2-1", "--metric", r"accuracy=accuracy=(\S+)"]
    put = project("recipes", "put", "menu.py", "cells", "train.py", *options, "-p", "learning_rate=0.2",
                  "--fields", json.dumps(fields))  # fmt: skip
    assert "pipelines run menu.py --recipe cells" in put.stdout, put.stderr

    stored = project("recipes", "get", "menu.py", "cells").stdout
    assert project("recipes", "put", "menu.py", "copy", "--fields", "@-", stdin=stored).exit_code == 0
    assert json.loads(project("recipes", "get", "menu.py", "copy").stdout) == json.loads(stored) | {
        "name": "copy"
    }
    result = project.json("run", "menu.py", "--recipe", "copy")
    assert serving(project, result["endpoint_name"]) == job(result)
    assert project.json("recipes", "runs", "menu.py", "copy")["records"][0]["result"] == result
    assert "accuracy=0.95" in project("recipes", "runs", "menu.py", "copy").stdout

    assert project("recipes", "delete", "menu.py", "copy").exit_code == 0
    assert project.json("recipes", "list", "menu.py") == ["cells"]
    assert project("run", "menu.py", "--recipe", "copy").exit_code == 2
    assert (
        'Did you mean "gate"?' in project("recipes", "put", "menu.py", "x", "--fields", '{"gat": 1}').stderr
    )
    assert "takes a RecipePipeline" in project("recipes", "list", "pipeline.py").stderr
