"""Trains once. No function is called, so the log is not looked at.

Start Attempt → Training → Describe Job → How did the job end? ─ Completed ─→
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from pipelines.asl.expressions import Expr, Variable, if_else
from pipelines.asl.states import Assign, Route
from pipelines.resource_kinds import TRAINING_JOB
from pipelines.specs.aws.permissions import pass_role
from pipelines.specs.jobs.adapters import as_job
from pipelines.specs.jobs.references import Located
from pipelines.specs.names import ORIGINAL_JOB_PREFIX
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.calls import REPLY
from pipelines.stages.core.jobs import Job, JobCall
from pipelines.stages.core.requests import can_sync, sagemaker_statements
from pipelines.stages.core.stage import Stage, StageError, StepId, TrainedModel
from pipelines.stages.core.variables import (
    API_ERROR,
    ATTEMPT,
    DEFAULTS,
    EARLIER,
    RELEASE,
    SETTINGS,
    AttemptSettings,
    JobAsBuilt,
    tags,
)
from pipelines.stages.inputs.job import LocateChannels, check_hyperparameters_fit, defaults_of
from pipelines.stages.training import attempt
from pipelines.stages.training.reuse import offer_reuse


class KeptModel(Variable):
    artifact: Expr
    job_name: Expr
    metrics: Expr
    data: Expr


class Training(Stage):
    """Trains the template's own job, or another `job` on `inputs`, whose values may be expressions.

    Another job needs a `name`, which goes before its states' names. A run's hyperparameters and hardware
    apply only to the template's own.
    """

    watches: ClassVar[bool] = False

    def __init__(
        self, job: Any = None, inputs: Mapping[str, Any] | None = None, *, name: str | None = None
    ) -> None:
        self.job, self.inputs, self.state_prefix = job, inputs, name

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        attempts = Attempts(flow, self, model)
        attempts.start()
        attempts.offer_reuse(attempts.job.look)
        record = attempt.described(
            outcome=REPLY.get("TrainingJobStatus"),
            detail=REPLY.get("FailureReason"),
            metrics=attempt.FINAL_METRICS,
        )
        attempts.job.expect_success(attempts.job.describe({ATTEMPT: record}), attempts.keep_this_one())
        return attempts.model


class Attempts:
    """The variables and first states of a training stage's jobs. `stage` is a `Training` or a `Retraining`."""

    def __init__(self, flow: Builder, stage: Any, before: TrainedModel, *, retrains: bool = False) -> None:
        self._flow, self._is_main = flow, stage.job is None
        if self._is_main and flow.job is None:
            raise StageError("it has no job, and neither has the template. Give it one.")
        if flow.job and self._is_main:
            self.spec, self.defaults, self.settings, own_tags = flow.job, DEFAULTS, SETTINGS, None
        else:
            own_tags = self._add_own_job(stage, before)
        self.time_limit = attempt.time_limit(self.defaults, self.settings)
        call = JobCall(
            TRAINING_JOB,
            "Job",
            ATTEMPT.job_name,
            flow.naming.patterns(ORIGINAL_JOB_PREFIX),
            attempt.request(self.defaults, self.settings, tags(own_tags), retrains=retrains),
            sync=not stage.watches and can_sync(self.spec.request),
            subject="Training job",
            time_limit=self.time_limit,
            waits_for_quota=stage.watches,
            statements=[pass_role(self.spec.request["RoleArn"])],
            sagemaker_statements=sagemaker_statements(self.spec),
        )
        self.job = Job(flow, call)
        self.kept = kept = flow.variable("model", of=KeptModel)
        self.model = TrainedModel(kept.artifact, kept.job_name, kept.metrics, kept.data)

    def start(self, assign: Assign | None = None) -> None:
        """Start the next attempt. An earlier stage's last attempt joins the earlier ones."""
        fresh: dict[Variable, Any] = {
            ATTEMPT: attempt.new_record(attempt.NEXT_JOB_NAME, self.settings, self.defaults)
        }
        if self._flow.training_stages:
            fresh[EARLIER] = if_else(ATTEMPT.equals(None), EARLIER, attempt.archived(ATTEMPT))
            self._flow.sizes.reserve(
                attempt.SHORT_RECORD + attempt.FULL_RECORDS * (self._flow.training_stages == 1)
            )
        self._flow.training_stages += 1
        self._flow.assign("Start Attempt", {**fresh, **self.job.reset, **(assign or {})})
        self.job.create(
            StepId.Train.value, {ATTEMPT: ATTEMPT.updated(outcome="NotStarted", detail=API_ERROR)}
        )

    def offer_reuse(self, then: Route) -> None:
        if self._is_main:
            offer_reuse(self._flow, self.job.arns, then.assigning(self.job.reset))

    def keep_this_one(self) -> Assign:
        """Makes the latest attempt's model the one that the stage hands on."""
        job = self.job.summary
        return {
            self.kept: {
                "artifact": job.artifact,
                "job_name": ATTEMPT.job_name,
                "metrics": ATTEMPT.metrics,
                "data": job.data,
            },
            RELEASE: RELEASE.updated(model_data=job.artifact),
        }

    def _add_own_job(self, stage: Any, before: TrainedModel) -> Expr:
        """Gives its tags."""
        flow = self._flow
        given = {
            name: Located(each) if isinstance(each, Expr) else each
            for name, each in (stage.inputs or {}).items()
        }
        job = as_job(stage.job, "job", inputs=given or None, output_path=flow.defaults.output_path)
        self.spec = job = flow.defaults.for_training(job)
        built = defaults_of(job)
        self.defaults = flow.variable("defaults", built, of=JobAsBuilt)
        self.settings = flow.variable("settings", built["settings"], of=AttemptSettings)
        flow.notifier.environments.append(self.defaults.request.get("Environment"))
        flow.later(lambda: check_hyperparameters_fit(flow, job))
        LocateChannels(job, self.settings).add_to(flow, before)
        return flow.variable("tags", job.request.get("Tags", []))
