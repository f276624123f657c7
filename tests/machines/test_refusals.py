"""What cannot work is refused when it is built, with the value and the fix."""

import re

import pytest

from pipelines import (
    Approval,
    Canary,
    DataCapture,
    FileSystem,
    Gate,
    InferencePipeline,
    InvalidTemplate,
    Linear,
    ProcessingJob,
    Range,
    RecipePipeline,
    RetrainingPipeline,
    ScoringPipeline,
    Serverless,
    Serving,
    SmokeTest,
    TrainingJob,
    TrainingPipeline,
    Tuning,
)
from pipelines.rules import Debugger, ExplodingLoss, GateMissed, LargerInstance, OutOfMemory, Scale, Set
from pipelines.stages import RUN
from tests.support.runs import SKLEARN, TOY, toy_job

M5 = "ml.m5.large"
TUNING = Tuning({"learning_rate": Range(0.01, 1.0)}, maximize="accuracy", trials=3)


def processing(**options):
    return ProcessingJob.from_script(TOY, **SKLEARN, **options)


def template(job=None, **options):
    return RetrainingPipeline(job or toy_job(), **options)


def own_image():
    return TrainingJob.from_script(TOY, image="123456789012.dkr.ecr.us-east-1.amazonaws.com/mine:1")


def in_vpc():
    return toy_job(job={"subnets": ["subnet-1"], "security_groups": ["sg-1"]})


REFUSED = {
    "missing.py": lambda: TrainingJob.from_script("missing.py", **SKLEARN),
    "no-data": lambda: template(inputs={"train": "no-data"}),
    "Give s3://... or a path": lambda: template(inputs="gs://bucket/data"),
    'Did you mean "learning_rate"?': lambda: template(rules=[ExplodingLoss(Scale("learning-rat", 0.1))]),
    "no such hyperparameter": lambda: template(rules=[ExplodingLoss(Set("batch_norm", 1))]),
    'such as "my-digits"': lambda: template(pipeline_name="my digits"),
    "stage is 'a/b'": lambda: template(pipeline_name="digits", stage="a/b"),
    "Serving's endpoint_name": lambda: template(pipeline_name="my_digits"),
    "max_attempts is 0": lambda: template(max_attempts=0),
    "deploy is 'no'": lambda: template(deploy="no"),
    "only the bucket's name": lambda: template(s3_bucket="s3://bucket/path"),
    "state machine's role": lambda: template(role="arn:aws:iam::123456789012:user/me"),
    "SNS topic's ARN": lambda: template(notify="me@example.com"),
    "ExplodingLoss twice": lambda: template(rules=[ExplodingLoss(), ExplodingLoss()]),
    "which the machine uses": lambda: template(rules=[ExplodingLoss(name="NoCapacity")]),
    "such as ExplodingLoss()": lambda: template(rules=[ExplodingLoss]),
    "image only for CPU": lambda: template(own_image(), fallback_instance_types=["ml.g5.xlarge"]),
    "Choose a type of that kind": lambda: template(
        own_image(), rules=[OutOfMemory(LargerInstance(["ml.g5.xlarge"]))]
    ),
    "ml.m5.hueg": lambda: template(fallback_instance_types=["ml.m5.hueg"]),
    'Did you mean "accuracy"?': lambda: template(gate=Gate("acuracy", minimum=0.9)),
    "demands nothing": lambda: Gate("accuracy"),
    "is above maximum": lambda: Gate("accuracy", minimum=1, maximum=0),
    "finite number": lambda: Gate("accuracy", minimum=float("nan")),
    '"higher" or "lower"': lambda: Gate("accuracy", beat_live=True),
    "not a regular expression": lambda: SmokeTest("1", "text/csv", expect="("),
    "content_type is 'csv'": lambda: SmokeTest("1", "csv"),
    "body has 0 bytes": lambda: SmokeTest("", "text/csv"),
    "timeout is 0": lambda: Approval(0),
    "give an instance_type": lambda: Serving(),
    "InstanceType": lambda: Serving("m5.large"),
    "endpoint_name is 'a_b'": lambda: Serving(M5, endpoint_name="a_b"),
    "take_over is 'false'": lambda: Serving(M5, take_over="false"),
    "instance_count is 0": lambda: toy_job(job={"instance_count": 0}),
    "keep is 1": lambda: Serving(M5, keep=1),
    "cannot have instance_type": lambda: Serving(M5, serverless=Serverless()),
    "cannot have data_capture": lambda: Serving(serverless=Serverless(), data_capture=DataCapture()),
    "cannot have traffic": lambda: Serving(serverless=Serverless(), traffic=Canary()),
    "keeps its job's VpcConfig": lambda: template(in_vpc(), serving=Serving(serverless=Serverless())),
    "has local storage": lambda: Serving("ml.g5.xlarge", kms_key="alias/key"),
    "instance_count of 2 or more": lambda: Serving(M5, traffic=Canary()),
    "may last 8 hours": lambda: Serving(M5, 10, traffic=Linear(10, 3600)),
    "percent is 60": lambda: Canary(60),
    "memory_mb is 1000": lambda: Serverless(1000),
    "cannot run two containers": lambda: InferencePipeline(
        toy_job(), toy_job(), "s3://lake/raw/", serving=Serving(serverless=Serverless())
    ),
    "transforms its inputs": lambda: InferencePipeline(toy_job(), toy_job(), None),
    "either id": lambda: FileSystem(),
    "takes no Debugger": lambda: RecipePipeline(rules=[Debugger("DeadRelu")]),
    "states or a Chain": lambda: template(before_training=[print]),
    "only choose an image": lambda: toy_job(job={"image": "mine:1"}),
    "cache skips": lambda: ScoringPipeline(template(pipeline_name="p"), "s3://lake/new/", cache=True),
    "max_attempts limits repairs": lambda: template(tuning=TUNING, max_attempts=20),
    "search_on applies to repairs": lambda: template(tuning=TUNING, search_on="doubt"),
    "Give the job a max_run": lambda: TrainingPipeline(toy_job(), max_billable_seconds=60),
    "Leave out stop=False": lambda: template(rules=[ExplodingLoss(stop=False)]),
    "there is no such gate": lambda: template(rules=[GateMissed(Scale("learning_rate", 0.1))]),
    "serving has no effect": lambda: template(serving=Serving(M5), deploy=False),
    "smoke_test has no effect": lambda: template(
        serving=Serving(M5, smoke_test=SmokeTest("1", "text/csv")), deploy=False, register=True
    ),
    "deploy=False leaves none": lambda: RecipePipeline(approval=True, deploy=False),
    "arguments has the expression": lambda: processing(arguments=["--run", RUN.name]),
    "has a job's output": lambda: processing(arguments=[f"--rows={processing(outputs=['a']).output('a')}"]),
    "environment of toy has the expression": lambda: processing(environment={"RUN": RUN.name}),
    "'names' has the expression": lambda: toy_job(names=[RUN.name]),
    "'rows' has a job's output": lambda: toy_job(rows=processing(outputs=["a"]).output("a")),
    "train.py": lambda: TrainingPipeline("train.py"),
}


@pytest.mark.parametrize("words", REFUSED)
def test_the_refusal_names_the_cause(words):
    with pytest.raises(InvalidTemplate, match=re.escape(words)):
        REFUSED[words]()


def test_an_unknown_keyword_is_an_error():
    with pytest.raises(TypeError, match="max_attemps"):
        template(max_attemps=3)
