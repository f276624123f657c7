"""`status`, `compare` and `runs --metrics`."""

import json
import runpy
from contextlib import chdir

import boto3
import pytest

from tests.support.runs import job_of, run


def load(project):
    with chdir(project.folder):
        return runpy.run_path("pipeline.py")["pipeline"]


@pytest.mark.slow
def test_what_is_live_where_it_came_from_and_what_changed(project):
    assert "no local cloud" in project("status", "pipeline.py").stderr
    old, new = (project.json("run", "pipeline.py", "-p", f"accuracy={n}") for n in (0.8, 0.9))

    (endpoint,) = project.json("status", "pipeline.py")["endpoints"]
    assert [each["model_name"] for each in (endpoint["live"], *endpoint["before"])] == [
        new["run"],
        old["run"],
    ]
    assert new["lineage"].items() <= endpoint["live"]["lineage"].items()
    text = project("status", "pipeline.py").stdout
    assert [each in text for each in (new["lineage"]["code"], "accuracy=0.9", "accuracy=0.8")] == [True] * 3

    changed = project.json("compare", old["run"], "last")["changed"]
    assert changed == {"hyperparameters.accuracy": ["0.8", "0.9"], "metrics.accuracy": [0.8, 0.9]}
    of_three = project.json("compare", old["run"], "last", old["run"])
    assert of_three["changed"]["metrics.accuracy"] == [0.8, 0.9, 0.8]
    assert of_three["same"]["log.training_loss"] > 0
    assert "The same: status, deployed, code" in project("compare", old["run"], "last").stdout
    assert [each["metrics"] for each in project.json("runs", "--metrics")] == [
        {"accuracy": n} for n in (0.9, 0.8)
    ]

    assert "\nRolled back.\n" in project("rollback", "pipeline.py").stdout
    (endpoint,) = project.json("status", "pipeline.py")["endpoints"]
    assert (endpoint["live"]["lineage"]["run"], endpoint["before"]) == (old["run"], [])
    assert project.json("compare", new["run"], "last")["changed"]["metrics.accuracy"] == [0.9, None]
    assert project("compare", "nothing", "last").exit_code == 2


@pytest.fixture
def released(cloud, project):
    """A local cloud on loopback stands in for the account."""
    return run(load(project))


def test_with_aws(project, released):
    failed = run(load(project), hyperparameters={"flaw": "crash"})
    (endpoint,) = project.json("status", "pipeline.py", "--aws")["endpoints"]
    assert (endpoint["status"], endpoint["live"]["lineage"]["job"]) == ("InService", job_of(released))
    assert project.json("compare", released.run, failed.run, "--aws")["changed"]["error"] == [
        None,
        "TrainingFailed",
    ]
    rows = [line.split()[-2:] for line in project("runs", "--metrics", "--aws").stdout.splitlines()]
    assert rows == [["DEPLOYED", "accuracy"], ["no", "-"], ["yes", "0.95"]]
    assert not project.root.exists()


def test_a_release_of_format_1_has_no_lineage_and_a_newer_format_is_refused(project, released):
    dynamodb, table = boto3.client("dynamodb"), f"{load(project).naming().prefix}-releases"
    lineage = {"pk": {"S": "lineage"}, "sk": {"S": released.run}}
    dynamodb.delete_item(TableName=table, Key=lineage)
    entries = json.dumps([{"config": released.run, "count": 1, "previous": None, "since": 1_700_000_000_000}])
    history = {"pk": {"S": "endpoint"}, "sk": {"S": "toy"}, "ledger": {"S": entries}}
    dynamodb.put_item(TableName=table, Item=history)
    text = project("status", "pipeline.py", "--aws").stdout
    assert [each in text for each in (released.run, "2023-11-1", "not recorded")] == [True] * 3

    for item in (lineage, history):
        dynamodb.put_item(TableName=table, Item=item | {"format": {"N": "99"}})
        refused = project("status", "pipeline.py", "--aws")
        assert (refused.exit_code, "format 99" in refused.stderr) == (2, True)
        dynamodb.delete_item(TableName=table, Key=lineage)
