"""After an abort, nothing of the run goes on, and nobody else's things are touched."""

import boto3
import pytest

from pipelines import RetrainingPipeline, Serving, SmokeTest
from pipelines.functions.lib import temporary_resources
from tests.support.fault_injector import FaultInjector
from tests.support.runs import describe_job, eventually, job_of, names_of, run, toy_job


def test_an_abort_stops_that_runs_job_and_no_other(cloud):
    (pipeline := RetrainingPipeline(toy_job(sleep=60), pipeline_name="toy")).create()
    aborted, other = pipeline.execute(), pipeline.execute()
    eventually(lambda: len(names_of("TrainingJob")) == 2)
    # As the console does, and not through `execution.stop()`, which stops the job itself.
    boto3.client("stepfunctions").stop_execution(executionArn=aborted.execution_arn)
    eventually(lambda: describe_job(f"{aborted.name}-1")["TrainingJobStatus"] == "Stopped")
    assert describe_job(f"{other.name}-1")["TrainingJobStatus"] == "InProgress"


@pytest.mark.slow
@pytest.mark.parametrize("state", ["Training", "Create Staging Endpoint", "Smoke Test"])
def test_a_call_that_is_in_flight_at_the_abort_leaves_nothing(cloud, calls, state):
    serving = Serving("ml.m5.large", smoke_test=SmokeTest("1", "text/csv"))
    calls.around = FaultInjector("abort", state)
    job = toy_job(sleep=60 if state == "Training" else 0)
    assert run(RetrainingPipeline(job, pipeline_name="toy", serving=serving)).error == "Aborted"
    cloud.settle()
    eventually(lambda: names_of("Endpoint") == names_of("TrainingJob", StatusEquals="InProgress") == [])
    assert names_of("Model") == names_of("EndpointConfig") == []


def test_a_resource_of_the_right_name_but_another_run_stays(cloud):
    result = run(RetrainingPipeline(toy_job(), pipeline_name="toy"))
    for kind, name in (("Model", result.model_name), ("Endpoint", "toy"), ("TrainingJob", job_of(result))):
        temporary_resources.remove(boto3.client("sagemaker"), kind, name, "another-runs-id")
        assert names_of(kind) == [name]
