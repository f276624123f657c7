"""The fault matrix and the proof of least privilege, for batch serving, promotion, scoring, drift and quality.

Only the Tasks that test_fault_matrix.py does not have are struck here.
"""

import re
import uuid
from collections import defaultdict

import boto3
import pytest

from pipelines import (
    Batch,
    DataCapture,
    DriftPipeline,
    Gate,
    QualityPipeline,
    ScoringPipeline,
    Serving,
    TrainingPipeline,
)
from pipelines.functions.lib.temporary_resources import JOBS
from pipelines.runs.status import endpoints_status
from tests.machines.scenarios import SCENARIOS, scenario_for
from tests.machines.test_fault_matrix import ERRORS, all_tasks
from tests.machines.test_least_privilege import REASONS, UNSCOPED
from tests.support.fault_injector import TRANSIENT, FaultInjector, all_faults
from tests.support.policy import MACHINE
from tests.support.runs import files_in, linear_job, names_of, path_of, put, run

GATE = Gate("accuracy", minimum=0.1, beat_live="higher")
SHARED = ("cloudwatch:PutMetricData", "s3:ListBucket")


class Subject:
    """A pipeline, what it needs on a cloud, and what must hold after each of its runs."""

    error = None
    """Of a run whose job fails."""
    failure_notice = None
    """A Task that only such a run reaches, beside those that read the log."""

    def __init__(self, name="m"):
        self.name, self.weight, self.pipeline = name, 1, self.build(name)

    def better(self):
        self.weight += 0.01
        return {"hyperparameters": {"weight": self.weight}}

    @classmethod
    def run_for(cls, task):
        """The kind of run that reaches a Task."""
        scenario = "crashes" if task == cls.failure_notice else scenario_for(task)
        return scenario if scenario in ("crashes", "finds the lock held", "loses replies") else "succeeds"

    def start(self, cloud, task):
        """Gives the run, and the error with which it ends if left alone."""
        cloud.heal()
        kind = self.run_for(task)
        run_input = self.prepare(fails=kind == "crashes")
        if kind == "finds the lock held":
            self.hold_lock()
        cloud.inject(*SCENARIOS[kind].mishaps(0) if kind == "loses replies" else ())
        return self.pipeline.execute(**run_input), self.error if kind == "crashes" else None

    def hold_lock(self):
        holder = self.pipeline.workflow.execute(inputs={"job_name": 7})
        holder.wait(check=False)
        boto3.client("dynamodb").update_item(
            TableName=self.table(),
            Key={"pk": {"S": "endpoint"}, "sk": {"S": "(batch)"}},
            UpdateExpression="SET holder = :holder",
            ExpressionAttributeValues={":holder": {"S": holder.execution_arn}},
        )

    def table(self):
        return f"{self.pipeline.naming().prefix}-releases"


class BatchServing(Subject):
    def build(self, name):
        return TrainingPipeline(
            linear_job(),
            inputs={"train": "s3://lake/train/"},
            pipeline_name=name,
            serving=Batch("ml.m5.large", keep=2),
            gate=GATE,
            register=True,
            share_with="222222222222",
        )

    def furnish(self):
        put("s3://lake/train/a.csv", "1")
        for _ in range(2):
            run(self.pipeline, **self.better())

    def prepare(self, fails):
        return self.better()

    def check(self, result):
        (status,) = endpoints_status(boto3.client, self.table())
        assert status["live"]["model_name"] in names_of("Model")
        assert not result.deployed or status["live"]["model_name"] == result.model_name


class Promotion(Subject):
    def build(self, name):
        return TrainingPipeline(
            linear_job(),
            pipeline_name=name,
            gate=Gate("accuracy", minimum=0.1),
            deploy=False,
            accept_from=f"{name}-dev",
        )

    def furnish(self):
        dev = TrainingPipeline(linear_job(), pipeline_name=f"{self.name}-dev", register=True, deploy=False)
        self.version = run(dev, **self.better()).model_package

    def prepare(self, fails):
        return {"from_model": self.version}

    def check(self, result):
        assert result.attempts == []
        assert result.error or result.gate[0]["passed"]


class Scoring(Subject):
    error = "ScoringFailed"

    def build(self, name):
        self.model = TrainingPipeline(
            linear_job(), pipeline_name=f"{name}-model", serving=Batch("ml.m5.large")
        )
        return ScoringPipeline(self.model, "s3://lake/rows/", pipeline_name=name, notify=True)

    def furnish(self):
        self.live = run(self.model).model_name

    def prepare(self, fails):
        put("s3://lake/rows/a.csv", "" if fails else "x\n1\n")
        return {}

    def check(self, result):
        written = files_in(f"s3://pipelines-local/{self.name}/scores/")
        for marker in (key for key in written if key.endswith("_SUCCESS")):
            assert written[marker.replace("_SUCCESS", "a.csv")] == "x,prediction\n1,1\n"
        assert result.error or "_SUCCESS" in files_in(result.output)
        assert self.live in names_of("Model")
        assert [name for name in names_of("Model") if name.startswith(self.pipeline.naming().prefix)] == []


