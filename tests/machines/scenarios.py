"""Every template with every option, and runs that together reach every Task of each.

The fault matrix and the proof of least privilege both fail if a Task is left that no scenario reaches.
"""

import json
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pipelines import (
    Async,
    Autoscaling,
    Canary,
    Evaluation,
    FileSystem,
    Gate,
    GraphPipeline,
    InferencePipeline,
    InvalidInput,
    MLflow,
    Parameter,
    RecipePipeline,
    RetrainingPipeline,
    Serving,
    SmokeTest,
    Train,
    TrainingPipeline,
    Tuning,
    step,
)
from pipelines.local import faults
from pipelines.resource_kinds import ENDPOINT, KINDS
from pipelines.rules import LogPattern, LowGpuUtilization, default_rules, gate_rule
from pipelines.specs.release.gate import APPROVAL_STATE
from tests.support.runs import SKLEARN, TOY, client, eventually, job_of, split_job, toy_job

FLOOR = 0.5
# This image needs the serving code repacked into the artifact.
PYTORCH = {"framework": "pytorch", "version": "2.3.0"}
SERVING = Serving(
    "ml.m5.large", 2, smoke_test=SmokeTest("1", "text/csv", "^ok "), traffic=Canary(), alarms="errors", keep=2
)
DATA = {"train": "s3://lake/train/"}
TEST = {"test": "s3://lake/test/"}
MOUNTS = {"fsx": FileSystem(tags={"Name": "scans"}), "efs": FileSystem(tags={"Name": "scans"}, kind="EFS")}


def _job(**arguments):
    return toy_job(job=arguments, batch_size=64)


def _options(name):
    settings = _job().settings
    return {
        "pipeline_name": name,
        "serving": SERVING,
        "gate": Gate("accuracy", minimum=FLOOR, beat_live="higher"),
        "rules": [
            *default_rules(settings),
            gate_rule(settings),
            LogPattern("slow disk"),
            LowGpuUtilization(),
        ],
        "register": True,
        "approval": True,
    }


def _evaluated(name, metric):
    """All models score alike, so the gate asks only that the new one is no worse."""
    gate = Gate(metric, beat_live="higher", margin=-0.1)
    serving = Serving("ml.m5.large", keep=2)
    return TrainingPipeline(_job(), inputs=DATA, pipeline_name=name, serving=serving, gate=gate)


@step
def _count(rows: Path) -> int:
    return len(list(rows.iterdir()))


def _graph(name):
    """A training runs beside a function, whose address a run may choose."""
    model = Train(_job(), DATA, name="model", rules=[])
    return GraphPipeline(
        model, _count(f"s3://lake/{Parameter('folder', 'train')}/"), pipeline_name=name, notify=False
    )


