"""Converts an estimator, a `ModelTrainer`, a tuner or a `TrainingJob` into a `TrainingJob`."""

import copy

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.placeholders import BUCKET, join
from pipelines.specs.jobs.channels import add_channels, channels_from
from pipelines.specs.jobs.estimator import is_estimator, job_from_estimator
from pipelines.specs.jobs.sagemaker_sdk import is_instance
from pipelines.specs.jobs.trainer import job_from_trainer
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.jobs.tuner import job_from_tuner


def as_job(
    given: object, argument: str = "estimator", *, inputs: object = None, output_path: str | None = None
) -> TrainingJob:
    """The job that an estimator or a trainer would start on `inputs`.

    `argument` names `given` in error messages. Paths that the SDK would put in its default
    bucket go under `output_path`.
    """
    output_path = output_path or join("s3://", BUCKET)
    if isinstance(given, TrainingJob):
        if inputs is None:
            return given
        add_channels(request := copy.deepcopy(given.request), channels_from(inputs))
        return TrainingJob(request, traits=given.traits)
    if is_estimator(given):
        return job_from_estimator(given, inputs, output_path)
    if is_instance(given, "ModelTrainer"):
        return job_from_trainer(given, inputs, output_path)
    if is_instance(given, "HyperparameterTuner"):
        return job_from_tuner(given, inputs, output_path)
    raise InvalidTemplate(
        f"{argument} is {given!r}. Give a sagemaker 2 estimator, a sagemaker 3 ModelTrainer, or a TrainingJob "
        'such as TrainingJob.from_script("train.py", framework="sklearn", version="1.9-0").'
    )
