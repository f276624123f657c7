"""Stages that put steps of a graph into a template's series."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.graph.records import record_of
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.jobs.references import Node
from pipelines.specs.release.gate import Gate
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel


@dataclass
class Process(Stage):
    """Includes a processing job whose outputs nothing else refers to."""

    job: ProcessingJob

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        flow.data.require(self.job)
        return model


@dataclass
class RunSteps(Stage):
    """Runs these of the graph's steps here, and hands on the model of its main one."""

    steps: Sequence[Node]
    notifies = True

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        flow.add_steps(self.steps)
        if flow.main is None or flow.main not in self.steps:
            return model
        record = record_of(flow.main.name)
        return TrainedModel(
            record.get("outputs").get("model"), *map(record.get, ("job_name", "metrics", "data"))
        )


@dataclass
class DeclareSteps(Stage):
    """Goes before any `RunSteps`, with all steps of the graph."""

    steps: Sequence[Node]
    main: Node | None
    gates: Sequence[Gate]

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        flow.main, flow.gates = self.main, self.gates
        flow.data.include(self.steps)
        flow.data.place(self.steps)
        return model


class CheckDataHere(Stage):
    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        flow.data.run_jobs_here()
        return model