TEMPLATES = {
    "plain": lambda name: TrainingPipeline(_job(), pipeline_name=name),
    "lasting": lambda name: TrainingPipeline(
        _job(), inputs=DATA, pipeline_name=name, serving=Serving("ml.m5.large", keep=2)
    ),
    "tested": lambda name: TrainingPipeline(
        _job(), pipeline_name=name, serving=Serving("ml.m5.large", smoke_test=SERVING.smoke_test)
    ),
    "scaled": lambda name: TrainingPipeline(
        _job(), inputs=DATA, pipeline_name=name, serving=Serving("ml.m5.large", autoscaling=Autoscaling(1, 2))
    ),
    "asynchronous": lambda name: TrainingPipeline(
        _job(),
        pipeline_name=name,
        serving=Serving(
            "ml.m5.large", smoke_test=SERVING.smoke_test, asynchronous=Async(), autoscaling=Autoscaling(0, 2)
        ),
    ),
    "retraining": lambda name: RetrainingPipeline(
        _job(keep_alive=600, **PYTORCH), inputs=DATA | MOUNTS, **_options(name)
    ),
    "inference": lambda name: InferencePipeline(_job(**PYTORCH), _job(**PYTORCH), DATA, **_options(name)),
    "processing": lambda name: TrainingPipeline(
        _job(), inputs={"train": split_job("split", DATA).output("train")}, pipeline_name=name, deploy=False
    ),
    "tuning": lambda name: TrainingPipeline(
        _job(),
        tuning=Tuning({"learning_rate": [0.1, 0.2]}, maximize="accuracy", strategy="Grid"),
        pipeline_name=name,
        deploy=False,
        notify=False,
        max_billable_seconds=900,
    ),
    "evaluated": lambda name: _evaluated(name, Evaluation(TEST["test"], "label").metric("accuracy")),
    "scripted": lambda name: _evaluated(
        name,
        Evaluation.from_script(
            TOY.with_name("threshold.py"), inputs=TEST, metrics=["column"], arguments=["--by-row"], **SKLEARN
        ).metric("column"),
    ),
    "cached": lambda name: InferencePipeline(
        _job(),
        _job(),
        {"train": split_job("split", DATA).output("train")},
        pipeline_name=name,
        deploy=False,
        cache=True,
    ),
    "graph": _graph,
    # The local cloud calls no such server, so tracking fails throughout.
    "long": lambda name: TrainingPipeline(
        _job(checkpoints=True),
        pipeline_name=name,
        deploy=False,
        notify=False,
        tracking=MLflow("arn:aws:sagemaker:us-east-1:123456789012:mlflow-app/team"),
    ),
    "recipes": lambda name: RecipePipeline(reads=["s3://lake/"], **_options(name)),
}


def furnish(cloud, folder):
    """What the templates expect to find."""
    (s3 := client("s3")).create_bucket(Bucket="lake")
    s3.put_object(Bucket="lake", Key="train/rows.csv", Body=b"1\n")
    s3.put_object(Bucket="lake", Key="test/rows.csv", Body=b"label,order,p\n" + b"1,say,0.9\n0,say,0.1\n" * 4)
    s3.put_object(Bucket="lake", Key="code/toy.py", Body=TOY.read_bytes())
    folder.mkdir(exist_ok=True)
    for kind in ("FSxLustre", "EFS"):
        cloud.add_file_system(folder, kind, tags={"Name": "scans"})


def is_out_of_reach(pipeline, task):
    """A template that reads its log only for the judge has these Tasks too. The others strike them."""
    return not pipeline.rules and re.search("(Stop Job|Plan Retry|Notify (Finding|Retrain|Notice))$", task)


def is_struck_again(template, task):
    """These have the same states around them as on a real-time endpoint, and do something else."""
    return template == "asynchronous" and task in ("Smoke Test", "Smoke Test Live", "Update Endpoint")


