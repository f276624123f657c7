"""What a stage is given to add its states to."""

import re
from collections.abc import Mapping
from typing import Any

from pipelines.asl.expressions import Expr, Variable
from pipelines.asl.states import Assign, LinkedStates, Route
from pipelines.errors import InvalidTemplate
from pipelines.functions.lib.run_history import INITIAL_VARIABLES, RESULT_KEYS
from pipelines.resource_kinds import ResourceKind
from pipelines.specs.aws.permissions import arn
from pipelines.specs.jobs.job_defaults import JobDefaults
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.names import Naming
from pipelines.stages.core.clean_up import CleanUp
from pipelines.stages.core.data import RunData
from pipelines.stages.core.ending import Ending
from pipelines.stages.core.flow import Flow, Scope
from pipelines.stages.core.notifications import Notifier
from pipelines.stages.core.processing import FinishedJob, run_processing_job
from pipelines.stages.core.run_input import RunInput, boolean_check
from pipelines.stages.core.sizes import SizeBudget
from pipelines.stages.core.stage import Stage, StageError, TrainedModel
from pipelines.stages.core.variables import API_ERROR, PIPELINE_TAGS, POLLS, RELEASE, RUN


class Builder(Flow):
    """A machine that is being built. `job` is the template's own training job, if it has one."""

    def __init__(
        self, naming: Naming, defaults: JobDefaults, job: TrainingJob | None, topic: str | None
    ) -> None:
        super().__init__()
        self.naming, self.defaults, self.job = naming, defaults, job
        self.endpoint_per_run = False
        self.training_stages = 0
        self.from_job_tags: dict[Variable, Expr] = {}
        """What a `from_job` run reads from its job's tags, in place of the stages that it skips."""
        self.from_job_facts: dict[Variable, Expr] = {}
        """And what it reads from that job's description."""
        self.reused_job: Expr | None = None
        """The job that a run takes in place of a new attempt, where that need not be the input's `from_job`."""
        self.reused_job_facts: dict[str, object] = {}
        """What that job's record gains."""
        self.cache: bool | int = False
        """The template's argument."""
        self._result_keys = dict.fromkeys(RESULT_KEYS, "the run itself")
        with self.within(Scope("the run itself")):
            for name, value in INITIAL_VARIABLES.items():
                self.declare(Variable(name), value)
            for variable, value in ((PIPELINE_TAGS, defaults.tags), (API_ERROR, None), (POLLS, 0)):
                self.declare(variable, value)
            self.declare(RUN)
            self.inputs, self.data, self.sizes = RunInput(self), RunData(self), SizeBudget()
            self.clean_up = CleanUp(naming.pipeline)
            self.notifier = Notifier(self, topic)
            self.ending = Ending(self)

    def use_cache(self, cache: bool | int) -> None:
        self.cache = cache
        if cache:
            self.inputs.add_key("cache", boolean_check("cache"))

    def add_stage(self, stage: Stage, model: TrainedModel) -> TrainedModel:
        if not isinstance(stage, Stage):
            raise InvalidTemplate(
                f"{stage!r} is not a Stage. Wrap states of stepfunctions in Steps(name, ...)."
            )
        with self.within(self._scope_of(stage)):
            try:
                handed_on = stage.add_to(self, model)
            except StageError as error:
                raise InvalidTemplate(f"Stage {self.scope.stage}: {error}") from None
            if handed_on is not model and not isinstance(handed_on, TrainedModel):
                raise InvalidTemplate(
                    f"Stage {self.scope.stage}: add_to returned {handed_on!r}. Return the model."
                )
            return handed_on

    def _scope_of(self, stage: Stage) -> Scope:
        kind, prefix = type(stage).__name__, stage.state_prefix
        state_prefix = self.scope.state_prefix + (f"{prefix}: " if prefix else "")
        words = re.sub("(?<=[a-z])(?=[A-Z])", " ", kind)
        return Scope(f"{kind} {prefix!r}" if prefix else kind, state_prefix, f"{state_prefix} {words}")

    def run_job(self, name: str, job: ProcessingJob, inputs: Mapping[str, Any] | None = None) -> FinishedJob:
        """Run a processing job to its end. `inputs` add to its own, and may be expressions."""
        return run_processing_job(self, name, job, inputs or {}, may_cache=True)

    def input(self, key: str, default: Any = None) -> Expr:
        """Let a run's input have this key. Gives its value, or `default`."""
        value = self.inputs.add_key(key)
        return Expr("$exists(<<value>>) ? <<value>> : <<default>>", value=value, default=default)

    def result(self, key: str, value: Any) -> None:
        """Put a key into the run's result. It is null for a run that does not get here."""
        self.assign(f"Record {key}", self.result_key(key, value))

    def result_key(self, key: str, value: Any, *, initial: Any = None) -> Assign:
        """As `result`, but gives the assignment, for a state that is there anyway."""
        if self._result_keys.setdefault(key, self.scope.stage) != self.scope.stage:
            raise StageError(f"it sets the result's key {key!r}, and so does {self._result_keys[key]}.")
        self.initial_values[RELEASE] = self.initial_values[RELEASE] | {key: initial}
        return {RELEASE: RELEASE.updated(**{key: value})}

    def fail(self, error: str, *cause: str) -> Route:
        """The route that ends the run as `error`. The parts of the cause are text or expressions."""
        return self.ending.fail(error, *cause)

    def end(self, assign: Assign | None = None) -> Route:
        """The route that skips the remaining stages."""
        return Route(self.ending.result, assign or {})

    def notify(self, name: str, headline: str, *text: str, assign: Assign | None = None) -> None:
        """Publish to the pipeline's topic, if it has one. `headline` must hold nothing that a job printed."""
        self.notifier.publish(name, headline, *text, assign=assign)

    def arns(self, kind: ResourceKind, original_prefix: str = "") -> list[str]:
        """The ARNs of this pipeline's SageMaker resources of one kind."""
        return [arn("sagemaker", f"{kind.arn_type}/{name}") for name in self.naming.patterns(original_prefix)]

    def finish(self) -> LinkedStates:
        self.goto(self.end())
        # The ending reads what all stages declare, and only `Prepare`, which is filled last, reads the ending's.
        self.fill_places(keep=1)
        with self.within(Scope("the run itself")):
            self.ending.add_states()
        self.fill_places()
        return LinkedStates(self.start)