class Drift(Subject):
    error, failure_notice = "DriftCheckFailed", "Notify Ending"
    key = "drift"

    def build(self, name):
        serving = Serving("ml.m5.large", data_capture=DataCapture(100))
        self.model = TrainingPipeline(
            linear_job(),
            inputs={"train": "s3://lake/train/"},
            pipeline_name=f"{name}-model",
            serving=serving,
            gate=GATE,
        )
        return self.check_of(self.model, pipeline_name=name, min_rows=20, retrain=True, pause=0)

    def check_of(self, model, **options):
        return DriftPipeline(model, reference="s3://lake/usual/", **options)

    def furnish(self):
        put("s3://lake/train/a.csv", "1")
        run(self.model, **self.better())
        boto3.client("sagemaker-runtime").invoke_endpoint(
            EndpointName=self.model.name, ContentType="text/csv", Body="9\n" * 40, InferenceId="a"
        )

    def prepare(self, fails):
        self.put_its_data(fails)
        put("s3://lake/train/a.csv", uuid.uuid4().hex)
        self.runs_before = len(self.model.workflow.list_executions())
        return {}

    def put_its_data(self, fails):
        put("s3://lake/usual/a.csv", "1,2\n" if fails else "1\n" * 40)

    def check(self, result):
        runs = self.model.workflow.list_executions()
        started = runs[: len(runs) - self.runs_before]
        for each in started:
            each.wait()  # Its model is no better, so the live one stays.
        assert len(started) <= 1
        assert result.error or [each.execution_arn for each in started] == [
            result.other_keys[self.key]["retraining"]
        ]


class Quality(Drift):
    error, key = "QualityCheckFailed", "quality"

    def check_of(self, model, **options):
        return QualityPipeline(
            model, "s3://lake/labels/", label="y", gate=Gate("mae", maximum=1), wait=0, **options
        )

    def put_its_data(self, fails):
        put("s3://lake/labels/a.csv", "inference_id,row,y\n" + "".join(f"a,{n},{n % 2}\n" for n in range(40)))


SUBJECTS = {
    "batch": BatchServing,
    "promotion": Promotion,
    "scoring": Scoring,
    "drift": Drift,
    "quality": Quality,
}


def new_tasks(subject):
    """A follower's Tasks all count. Of a pipeline that trains, those of its own way to release do."""
    known = {name for _, name, _ in all_tasks()} if subject in (BatchServing, Promotion) else set()
    states = subject("matrix").pipeline.to_asl()["States"]
    if subject is Quality:  # The others are those of a drift check.
        return ["Find Predictions", "Process quality", "Judge Quality", "Notify Quality", "Publish Metric"]
    return [
        name
        for name, state in states.items()
        if state["Type"] == "Task"
        and (name not in known or re.search("Lock|Holder|Release|Lineage|Old Model", name))
    ]


def cases():
    groups = defaultdict(list)
    for key, subject in SUBJECTS.items():
        for task in new_tasks(subject):
            groups[key, subject.run_for(task)].append(task)
    return [pytest.param(SUBJECTS[key], tasks, id=f"{key}: {run}") for (key, run), tasks in groups.items()]


def finish(cloud, execution):
    result = execution.wait(timeout=120, check=False)
    cloud.settle()
    return result


@pytest.mark.slow
@pytest.mark.parametrize(("kind_of_subject", "tasks"), cases())
def test_the_guarantees_hold(cloud, calls, subtests, kind_of_subject, tasks):
    (subject := kind_of_subject()).furnish()
    subject.pipeline.create()
    undisturbed = calls.around
    for fault in all_faults(tasks):

        def strike_its_own(caller, operation, call, fault=fault):
            return fault(caller, operation, call) if caller.pipeline == subject.name else call()

        with subtests.test(states=fault.states, fault=fault.kind):
            calls.around = strike_its_own
            execution, error = subject.start(cloud, tasks[0])
            result = finish(cloud, execution)
            calls.around = undisturbed
            cloud.heal()
            assert fault.has_struck
            lasting = ["Aborted"] if fault.kind == "abort" else [None, *ERRORS]
            assert result.error in ([error] if fault.kind in TRANSIENT else lasting), result.cause
            subject.check(result)
            assert [name for each in JOBS for name in names_of(each, StatusEquals="InProgress")] == []


@pytest.mark.slow
@pytest.mark.parametrize("kind_of_subject", SUBJECTS.values(), ids=SUBJECTS)
def test_each_new_action_is_used_and_would_be_denied_on_another_pipeline(cloud, calls, kind_of_subject):
    kind_of_subject("m").pipeline.create()
    (subject := kind_of_subject("m-v2")).furnish()
    subject.pipeline.create()
    tasks, reached = new_tasks(kind_of_subject), set()
    for task in tasks:
        if task not in reached:
            execution, _ = subject.start(cloud, task)
            subject.check(finish(cloud, execution))
            reached.update(path_of(execution))
    cloud.heal()
    for task in {"Process rows", "Score", "Process drift", "Process quality", "Send Requests"}.intersection(
        tasks
    ):
        calls.around = FaultInjector("abort", task)
        finish(cloud, subject.start(cloud, task)[0])

    own = [task for task in subject.pipeline.plan().tasks if task.state_id in tasks]
    roles = [(MACHINE, task.statements) for task in own]
    roles += [(task.function.name, task.function.statements) for task in own if task.function]
    granted = {(role, action) for role, statements in roles for each in statements for action in each.actions}
    needs = [need for need in calls.needs if need.pipeline == "m-v2"]
    assert sorted(granted - {(need.role, need.action) for need in needs} - REASONS.keys()) == []
    scoped = [
        need
        for need in needs
        if not need.action.startswith((*UNSCOPED, *SHARED)) and ":::lake/" not in need.resource
    ]
    assert scoped
    assert [
        need for need in scoped if calls.allows("m", *need[1:]) and need[1:3] != ("CopyModel", "s3:GetObject")
    ] == []