class Venue:
    """One pipeline on a cloud. Each run that it starts scores better than the one before."""

    def __init__(self, cloud, template, name="matrix"):
        self.cloud, self.pipeline, self._runs = cloud, TEMPLATES[template](name), 0
        self.pipeline.create()
        self.plan, self._input = self.pipeline.plan(), {}
        self.tasks = {
            each.state_id for each in self.plan.tasks if not is_out_of_reach(self.pipeline, each.state_id)
        }
        self.endpoint = name if "rollback" in self.plan.input_keys else None
        if isinstance(self.pipeline, RecipePipeline):
            self._input, self.endpoint = {"recipe": "toy"}, f"{self.pipeline.naming().prefix}-toy"
            fields = {"hyperparameters": {"learning_rate": 0.1, "batch_size": 64}, "inputs": DATA | MOUNTS}
            metrics = {"accuracy": r"accuracy=(\S+)"}
            self.pipeline.recipes.put(
                "toy", "s3://lake/code/toy.py", metrics=metrics, serving=True, **fields, **PYTORCH
            )

    def start(self, **run_input):
        if run_input.keys().isdisjoint(["from_job", "restore"]):
            self._runs += 1
            better = {"accuracy": round(FLOOR + self._runs / 1000, 3)}
            run_input["hyperparameters"] = better | run_input.get("hyperparameters", {})
        if self.pipeline.cache:  # So that every job runs. Entries are still stored.
            run_input.setdefault("cache", False)
        return self.pipeline.workflow.execute(
            self.pipeline.naming().execution_name(None), self._input | run_input
        )

    def finish(self, execution, answer="approve"):
        seen = [None]

        def stands_still():
            newest = {"executionArn": execution.execution_arn, "reverseOrder": True, "maxResults": 1}
            seen.append(execution.client.get_execution_history(**newest)["events"][0]["id"])
            return seen[-1] == seen[-2]

        def has_ended():
            # Looking for the token reads the whole history.
            if APPROVAL_STATE in self.tasks and stands_still() and execution.awaits_approval:
                with suppress(InvalidInput):  # It has been aborted, or its Task retried, since the look.
                    getattr(execution, answer)()
            return execution.describe()["status"] != "RUNNING"

        eventually(has_ended, seconds=120)
        self.cloud.settle()
        return execution.wait(check=False)

    def release(self):
        result = self.finish(self.start())
        assert result.deployed, result.cause
        return result

    @property
    def side_jobs(self):
        """The preprocessor's job and its repack come before the first attempt."""
        return 2 if "Train Preprocessor" in self.tasks else 0

    @property
    def staging_requests(self):
        """The smoke test, and the one training row if there is one."""
        return 1 if self.plan.channels == [] else 2

    def status(self):
        found = client("sagemaker").list_endpoints(NameContains=self.endpoint)["Endpoints"]
        return next((each["EndpointStatus"] for each in found if each["EndpointName"] == self.endpoint), None)

    def be_live(self):
        if self.endpoint and self.status() != "InService":
            self.release()

    def be_absent(self):
        if self.endpoint and self.status():
            client("sagemaker").delete_endpoint(EndpointName=self.endpoint)
            eventually(lambda: not self.status())


def _with_history(venue):
    venue.be_live()
    while venue.pipeline.deploy and (
        len(client("sagemaker").list_models(NameContains=venue.pipeline.naming().prefix)["Models"]) < 2
    ):
        venue.release()


def _left_failed(venue):
    if venue.status() != "Failed":
        venue.be_absent()
        venue.cloud.inject(faults.EndpointFails(endpoint_name=venue.endpoint))
        venue.finish(venue.start())


def _lock_is_held(venue):
    """By a run that has ended without giving it back."""
    venue.be_live()
    holder = venue.start(job_name=7)
    venue.finish(holder)
    key = {"pk": {"S": "endpoint"}, "sk": {"S": venue.endpoint}}
    client("dynamodb").update_item(
        TableName=f"{venue.pipeline.naming().prefix}-releases",
        Key=key,
        UpdateExpression="SET holder = :holder",
        ExpressionAttributeValues={":holder": {"S": holder.execution_arn}},
    )


def _first_is_unverified(venue):
    venue.be_absent()
    venue.release()
    dynamodb, key = client("dynamodb"), {"pk": {"S": "endpoint"}, "sk": {"S": venue.endpoint}}
    item = dynamodb.get_item(TableName=(table := f"{venue.pipeline.naming().prefix}-releases"), Key=key)[
        "Item"
    ]
    entries = [each | {"verified": False} for each in json.loads(item["ledger"]["S"])]
    dynamodb.put_item(TableName=table, Item=item | {"ledger": {"S": json.dumps(entries)}})
    return {"restore": True}


def _fails_late(venue):
    venue.be_live()
    venue.cloud.inject(faults.Denied("CreateEndpointConfig"))
    result = venue.finish(venue.start())
    venue.cloud.heal()
    return result


def _earlier_job(venue):
    return {"from_job": job_of(_fails_late(venue))}


def _failed_run(venue):
    return {"resume": _fails_late(venue).run}


def _new_data(venue):
    client("s3").put_object(Bucket="lake", Key="train/rows.csv", Body=uuid.uuid4().hex.encode())
    return {"cache": True}


