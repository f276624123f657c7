"""Any graph of steps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from pipelines.errors import InvalidTemplate
from pipelines.graph.order import with_all_needs
from pipelines.release.step import Release
from pipelines.specs.jobs.references import Node, checked_steps, needs
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.steps.in_series import CheckDataHere, DeclareSteps, RunSteps
from pipelines.steps.inputs.sources import Sources
from pipelines.steps.stage import Stage
from pipelines.steps.train.step import Train
from pipelines.templates.base import WorkflowTemplate
from pipelines.templates.options import MachineOptions
from pipelines.templates.retraining import RetrainingPipeline


class GraphPipeline(RetrainingPipeline):
    """Runs its `goals`, and whatever they refer to. Steps that do not depend on each other run side by side.

    A run's hyperparameters, hardware and `from_job` apply to the main step: the `Train` that is released, or else
    the only one. `options` are those of `WorkflowTemplate` that are about the machine as a whole.
    """

    def __init__(self, *goals: Node, **options: Unpack[MachineOptions]) -> None:
        if unknown := sorted(options.keys() - MachineOptions.__annotations__):
            raise InvalidTemplate(f"A GraphPipeline takes no {unknown[0]}. A Train or a Release may.")
        if not goals:
            raise InvalidTemplate("A GraphPipeline needs a goal, such as a Release or a ProcessingJob.")
        self.steps = with_all_needs(checked_steps("GraphPipeline", goals))
        releases = [each for each in self.steps if isinstance(each, Release)]
        if len(releases) > 1:
            raise InvalidTemplate(
                f"The graph has {len(releases)} Release steps. Give each a pipeline of its own."
            )
        trainings = [each for each in self.steps if isinstance(each, Train)]
        self.release = release = releases[0] if releases else None
        self.main = main = release.model if release else trainings[0] if len(trainings) == 1 else None
        if main is None:
            self.search_on, self.inputs = "fault", None
            WorkflowTemplate.__init__(self, deploy=False, **options)
            self.plan()
            return
        limits = main.watch.limits
        self._default_attempts = limits.max_attempts
        own: Any = {
            "tuning": main.tuning,
            "rules": main.watch.rules,
            "gate": [*main.watch.gates, *(release.gates if release else ())],
            "search_on": limits.search_on,
            "max_attempts": main.max_attempts,
            "max_billable_seconds": limits.max_billable_seconds,
            "fallback_instance_types": limits.fallback_instance_types,
            **(release.options if release else {"deploy": False}),
        }
        super().__init__(main.job, inputs=main.inputs, **own, **options)

    def job(self) -> Any:
        return super().job() if self.main else None

    def variables(self, job: TrainingJob) -> Mapping[str, Any]:
        return super().variables(job) if self.main else {}

    @property
    def input_template(self) -> dict[str, Any]:
        return super().input_template if self.main else {}

    def stages(self, job: TrainingJob) -> list[Stage]:
        release, steps = self.release, [each for each in self.steps if each is not self.release]
        last = [each for each in steps if release in with_all_needs([each])]
        first: list[Node] = []
        if release and self.evaluates_rows():  # No training is paid for until its data has been checked.
            first = with_all_needs(each.step for each in (*release.test_data, *release.model.reads))
        if self.main:
            self._checked_watch(job)
        return [
            DeclareSteps(self.steps, self.main, self.gates),
            *(self._find_file_systems(job) if self.main else ()),
            Sources(fingerprints=True),
            RunSteps(first),
            CheckDataHere(),
            RunSteps([each for each in steps if each not in (*first, *last)]),
            *(self._release_stages(job, release) if release else ()),
            RunSteps(last),
        ]

    def _release_stages(self, job: TrainingJob, release: Release) -> list[Stage]:
        names = [each.name for each in needs(release)]
        return replace(self._release(job, []), name=release.name, needs=names).stages()
