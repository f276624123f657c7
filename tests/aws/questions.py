"""What nobody can learn without an account. Each question yields the lines of its answer."""

import json
import re
import secrets
import time
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path

import boto3
from botocore.exceptions import ClientError

from pipelines import Gate, RetrainingPipeline, Serving, SmokeTest, TrainingJob, TrainingPipeline, Tuning
from pipelines.specs.aws.placeholders import BUCKET, join
from pipelines.specs.jobs.debugger import EvaluatorImage

from . import live_model

MOUNT = {
    "FileSystemId": "fs-00000000",
    "FileSystemType": "EFS",
    "FileSystemAccessMode": "ro",
    "DirectoryPath": "/",
}
NEWER_FIELDS = {
    "RetryStrategy": {"RetryStrategy": {"MaximumRetryAttempts": 1}},
    "KeepAlivePeriodInSeconds": {"ResourceConfig": {"KeepAlivePeriodInSeconds": 60}},
    "ProfilerConfig": {"ProfilerConfig": {"DisableProfiler": True}},
    "ProfilerRuleConfigurations": {
        "ProfilerRuleConfigurations": [{"RuleConfigurationName": "a", "RuleEvaluatorImage": "a"}]
    },
    "FileSystemDataSource": {
        "InputDataConfig": [{"ChannelName": "a", "DataSource": {"FileSystemDataSource": MOUNT}}]
    },
    "ContainerEntrypoint": {"AlgorithmSpecification": {"ContainerEntrypoint": ["true"]}},
    "MaxPendingTimeInSeconds": {"StoppingCondition": {"MaxPendingTimeInSeconds": 7200}},
}
# SageMaker refuses this, so a request that gets as far as SageMaker starts nothing.
NO_SUCH_INSTANCE = {"ResourceConfig": {"InstanceType": "ml.none.large"}}
LONG = {"HyperParameters": {"sleep": "900"}}


def _job(**options):
    return TrainingJob.from_script(
        Path(__file__).parents[1] / "support" / "toy.py",
        framework="sklearn",
        version="1.9-0",
        hyperparameters={"learning_rate": 0.1},
        metrics={"accuracy": r"accuracy=(\S+)"},
        max_run=1800,
        **options,
    )


def search_template(name):
    tuning = Tuning({"learning_rate": [5, 0.1]}, maximize="accuracy", strategy="Grid", parallel=1)
    job = _job(checkpoint_uri=join("s3://", BUCKET, f"/{name}-search/models/checkpoints"))
    return TrainingPipeline(job, tuning=tuning, pipeline_name=f"{name}-search", deploy=False)


def template(name):
    serving = Serving("ml.m5.large", smoke_test=SmokeTest("1", "text/csv", "ok"))
    gate = Gate("accuracy", minimum=0.5, beat_live="higher")
    return RetrainingPipeline(_job(), pipeline_name=name, serving=serving, gate=gate)


def all_templates(name):
    return [template(name), search_template(name), *live_model.live_templates(name)]


