"""The step that trains a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from pipelines.errors import InvalidTemplate
from pipelines.graph.variables import SETTINGS
from pipelines.rules import Rule, default_rules, gate_rule
from pipelines.specs.aws.tags import Tags
from pipelines.specs.jobs.adapters import as_job
from pipelines.specs.jobs.addresses import data_channels, replaceable_channels
from pipelines.specs.jobs.channels import channels_from
from pipelines.specs.jobs.file_system import file_systems_in
from pipelines.specs.jobs.job_defaults import placed
from pipelines.specs.jobs.references import Reference, references_in
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.jobs.tuner import with_search
from pipelines.specs.jobs.tuning import Tuning
from pipelines.specs.node import Node, names_needed
from pipelines.specs.release.gate import Gate
from pipelines.specs.values import check_type, listed
from pipelines.steps.inputs.job import locate_channels
from pipelines.steps.model import Model
from pipelines.steps.stage import Builder
from pipelines.steps.train.job_variables import JobVariables
from pipelines.steps.train.options import (
    ATTEMPTS,
    ATTEMPTS_OF_A_SEARCH,
    Limits,
    Watch,
    checked_rules,
    rules_for_trials,
)
from pipelines.steps.train.training import train

_ANYWHERE = "s3://bucket/models"


class Train(Model):
    """A model that is watched, repaired and retrained. The arguments are those of `RetrainingPipeline`.

    `output("model")` is the S3 URI of its artifact. `gate` is on the job's own metrics.
    """

    needs_own_scope = True

    def __init__(
        self,
        job: Any,
        inputs: Any = None,
        *,
        name: str,
        rules: Sequence[Rule] | None = None,
        gate: Gate | Sequence[Gate] | None = None,
        tuning: Tuning | None = None,
        max_attempts: int | None = None,
        max_billable_seconds: int | None = None,
        fallback_instance_types: Sequence[str] = (),
        search_on: Literal["fault", "doubt"] = "fault",
        after: Sequence[Node] = (),
    ) -> None:
        super().__init__(name, after=after)
        check_type("tuning", tuning, Tuning, 'a Tuning({...}, maximize="accuracy", trials=20)')
        self.job, self.inputs, self.tuning, self.max_attempts = job, inputs, tuning, max_attempts
        self.spec = spec = self._spec(_ANYWHERE)
        self._references = list(references_in(spec.request))
        self.channels = data_channels(spec)
        gates = listed("gate", gate, Gate, 'a Gate, such as Gate("accuracy", minimum=0.9)')
        if any(each.evaluation or each.beat_live for each in gates):
            raise InvalidTemplate(
                f"{self!r}: give a gate with an Evaluation or with beat_live to the Release."
            )
        attempts = ATTEMPTS_OF_A_SEARCH if rules is None else ATTEMPTS
        if rules is None:
            rules = default_rules(spec.settings)
            rules = rules_for_trials(rules) if spec.traits.search else rules
        fallbacks = listed("fallback_instance_types", fallback_instance_types, str, "an instance type")
        limits = Limits(
            attempts if max_attempts is None else max_attempts, max_billable_seconds, fallbacks, search_on
        )
        self.watch = Watch(checked_rules(rules), gates, limits, gate_rule)

    @property
    def trains(self) -> list["Train"]:
        return [self]

    @property
    def references(self) -> list[Reference]:
        return self._references

    def job_in(self, flow: Builder) -> TrainingJob:
        """The step whose model is released trains the template's own job, so that a run's input applies to it."""
        if flow.job and self is flow.main:
            return flow.job
        if self not in flow.jobs:
            flow.jobs[self] = flow.defaults.for_training(
                self.prepared(flow.defaults.output_path, flow.gates.get(self, ()))
            )
        return flow.jobs[self]

    def prepared(
        self, output_path: str, gates: Sequence[Gate], *, force_output: bool = False, tags: Tags | None = None
    ) -> TrainingJob:
        """`gates` are those of its release."""
        watch = self._watch(gates)
        watch.check(job := watch.prepared(self._spec(output_path, force_output, tags)))
        return job

    def add_with_record(self, flow: Builder) -> None:
        watch, job = self._watch(flow.gates.get(self, ())), self.job_in(flow)
        if self is flow.main:
            own = JobVariables(flow)
            locate_channels(flow, job, SETTINGS)
        elif file_systems_in(self.inputs):
            raise InvalidTemplate(
                f"{self!r} reads a FileSystem, which only the step that is released can do."
            )
        else:
            own = JobVariables(flow, job, gates=watch.gates, data_prefix=f"{self.name}.")
        if self in flow.gates:
            flow.data.channel_names.update(self.data_name(flow, each) for each in replaceable_channels(job))
        train(flow, own, watch, self.name, names_needed(self))

    def data_name(self, flow: Builder, channel: str) -> str:
        """In a run's `inputs`."""
        return channel if self is flow.main else f"{self.name}.{channel}"

    def _watch(self, gates: Sequence[Gate]) -> Watch:
        own = [each for each in gates if not each.evaluation]
        return replace(self.watch, gates=[*self.watch.gates, *own], is_evaluated=len(own) < len(gates))

    def _spec(self, output_path: str, force_output: bool = False, tags: Tags | None = None) -> TrainingJob:
        job = as_job(self.job, "job", inputs=self.inputs, output_path=output_path)
        job = placed(job, channels_from(self.inputs), output_path, force_output=force_output, tags=tags)
        return with_search(job, self.tuning.search(job.script_mode)) if self.tuning else job
