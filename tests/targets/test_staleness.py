"""`execute()` warns when the machine was deployed before the template changed, and at no other time."""

import shutil
import warnings

import pytest

from pipelines import StaleMachine, TrainingJob, TrainingPipeline
from pipelines.local.faults import Denied
from pipelines.targets.staleness import Fingerprint
from tests.support.runs import SKLEARN


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project" / "data").mkdir(parents=True)
    (folder / "rows.csv").write_text("1,2")
    (folder.parent / "train.py").write_text("print('old')")
    return folder.parent


def template(folder, data="data", rate=0.1):
    job = TrainingJob.from_script(folder / "train.py", hyperparameters={"rate": rate}, **SKLEARN)
    return TrainingPipeline(job, inputs={"train": folder / data}, pipeline_name="toy", deploy=False)


def warnings_of(pipeline):
    with warnings.catch_warnings(record=True, action="always", category=StaleMachine) as caught:
        pipeline.execute().stop()
    return [str(each.message) for each in caught if each.category is StaleMachine]


@pytest.mark.slow
def test_an_edited_script_runs_as_it_was_with_a_warning_at_the_callers_line(cloud, project):
    (pipeline := template(project)).create()
    (project / "train.py").write_text("print('new')")
    with pytest.warns(StaleMachine, match=r"\(code\).*create\(\).*cdk deploy") as caught:
        execution = pipeline.execute()
    assert caught.pop(StaleMachine).filename == __file__
    execution.wait(timeout=120)
    assert "old" in execution.logs()
    pipeline.create()
    assert warnings_of(pipeline) == []


def test_another_setting_or_other_data_is_named(cloud, project):
    template(project).create()
    (project / "other").mkdir()
    (project / "other" / "rows.csv").write_text("3,4")
    assert "(settings)" in warnings_of(template(project, rate=0.2))[0]
    assert "(data)" in warnings_of(template(project, data="other"))[0]


def test_another_checkout_is_unchanged_and_so_is_data_that_the_local_cloud_reads_in_place(
    cloud, project, tmp_path
):
    template(project).create()
    assert (
        warnings_of(template(shutil.copytree(project, tmp_path / "clone", copy_function=shutil.copy))) == []
    )
    (project / "data" / "more.csv").write_text("5,6")
    assert warnings_of(template(project)) == []


def test_a_caller_who_may_not_describe_the_machine_still_starts_the_run(cloud, project):
    template(project).create()
    cloud.inject(Denied("DescribeStateMachine"))
    assert warnings_of(pipeline := template(project, rate=0.2)) == []
    assert len(pipeline.workflow.list_executions()) == 1


def test_the_check_costs_one_call(cloud, project):
    (pipeline := template(project)).create()
    made = []
    pipeline.workflow.client.meta.events.register("before-call", lambda model, **_: made.append(model.name))
    pipeline.execute()
    assert made == ["DescribeStateMachine", "StartExecution"]


def test_huge_data_counts_by_its_size_and_is_not_read_whole(project):
    def fingerprint(size):
        with (project / "data" / "huge.bin").open("wb") as file:
            file.truncate(size)  # Sparse. Reading a terabyte would outlast any test run.
        return Fingerprint.of(template(project).plan())

    assert fingerprint(1 << 40) == fingerprint(1 << 40) != fingerprint((1 << 40) + 1)
    (project / "data" / "huge.bin").unlink()
