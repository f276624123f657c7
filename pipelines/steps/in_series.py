"""A stage that puts a processing job into a template's series."""

from dataclasses import dataclass

from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel


@dataclass
class Process(Stage):
    """Includes a processing job whose outputs nothing else refers to."""

    job: ProcessingJob

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        flow.data.require(self.job)
        return model
