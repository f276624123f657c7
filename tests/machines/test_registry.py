"""The Model Registry, and a person's approval."""

from unittest import mock

import boto3
import pytest

from pipelines import Approval, Gate, InvalidInput, Serving, TrainingPipeline
from tests.support.runs import ask, eventually, job_of, names_of, run, toy_job


def registering(**options):
    options = {"register": True, "serving": Serving("ml.m5.large")} | options
    (pipeline := TrainingPipeline(toy_job(), pipeline_name="live", **options)).create()
    return pipeline


def waiting(pipeline, **arguments):
    execution = pipeline.execute(**arguments)
    eventually(lambda: execution.awaits_approval)
    return execution


def package(result):
    return boto3.client("sagemaker").describe_model_package(ModelPackageName=result.model_package)


def test_each_model_that_passes_is_registered_with_its_metrics_and_its_run(cloud):
    pipeline = registering(deploy=False, register="Candidates", gate=Gate("accuracy", minimum=0.9))
    assert run(pipeline, hyperparameters={"accuracy": 0.5}).model_package is None
    results = [run(pipeline), run(pipeline)]

    assert [each.model_package.partition("/")[2] for each in results] == ["candidates/1", "candidates/2"]
    entry = package(results[1])
    assert entry["ModelApprovalStatus"] == "Approved"
    assert entry["InferenceSpecification"]["Containers"][0]["ModelDataUrl"] == results[1].model_data
    assert (
        entry["CustomerMetadataProperties"].items()
        >= {"run": results[1].run, "metric:accuracy": "0.95"}.items()
    )


def test_a_release_waits_until_it_is_approved(cloud):
    execution = waiting(registering(approval=True))
    assert names_of("Endpoint") == []
    assert f"pipelines approve {execution.name}" in cloud.notifications[0].message
    execution.approve("Looks\nright.")

    result = execution.wait()
    assert ask("live") == job_of(result)
    assert (package(result)["ModelApprovalStatus"], package(result)["ApprovalDescription"]) == (
        "Approved",
        "Looks right.",
    )
    with pytest.raises(InvalidInput, match=r"not waiting for approval\. It is succeeded"):
        execution.reject()


def test_a_rejected_model_can_be_released_later(cloud):
    (execution := waiting(pipeline := registering(approval=True))).reject("Not on a Friday.")
    rejected = execution.wait(check=False)
    assert (rejected.error, package(rejected)["ModelApprovalStatus"]) == ("Rejected", "Rejected")
    assert "Not on a Friday." in rejected.cause
    assert names_of("Endpoint") == []

    (again := waiting(pipeline, from_job=job_of(rejected))).approve()
    assert (again.wait().deployed, ask("live")) == (True, job_of(rejected))


def test_a_model_whose_release_fails_does_not_stay_approved(cloud):
    entry = package(run(registering(), hyperparameters={"flaw": "load"}))
    assert entry["ModelApprovalStatus"] == "Rejected"
    assert (
        "did not take the new model. It is Failed. The model could not be loaded"
        in entry["ApprovalDescription"]
    )


def test_no_answer_in_time_is_a_rejection(cloud):
    # A run awaits approval a moment before its deadline is set, and a jump before that would not count.
    with mock.patch.object(cloud.clock, "standing_by", wraps=cloud.clock.standing_by) as standing_by:
        execution = waiting(registering(approval=Approval(timeout=3600)))
        eventually(lambda: standing_by.called)
    cloud.clock.advance_to(cloud.clock.now() + 3601)
    result = execution.wait(timeout=120, check=False)
    assert (result.error, package(result)["ModelApprovalStatus"]) == ("Rejected", "Rejected")
    assert "Nobody approved" in result.cause


@pytest.mark.slow
def test_a_version_that_loses_under_the_lock_does_not_stay_approved(cloud):
    (pipeline := registering(approval=True, gate=Gate("accuracy", beat_live="higher"))).create()
    runs = [pipeline.execute(hyperparameters={"accuracy": value}) for value in (0.9, 0.5)]
    eventually(lambda: all(each.awaits_approval for each in runs))
    statuses = []
    for each in runs:
        each.approve()
        statuses.append(package(each.wait())["ModelApprovalStatus"])
    assert statuses == ["Approved", "Rejected"]
