"""A stage, a rule with its repair, and a template of your own, in one file. docs/extending.md explains each."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import boto3

from examples.digits.pipeline import HERE, TRAIN
from pipelines import RetrainingPipeline, TrainingJob
from pipelines.rules import Attempt, Change, Finding, Host, Repair, Rule, Settings
from pipelines.stages import (
    FUNCTION_ERROR,
    PAYLOAD,
    Builder,
    Function,
    Stage,
    StartRelease,
    TrainedModel,
    s3_access,
)


def checksum(event: dict[str, Any], context: object) -> str:
    """A Lambda handler. It travels to the function with the imports that it uses."""
    bucket, _, key = event["artifact"].removeprefix("s3://").partition("/")
    body = boto3.client("s3").get_object(Bucket=bucket, Key=key)["Body"]
    digest = hashlib.new(event["algorithm"])
    for chunk in body.iter_chunks(1 << 20):
        digest.update(chunk)
    return str(digest.hexdigest())


@dataclass
class Checksum(Stage):
    """Puts a hash of the model's artifact into the run's result."""

    algorithm: str = "sha256"

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        function = Function(checksum, statements=s3_access(["s3:GetObject"], [flow.defaults.output_path]))
        digest = flow.variable("digest")
        payload = {"artifact": model.artifact, "algorithm": self.algorithm}
        task = flow.invoke("Hash Artifact", function, payload, assign={digest: PAYLOAD})
        task.on_any_error(flow.fail("ChecksumFailed", "The artifact could not be read: ", FUNCTION_ERROR))
        flow.result("checksum", digest)
        return model


class LossTooHigh(Rule):
    """The loss is still above `limit` after ten values."""

    watches = ("loss",)

    def __init__(self, limit: float, repair: Repair) -> None:
        super().__init__(repair)
        self.limit = limit

    def on_value(
        self, series: str, value: float, line: bytes, memory: dict[str, Any], host: Host
    ) -> Finding | None:
        memory["seen"] = memory.get("seen", 0) + 1
        return (
            self.finding(f"the loss was {value:.3g}")
            if memory["seen"] >= 10 and not value <= self.limit
            else None
        )


class NextRate(Repair):
    """Tries the given learning rates in order."""

    def __init__(self, *rates: float) -> None:
        self.rates = rates

    def apply(self, settings: Settings, history: Sequence[Attempt] = ()) -> Change | None:
        if len(history) > len(self.rates):
            return None
        rate = self.rates[len(history) - 1]
        return Change(settings.with_hyperparameter("learning_rate", str(rate)), f"learning_rate -> {rate}")


class CheckedPipeline(RetrainingPipeline):
    """Hashes every model, once it has passed its gates and before it is released."""

    def stages(self, job: TrainingJob) -> list[Stage]:
        stages = super().stages(job)
        at = next(n for n, stage in enumerate(stages) if isinstance(stage, StartRelease))
        return [*stages[:at], Checksum(), *stages[at:]]


job = TrainingJob.from_script(
    HERE / "train.py",
    framework="sklearn",
    version="1.9-0",
    hyperparameters={"learning_rate": 1e-5, "epochs": 20},
)
pipeline = CheckedPipeline(
    job,
    inputs={"train": TRAIN.parent},
    pipeline_name="extending",
    rules=[LossTooHigh(1.0, NextRate(0.1, 0.01))],
)