@dataclass(frozen=True)
class Scenario:
    reaches: str
    """A pattern for the Tasks that this run is for."""
    prepare: Callable = Venue.be_live
    """May give the run's input."""
    hyperparameters: dict = field(default_factory=dict)
    mishaps: Callable = lambda venue: []
    answer: str = "approve"
    error: str | None = None
    """How it ends if nothing else goes wrong."""
    deploys: bool = True

    def set_up(self, venue):
        """Gives the input of the run, which is to start next."""
        venue.cloud.heal()
        run_input = self.prepare(venue) or {"hyperparameters": self.hyperparameters}
        venue.cloud.inject(*self.mishaps(venue))
        return run_input


def _lost_replies(_):
    kinds = [name for name, kind in KINDS.items() if kind is not ENDPOINT]
    return [faults.LostReply(f"Create{kind}", times=None) for kind in kinds]


SCENARIOS = {
    "diverges": Scenario(
        "Stop Job|Repair ExplodingLoss|Compare Attempts|Notify (Finding|Retrain)",
        hyperparameters={"learning_rate": 2, "linger": 5},
    ),
    "has a trial that diverges": Scenario(
        "Check Trials",
        mishaps=lambda _: [faults.Prints("loss=1\nloss=nan\nloss=nan\nloss=nan"), faults.Silence(600)],
    ),
    "crashes": Scenario("(Find|Read) Log", hyperparameters={"flaw": "crash"}, error="TrainingFailed"),
    "is rejected": Scenario("Settle Version", answer="reject", error="Rejected"),
    "does not learn": Scenario("Repair LossNotDecreasing", hyperparameters={"learning_rate": "1e-7"}),
    "runs out of memory": Scenario(
        "Repair OutOfMemory", mishaps=lambda v: [faults.OutOfGpuMemory(after=v.side_jobs)]
    ),
    "misses the gate": Scenario("Repair GateMissed", hyperparameters={"accuracy": 0.1}, error="GateFailed"),
    "finds no capacity": Scenario("Plan Retry", mishaps=lambda v: [faults.NoCapacity(after=v.side_jobs)]),
    "gives notice": Scenario(
        "Notify Notice",
        mishaps=lambda v: [
            faults.Prints("slow disk", after=v.side_jobs),
            faults.Silence(180, after=v.side_jobs),
        ],
    ),
    "resumes a run": Scenario("Find Run to Resume", _failed_run),
    "reuses a job": Scenario("(Find|Read|Trace) Earlier (Job|Job Tags|Run)", _earlier_job),
    "loses replies": Scenario(
        "Find (.* )?(Job|Model|Config)|Read (?!Old)(.* )?(Job|Model|Config) Tags", mishaps=_lost_replies
    ),
    "finds the lock held": Scenario("Read Lock|Check Lock Holder", _lock_is_held),
    "is the first": Scenario("Create Endpoint", Venue.be_absent),
    "is the first and fails live": Scenario(
        "Delete New Endpoint",
        Venue.be_absent,
        mishaps=lambda v: [
            faults.Denied(call, after=v.staging_requests)
            for call in ("InvokeEndpoint", "InvokeEndpointAsync")
        ],
        error="SmokeTestFailed",
    ),
    "restores with nothing before": Scenario(
        "Delete Unverified Endpoint", _first_is_unverified, deploys=False
    ),
    "finds a failed endpoint": Scenario("Delete Failed Endpoint", _left_failed),
    "is not taken by the endpoint": Scenario(
        "Restore Autoscaling",
        mishaps=lambda v: [faults.EndpointFails(endpoint_name=v.endpoint)],
        error="DeployFailed",
    ),
    "asks the cache": Scenario("Look Up .*", _new_data),
    "is released": Scenario(".*", _with_history),
}


def scenario_for(task):
    task = task.removeprefix("model: ")
    return next(name for name, scenario in SCENARIOS.items() if re.fullmatch(scenario.reaches, task))


def states_of(machine):
    """With those in branches."""
    for name, state in machine["States"].items():
        yield name, state
        for branch in state.get("Branches", ()):
            yield from states_of(branch)
