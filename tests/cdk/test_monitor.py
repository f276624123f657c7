import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import boto3
import pytest
from moto.events.models import EventPattern

from pipelines import InvalidTemplate
from pipelines.cdk import JobMonitor
from pipelines.functions import monitor_job
from pipelines.functions.lib.clients import ServiceBusy
from pipelines.local.faults import Denied, Throttle
from tests.cdk.synth import SAGEMAKER, Synthesized, new_stack, plain
from tests.support.runs import describe_job, eventually, names_of, toy_job

ROLE = "Monitor/MonitorJob/Role"


def fired(job="Research-1", rule="LowGPUUtilization", **changes):
    """Constructed, in the shape of a real event: absent values are empty strings."""
    job_arn = f"{SAGEMAKER}:training-job/{job.lower()}"
    detail = {
        "ProcessingJobArn": f"{SAGEMAKER}:processing-job/{job[:26]}-{rule}-0a1b2c3d",
        "ProcessingJobStatus": "Completed",
        "ProcessingInputs": [
            {"S3Input": {"S3Uri": f"s3://out/{job}/profiler-output"}, "DatasetDefinition": ""}
        ],
        "ExitMessage": f"RuleEvaluationConditionMet: Evaluation of the rule {rule} at step 0 resulted in the "
        "condition being met\n",
        "Environment": {"rule_to_invoke": rule, "TRAINING_JOB_ARN": job_arn},
        "TrainingJobArn": job_arn,
    }
    kind = "SageMaker Processing Job State Change"
    return {"source": "aws.sagemaker", "detail-type": kind, "detail": detail | changes}


OTHERS = [
    fired(rule="Overfit"),
    fired(ExitMessage=""),
    fired(ProcessingJobStatus="InProgress", ExitMessage=""),
    fired(ProcessingJobStatus="Failed", ExitMessage="", FailureReason="ClientError"),
    fired(Environment="", TrainingJobArn="", ExitMessage="Done"),
    fired() | {"detail-type": "SageMaker Training Job State Change"},
]


@cache
def synthesized(**options):
    JobMonitor(stack := new_stack(), "Monitor", **options)
    return Synthesized(stack)


@pytest.fixture
def deploy(cloud, monkeypatch):
    def deploy(**options):
        made = synthesized(**options)
        for name, value in made.properties("Monitor/MonitorJob/Function")["Environment"]["Variables"].items():
            monkeypatch.setenv(name, value)
        table = made.properties("Monitor/Reported")
        fields = {key: table[key] for key in ("KeySchema", "AttributeDefinitions", "BillingMode")}
        boto3.client("dynamodb").create_table(TableName=made.name("Monitor/Reported"), **fields)

    return deploy


@pytest.fixture
def jobs(cloud):
    """Two running jobs: a pipeline's, and a copy that a person started."""
    pipeline = plain(toy_job(sleep=600), inputs=None, serving=None, deploy=False)
    pipeline.create()
    pipeline.execute()
    (name,) = eventually(lambda: names_of("TrainingJob"))
    keys = ["AlgorithmSpecification", "HyperParameters", "OutputDataConfig", "ResourceConfig", "RoleArn"]
    request = {key: describe_job(name)[key] for key in [*keys, "StoppingCondition"]}
    boto3.client("sagemaker").create_training_job(TrainingJobName="Research-1", **request)
    return name, "Research-1"


def findings(cloud):
    return [each for each in cloud.notifications if "fired" in each.subject]


def status(job):
    return describe_job(job)["TrainingJobStatus"]


def test_the_rule_matches_only_the_rules_that_fired():
    def matches(made, event):
        return EventPattern.load(json.dumps(made.properties("Monitor/Rule")["EventPattern"])).matches_event(
            event
        )

    assert matches(synthesized(), fired())
    assert not any(matches(synthesized(), event) for event in OTHERS)
    assert matches(synthesized(rules=None), fired(rule="Overfit"))