class Site:
    """A deployed pipeline, and a role for small machines beside it."""

    def __init__(self, pipeline, probe_role, pause=10):
        self.pipeline, self.probe_role, self.pause = pipeline, probe_role, pause
        self.sagemaker, self.machines = boto3.client("sagemaker"), boto3.client("stepfunctions")
        self.prefix, self.undo = pipeline.naming().prefix, ExitStack()
        self.search = search_template(pipeline.name)
        self.live, self.drift, self.quality, self.scoring, self.queued = live_model.live_templates(
            pipeline.name
        )
        self.partition = self.sagemaker.meta.partition

    def jobs(self, **filters):
        pages = self.sagemaker.get_paginator("list_training_jobs").paginate(
            NameContains=self.prefix, **filters
        )
        return list(pages.search("TrainingJobSummaries[].TrainingJobName"))

    def status(self, job):
        return self.sagemaker.describe_training_job(TrainingJobName=job)["TrainingJobStatus"]

    def stop(self, job):
        with suppress(ClientError):  # It has ended, or never began.
            self.sagemaker.stop_training_job(TrainingJobName=job)

    def until(self, condition, seconds=1800):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"Still waiting after {seconds} s.")
            time.sleep(self.pause)
        return value

    def request(self, *changes):
        """One like that of the pipeline's own jobs, under a new name."""
        job = self.sagemaker.describe_training_job(TrainingJobName=self.jobs(StatusEquals="Completed")[0])
        kept = {
            "AlgorithmSpecification": ("TrainingImage", "TrainingInputMode"),
            "HyperParameters": ("sagemaker_program", "sagemaker_submit_directory", "sagemaker_region"),
            "OutputDataConfig": ("S3OutputPath",),
            "ResourceConfig": ("InstanceType", "InstanceCount", "VolumeSizeInGB"),
            "StoppingCondition": ("MaxRuntimeInSeconds",),
        }
        request = {field: {key: job[field][key] for key in keys} for field, keys in kept.items()}
        for field, value in (item for change in changes for item in change.items()):
            request[field] = request[field] | value if field in request else value
        return request | {
            "TrainingJobName": f"{self.prefix}-{secrets.token_hex(4)}",
            "RoleArn": job["RoleArn"],
        }

    def task(self, call, **fields):
        resource = f"arn:{self.partition}:states:::{call}"
        return {
            "Type": "Task",
            "Resource": resource,
            "Arguments": "{% $states.input %}",
            "End": True,
            **fields,
        }

    def start(self, state, given):
        """Run a machine of one state. Gives a function that waits for its description at the end."""
        definition = json.dumps({"QueryLanguage": "JSONata", "StartAt": "Ask", "States": {"Ask": state}})
        machine = self.machines.create_state_machine(
            name=f"{self.prefix}-{secrets.token_hex(4)}", definition=definition, roleArn=self.probe_role
        )["stateMachineArn"]
        self.undo.callback(self.machines.delete_state_machine, stateMachineArn=machine)
        arn = self.machines.start_execution(stateMachineArn=machine, input=json.dumps(given))["executionArn"]
        self.undo.callback(self.machines.stop_execution, executionArn=arn)

        def ended():
            description = self.machines.describe_execution(executionArn=arn)
            return description["status"] != "RUNNING" and description

        return lambda: self.until(ended)

    def clean_up(self):
        for each in (self.pipeline, self.live, self.drift, self.quality, self.scoring, self.queued):
            for execution in each.workflow.list_executions():
                if execution.describe()["status"] == "RUNNING":
                    execution.stop()
        for job in self.jobs(StatusEquals="InProgress"):
            self.stop(job)
        for each in (self.search, self.drift, self.quality, self.scoring):
            each.delete()
        for each in (self.live, self.queued, self.pipeline):
            each.delete(endpoints=True)
        # An endpoint needs its role, which goes with the stack, until it is gone.
        self.until(lambda: not self.sagemaker.list_endpoints(NameContains=self.pipeline.name)["Endpoints"])


def roles(site):
    """Are the roles enough?"""
    first = site.pipeline.execute(hyperparameters={"learning_rate": 5, "linger": 900, "accuracy": 0.8}).wait()
    yield f"A first release: {[each['outcome'] for each in first.attempts]}, deployed {first.deployed}"
    yield f"An update: deployed {site.pipeline.execute().wait().deployed}"
    yield f"A rollback: back on the first model {site.pipeline.rollback().model_name == first.model_name}"
    execution = site.pipeline.execute(hyperparameters={"sleep": 900})
    (job,) = site.until(lambda: site.jobs(StatusEquals="InProgress"))
    site.machines.stop_execution(executionArn=execution.execution_arn)
    site.until(lambda: site.status(job) == "Stopped", 600)
    yield "An abort: the clean-up stopped the job"


