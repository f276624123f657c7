"""The variables that hold a training stage's job, and the model that it keeps."""

from collections.abc import Mapping
from typing import Any

from pipelines.asl.expressions import Expr, Variable, if_else
from pipelines.asl.states import Assign
from pipelines.specs.jobs.adapters import as_job
from pipelines.specs.jobs.references import Located
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.stage import StageError, TrainedModel
from pipelines.stages.core.variables import (
    ATTEMPT,
    DEFAULTS,
    EARLIER,
    SETTINGS,
    AttemptSettings,
    JobAsBuilt,
    tags,
)
from pipelines.stages.inputs.job import LocateChannels, check_hyperparameters_fit, defaults_of
from pipelines.stages.training import attempt


class KeptModel(Variable):
    artifact: Expr
    job_name: Expr
    metrics: Expr
    data: Expr


class JobVariables:
    """Those of the template's own job; or, with `job`, new ones for that job on `inputs`."""

    def __init__(
        self, flow: Builder, job: Any, inputs: Mapping[str, Any] | None, before: TrainedModel
    ) -> None:
        self._flow, self.is_main = flow, job is None
        if self.is_main and flow.job is None:
            raise StageError("it has no job, and neither has the template. Give it one.")
        if flow.job and self.is_main:
            self.spec, self.defaults, self.settings, self.tags = flow.job, DEFAULTS, SETTINGS, tags()
        else:
            self._add_own_job(job, inputs or {}, before)
        self.kept = kept = flow.variable("model", of=KeptModel)
        self.model = TrainedModel(kept.artifact, kept.job_name, kept.metrics, kept.data)

    def after_earlier_stages(self) -> Assign:
        """For the stage's first state: an earlier stage's last attempt joins the earlier ones."""
        flow, earlier_stages = self._flow, self._flow.training_stages
        flow.training_stages += 1
        if not earlier_stages:
            return {}
        flow.sizes.reserve(attempt.SHORT_RECORD + attempt.FULL_RECORDS * (earlier_stages == 1))
        return {EARLIER: if_else(ATTEMPT.equals(None), EARLIER, attempt.archived(ATTEMPT))}

    def _add_own_job(self, given: Any, inputs: Mapping[str, Any], before: TrainedModel) -> None:
        flow = self._flow
        located = {name: Located(each) if isinstance(each, Expr) else each for name, each in inputs.items()}
        job = as_job(given, "job", inputs=located or None, output_path=flow.defaults.output_path)
        self.spec = job = flow.defaults.for_training(job)
        built = defaults_of(job)
        self.defaults = flow.variable("defaults", built, of=JobAsBuilt)
        self.settings = flow.variable("settings", built["settings"], of=AttemptSettings)
        flow.notifier.environments.append(self.defaults.request.get("Environment"))
        flow.later(lambda: check_hyperparameters_fit(flow, job))
        LocateChannels(job, self.settings).add_to(flow, before)
        self.tags = tags(flow.variable("tags", job.request.get("Tags", [])))