def test_failed_deliveries_and_failed_calls_go_to_a_queue_with_an_alarm():
    made = synthesized()
    queue = made.arn("Monitor/DeadLetters")
    assert made.properties("Monitor/Rule")["Targets"][0]["DeadLetterConfig"]["Arn"] == queue
    assert made.properties("Monitor/MonitorJob/Function")["DeadLetterConfig"]["TargetArn"] == queue
    assert made.properties("Monitor/DeadLettersAlarm")["AlarmActions"] == [made.arn("Monitor/Topic")]


def test_it_may_stop_jobs_only_if_told_to_and_only_those_named():
    stop, job = "sagemaker:StopTrainingJob", f"{SAGEMAKER}:training-job/"
    assert not synthesized().allows(ROLE, stop, f"{job}research-1")
    told = synthesized(stop=True, job_name_prefix="Research-")
    assert told.allows(ROLE, stop, f"{job}research-1")
    assert told.allows(ROLE, stop, f"{job}Research-1")
    assert not told.allows(ROLE, stop, f"{job}production-1")


def test_a_finding_is_published_once_with_links_and_the_job_runs_on(cloud, deploy, jobs):
    deploy()

    def deliver(_):
        try:
            monitor_job.handler(fired(), None)
        except ServiceBusy:
            return "to be tried again"

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(deliver, range(4)))
    assert monitor_job.handler(fired(), None) == {"published": False}
    (sent,) = findings(cloud)
    assert sent.topic == synthesized().arn("Monitor/Topic")
    assert sent.subject == "Rule LowGPUUtilization fired on Research-1"
    assert "#/jobs/Research-1\n" in sent.message
    assert "TrainingJobs;prefix=Research-1/" in sent.message
    assert status("Research-1") == "InProgress"


def test_it_stops_a_persons_job_and_ignores_all_else(cloud, deploy, jobs):
    deploy(stop=True)
    for event in [*OTHERS, {}, fired(jobs[0])]:
        assert monitor_job.handler(event, None) == {"published": False}
    assert (findings(cloud), [status(job) for job in jobs]) == ([], ["InProgress"] * 2)

    monitor_job.handler(fired(), None)
    eventually(lambda: status("Research-1") == "Stopped")
    monitor_job.handler(fired(ProcessingJobArn="of-a-second-rule"), None)
    first, second = findings(cloud)
    assert "is being stopped" in first.message
    assert "is already Stopped" in second.message


def test_a_finding_survives_a_failed_publish_a_dead_call_and_a_refused_stop(cloud, deploy, jobs, monkeypatch):
    deploy(stop=True)
    cloud.inject(Denied("StopTrainingJob"), Throttle("Publish", times=99))
    with pytest.raises(Exception, match="Throttl"):
        monitor_job.handler(fired(), None)
    cloud.heal()
    cloud.inject(Denied("StopTrainingJob"))

    with monkeypatch.context() as patch:
        patch.setattr(monitor_job, "_stop", lambda job: exit())
        with pytest.raises(SystemExit):
            monitor_job.handler(fired(), None)
    with pytest.raises(ServiceBusy):
        monitor_job.handler(fired(), None)

    a_minute_later = monitor_job.time.time() + 60
    monkeypatch.setattr(monitor_job, "time", type("Clock", (), {"time": lambda: a_minute_later}))
    assert monitor_job.handler(fired(), None) == {"published": True}
    (sent,) = findings(cloud)
    assert "could not be stopped, and may still be running" in sent.message


@pytest.mark.parametrize(
    "arguments",
    [{"rules": "Overfit"}, {"rules": []}, {"stop": "false"}, {"job_name_prefix": "a*"}, {"topic": "arn:x"}],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InvalidTemplate, match=f"{next(iter(arguments))} is "):
        JobMonitor(new_stack(), "Monitor", **arguments)
