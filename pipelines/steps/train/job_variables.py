"""The variables that hold a training stage's job, and the model that it keeps."""

from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.asl.expressions import Expr, Variable, concat, if_else
from pipelines.asl.states import Assign
from pipelines.constants import STEP_TAG
from pipelines.graph.flow import StageError
from pipelines.graph.variables import (
    ATTEMPT,
    DEFAULTS,
    EARLIER,
    FROM_JOB,
    GATES,
    ITEM,
    REUSES,
    RUN,
    SETTINGS,
    AttemptSettings,
    BaseJobRequest,
    tags,
)
from pipelines.specs.jobs.adapters import as_job
from pipelines.specs.jobs.addresses import code_of, data_channels
from pipelines.specs.jobs.references import Located
from pipelines.specs.release.gate import Gate
from pipelines.steps.inputs.job import check_hyperparameters_fit, defaults_of, locate_channels
from pipelines.steps.process import name_suffix
from pipelines.steps.stage import Builder
from pipelines.steps.train import attempt
from pipelines.steps.trained_model import TrainedModel


class KeptModel(Variable):
    artifact: Expr
    job_name: Expr
    metrics: Expr
    data: Expr


class JobVariables:
    """Those of the template's own job; or, with `job`, new ones for that job on `inputs`.

    A run's `inputs` replace the channels of another job under their names with `data_prefix` in front.
    """

    def __init__(
        self,
        flow: Builder,
        job: Any = None,
        inputs: Mapping[str, Any] | None = None,
        gates: Sequence[Gate] = (),
        data_prefix: str = "",
    ) -> None:
        self._flow, self.is_main, self._data_prefix = flow, job is None, data_prefix
        if self.is_main and flow.job is None:
            raise StageError("it has no job, and neither has the template. Give it one.")
        if flow.job and self.is_main:
            self.spec, self.defaults, self.settings, self.tags = flow.job, DEFAULTS, SETTINGS, tags()
        else:
            self._add_own_job(job, inputs or {})
        self.gates = GATES if self.is_main else flow.variable("gates", [each.to_dict() for each in gates])
        flow.with_parameters(self.gates)
        self.kept = kept = flow.variable("model", of=KeptModel)
        self.model = TrainedModel(kept.artifact, kept.job_name, kept.metrics, kept.data)
        self.is_named = REUSES if self.is_main else Expr("false")
        """Whether the run's input names the job to take."""
        self.found = flow.variable("offered job", None)
        """The job that the cache or a resumed run has offered, or null."""
        self.reused = if_else(self.is_named, FROM_JOB, self.found)
        self.reuse = flow.label()
        """Leads to the states that take that job."""
        self.step = flow.scope.step if flow.scope.frame.path else None
        """In a branch, where attempts are counted apart from any others."""

    @property
    def data(self) -> dict[str, str]:
        """Its channels that hold no code, by their names in a run's `inputs`."""
        return {self._data_prefix + name: uri for name, uri in data_channels(self.spec).items()}

    @property
    def label(self) -> str | None:
        """Tells its attempts from those of other steps and items, as `run_history.step_of` does."""
        return concat(f"{self.step}[", ITEM.key, "]") if self._flow.scope.frame.item else self.step

    @property
    def next_job_name(self) -> Expr:
        if self.is_main or not self.step:
            return attempt.NEXT_JOB_NAME
        return concat(RUN.stem, f"-{name_suffix(self.step, digits=2)}-", attempt.NEXT_NUMBER)

    def new_record(self, name: Expr, settings: Expr) -> dict[str, object]:
        place = {"step": self.step, "item": ITEM.key if self._flow.scope.frame.item else None}
        return attempt.new_record(name, settings, self.defaults) | {k: v for k, v in place.items() if v}

    def after_earlier_stages(self) -> Assign:
        """For the stage's first state: an earlier stage's last attempt joins the earlier ones."""
        flow, path = self._flow, self._flow.scope.frame.path
        flow.trainings[path] += 1
        if flow.trainings[path] == 1:
            return {}
        flow.sizes.reserve(attempt.SHORT_RECORD + attempt.FULL_RECORDS * (flow.trainings[path] == 2))
        return {EARLIER: if_else(ATTEMPT.equals(None), EARLIER, attempt.archived(ATTEMPT)), ATTEMPT: None}

    def _add_own_job(self, given: Any, inputs: Mapping[str, Any]) -> None:
        flow = self._flow
        located = {name: Located(each) if isinstance(each, Expr) else each for name, each in inputs.items()}
        job = as_job(given, "job", inputs=located or None, output_path=flow.defaults.output_path)
        self.spec = job = flow.defaults.for_training(job)
        built = defaults_of(job)
        flow.data.other_code += code_of(job) if self._data_prefix else []
        self.defaults = flow.variable("defaults", built, of=BaseJobRequest)
        self.settings = flow.variable("settings", built["settings"], of=AttemptSettings)
        flow.notifier.environments.append(self.defaults.request.get("Environment"))
        flow.later(lambda: check_hyperparameters_fit(flow, job))
        locate_channels(flow, job, self.settings, self._data_prefix)
        own = [{"Key": STEP_TAG, "Value": flow.scope.step}] if self._data_prefix else []
        self.tags = tags(flow.variable("tags", [*job.request.get("Tags", []), *own]))