def trials(site):
    """May one trial of a tuning job be stopped, and are trials named, tagged and checkpointed as assumed?"""
    result = site.search.execute(hyperparameters={"linger": 600}).wait()
    jobs = {
        each["outcome"]: site.sagemaker.describe_training_job(TrainingJobName=each["job_name"])
        for each in result.trials
    }
    yield f"The trial that diverged is {jobs['ExplodingLoss']['TrainingJobStatus']}. {result.tuning['note'] or ''}"
    yield f"The search went on: {[each['outcome'] for each in result.trials]}"
    form = re.escape(result.tuning["job_name"]) + r"-\d{3}-[0-9a-f]{8}"
    yield f"Names as assumed: {all(re.fullmatch(form, each['TrainingJobName']) for each in jobs.values())}"
    yield f"Checkpoints apart: {len({each['CheckpointConfig']['S3Uri'] for each in jobs.values()}) > 1}"
    yield f"The winner's from_job: {site.search.execute(from_job=jobs['Completed']['TrainingJobName']).wait().status}"


def fields(site):
    """Which newer fields does the optimized integration accept?"""
    for name, change in NEWER_FIELDS.items():
        ending = site.start(
            site.task("sagemaker:createTrainingJob"), site.request(change, NO_SUCH_INSTANCE)
        )()
        problem = f"{ending.get('error')}: {ending.get('cause')}"
        yield f"{name}: {'accepted' if problem.startswith('SageMaker.') else problem}"


def debugger(site):
    """What does this account get for Debugger's fields?"""
    rule = {
        "RuleConfigurationName": "ExplodingTensor",
        "RuleEvaluatorImage": EvaluatorImage().uri(site.sagemaker.meta.region_name),
        "RuleParameters": {"rule_to_invoke": "ExplodingTensor"},
    }
    request = site.request({"DebugRuleConfigurations": [rule]})
    try:
        site.sagemaker.create_training_job(**request, DebugHookConfig=request["OutputDataConfig"])
    except ClientError as error:
        yield f"Refused: {error}"
        return
    site.until(lambda: site.status(request["TrainingJobName"]) not in ("InProgress", "Stopping"))
    job = site.sagemaker.describe_training_job(TrainingJobName=request["TrainingJobName"])
    yield f"Accepted. The job is {job['TrainingJobStatus']}, with {job.get('DebugRuleEvaluationStatuses')}"


def sync(site):
    """How does .sync report a stopped job, and does a time-out stop the job?"""
    job = (request := site.request(LONG))["TrainingJobName"]
    wait = site.start(site.task("sagemaker:createTrainingJob.sync"), request)
    site.until(lambda: job in site.jobs())
    site.stop(job)
    ending = wait()
    yield f"Stopped by hand: {ending['status']}, {ending.get('error')}: {ending.get('cause', '')[:200]}"

    job = (request := site.request(LONG))["TrainingJobName"]
    ending = site.start(site.task("sagemaker:createTrainingJob.sync", TimeoutSeconds=2), request)()
    time.sleep(6 * site.pause)
    yield f"After {ending.get('error')}, the job is {site.status(job)}"


def throttling(site):
    """What is throttling called?"""
    for call in ("sagemaker:createTrainingJob", "aws-sdk:sagemaker:createTrainingJob"):
        catch = {"ErrorEquals": ["States.ALL"], "Next": "Note"}
        note = "{% $contains($states.input.Cause, 'Rate exceeded') ? $states.input.Error : '' %}"
        states = {
            "Call": site.task(call, Catch=[catch]),
            "Note": {"Type": "Pass", "Output": note, "End": True},
        }
        burst = {"Type": "Map", "ItemProcessor": {"StartAt": "Call", "States": states}, "End": True}
        names = [
            each
            for each in json.loads(site.start(burst, [site.request(NO_SUCH_INSTANCE)] * 40)()["output"])
            if each
        ]
        yield f"{call}: {len(names)} of 40 calls at once were throttled, as {sorted(set(names))}"


def ask_all(site, say):
    """Gives whether every question got its answer."""
    failures, following = (
        0,
        (live_model.evaluation, live_model.drift, live_model.scoring, live_model.asynchronous),
    )
    with site.undo:
        site.undo.callback(site.clean_up)
        for question in (roles, trials, *following, fields, debugger, sync, throttling):
            say(f"\n{question.__doc__}")
            try:
                for line in question(site):
                    say(f"  {line}")
            except Exception:
                failures += 1
                say(traceback.format_exc())
    return failures == 0
