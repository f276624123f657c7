"""Any graph of steps."""

from dataclasses import dataclass, replace
from typing import Any, Unpack

from pipelines.errors import InvalidTemplate
from pipelines.graph.order import Graph
from pipelines.release.options import ReleaseOptions
from pipelines.release.step import Release
from pipelines.specs.aws.deployment_defaults import DeploymentDefaults
from pipelines.specs.jobs.file_system import file_systems_in
from pipelines.specs.jobs.job_defaults import JobDefaults
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.names import Naming
from pipelines.specs.node import checked_steps
from pipelines.specs.release.followed import Followed
from pipelines.specs.release.serving import Serving
from pipelines.steps.inputs.file_systems import find_file_systems
from pipelines.steps.inputs.sources import Sources
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.train.step import Train
from pipelines.steps.trained_model import TrainedModel
from pipelines.templates.options import MachineOptions
from pipelines.templates.releasing import ReleasingTemplate


class GraphPipeline(ReleasingTemplate):
    """Runs its `goals`, and whatever they refer to. Steps that do not depend on each other run side by side.

    A run's hyperparameters, hardware and `from_job` apply to the main step: the `Train` that is released, or else
    the only one. `options` are those of `WorkflowTemplate` that are about the machine as a whole.
    """

    def __init__(self, *goals: Any, **options: Unpack[MachineOptions]) -> None:
        if unknown := sorted(options.keys() - MachineOptions.__annotations__):
            raise InvalidTemplate(f"A GraphPipeline takes no {unknown[0]}. A Train or a Release may.")
        if not goals:
            raise InvalidTemplate("A GraphPipeline needs a goal, such as a Release or a ProcessingJob.")
        super().__init__(deploy=False, **options)
        self.graph = Graph(step for each in goals for step in checked_steps("GraphPipeline", each))
        self.steps = [each for step in self.graph.steps for each in (step, *step.body)]
        releases = [each for each in self.steps if isinstance(each, Release)]
        if len(releases) > 1:
            raise InvalidTemplate(
                f"The graph has {len(releases)} Release steps. Give each a pipeline of its own, or use a ForEach."
            )
        self.release = release = releases[0] if releases else None
        trainings = (
            release.model.trains if release else [each for each in self.steps if isinstance(each, Train)]
        )
        is_main = len(trainings) == 1 and {trainings[0], release or trainings[0]} <= {*self.graph.steps}
        self.main = trainings[0] if is_main and (not release or release.model is trainings[0]) else None
        self._first = trainings[0] if trainings else None
        self.share_with = list(release.options.share_with) if release else []
        self.plan()

    def job(self) -> TrainingJob | None:
        return self._job_of(self.main) if self.main else None

    def released_job(self) -> TrainingJob:
        assert self._first
        return self._job_of(self._first)

    def release_options(self) -> ReleaseOptions:
        """An item's endpoint is followed by its name."""
        is_one = self.release in self.graph.steps
        return self.release.options if self.release and is_one else super().release_options()

    def as_followed(self) -> Followed:
        if self.release and self.release not in self.graph.steps:
            raise InvalidTemplate(
                f"{self.name} has a live model for each item of a ForEach, and no other pipeline can follow those."
            )
        return super().as_followed()

    def variables(self, job: TrainingJob | None) -> dict[str, Any]:
        own = {"file_systems": file_systems_in(self.main.inputs)} if self.main else {}
        gates = [each.to_dict() for each in self.main.watch.gates] if self.main else []
        return own | ({} if self.release else {"gates": gates})

    def naming(self) -> Naming:
        return Naming(self.name, original_names=bool(self.main) and self.role is not None, retries=True)

    def stages(self, job: TrainingJob | None) -> list[Stage]:
        return [
            _Declare(self),
            *(find_file_systems(job, self.main.inputs) if job and self.main else ()),
            Sources(fingerprints=True),
            _RunGraph(self.graph, self.release),
        ]

    def _job_of(self, step: Train) -> TrainingJob:
        gates = self.release.options.job_gates if self.release else ()
        return step.prepared(self.output_path, gates, force_output=bool(self.s3_bucket), tags=self.tags)

    def _job_defaults(self, deployment: DeploymentDefaults) -> JobDefaults:
        """A model's other jobs need the role, the key and the network of the one that trains it."""
        own = super()._job_defaults(deployment)
        if not (self.release and self._first):
            return own
        return replace(JobDefaults.like(deployment.around(self.released_job())), tags=own.tags)

    def _serving(self) -> Serving | None:
        return self.release.options.serving if self.release else None


@dataclass
class _Declare(Stage):
    pipeline: GraphPipeline

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        graph, flow.main = self.pipeline.graph, self.pipeline.main
        flow.data.place(flow.data.include(graph.steps))
        if release := self.pipeline.release:
            release.declare(flow, self.pipeline.s3_bucket)
        return model


@dataclass
class _RunGraph(Stage):
    graph: Graph
    release: Release | None
    notifies = True

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        if self.release and self.release.options.deploy:
            flow.inputs.way_back = flow.next()
        flow.add_graph(self.graph)
        return model
