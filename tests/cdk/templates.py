"""Each kind of template with every option at once: the largest plans that there can be."""

from pipelines import (
    Autoscaling,
    Canary,
    DataCapture,
    Evaluation,
    FileSystem,
    Gate,
    InferencePipeline,
    Range,
    RecipePipeline,
    RetrainingPipeline,
    Serving,
    SmokeTest,
    Tuning,
)
from pipelines.rules import Debugger, default_rules
from tests.support.runs import TOY, toy_job

PYTORCH = {"framework": "pytorch", "version": "2.3.0"}  # Its image needs the code repacked into the model.


def serving(**fields):
    options = {
        "smoke_test": SmokeTest("1", "text/csv", expect="ok"),
        "entry_point": TOY,
        "data_capture": DataCapture(10, "s3://audit/captured"),
        "kms_key": "alias/endpoints",
        "autoscaling": Autoscaling(2, 4),
        "traffic": Canary(),
        "alarms": ["errors"],
    }
    return Serving("ml.m5.large", 2, **options | fields)


def _options(job, name, given):
    return {
        "pipeline_name": name,
        "serving": serving(),
        "gate": Gate("accuracy", minimum=0.9, beat_live="higher"),
        "rules": default_rules(job.settings),
        "max_billable_seconds": 86_400,
        "fallback_instance_types": ["ml.m5.xlarge"],
        "register": True,
        "approval": True,
        "cache": True,
        "tags": {"team": "ml"},
    } | given


def full_retraining(name="digits", job=None, **options):
    job = job or toy_job(job=PYTORCH | {"spot": True})
    inputs = {
        "train": "s3://lake/digits/",
        "images": FileSystem(tags={"Name": "images"}),
        "labels": FileSystem(id="fs-0123456789abcdef0", kind="EFS"),
    }
    own = {"inputs": inputs, "rules": [*default_rules(job.settings), Debugger("DeadRelu", stop=True)]}
    own["accept_from"] = ["dev", "arn:aws:sagemaker:us-east-1:111111111111:model-package-group/dev"]
    return RetrainingPipeline(job, **_options(job, name, own | options))


def full_inference(name="digits", **options):
    job = toy_job(job=PYTORCH)
    inputs = {"train": "s3://lake/digits/", "validation": "s3://lake/held-out/"}
    own = Evaluation.from_script(
        TOY, name="own", inputs={"cases": "s3://lake/cases/"}, metrics=["cost"], **PYTORCH
    )
    gates = [
        Gate("accuracy", minimum=0.9, beat_live="higher"),
        Gate(Evaluation("s3://lake/test/", "label").metric("auc"), beat_live="higher"),
        Gate(own.metric("cost"), beat_live="lower"),
    ]
    return InferencePipeline(
        toy_job(job=PYTORCH), job, inputs, **_options(job, name, {"gate": gates} | options)
    )


def full_tuning(name="digits", **options):
    job = toy_job(job=PYTORCH | {"spot": True})
    tuning = Tuning({"learning_rate": Range(0.001, 1.0, log=True)}, maximize="accuracy", trials=750)
    own = {"inputs": "s3://lake/digits/", "tuning": tuning, "fallback_instance_types": (), "cache": True}
    return RetrainingPipeline(job, **_options(job, name, own | options))


def full_recipes(name="digits", **options):
    return RecipePipeline(reads=["s3://lake/recipes/"], **_options(toy_job(), name, options))


FULL = {
    "Retraining": full_retraining,
    "Inference": full_inference,
    "Recipes": full_recipes,
    "Tuning": full_tuning,
}
