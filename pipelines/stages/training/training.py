"""Trains once. No function is called, so only the end of the log is looked at.

Start Attempt → Training → Describe Job → How did the job end? ─ Completed ─→ (the end of the log) ─→
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from pipelines.asl.expressions import Variable
from pipelines.asl.states import Assign, Route
from pipelines.resource_kinds import TRAINING_JOB, WARM_POOL
from pipelines.specs.aws.permissions import Statement, pass_role
from pipelines.specs.names import ORIGINAL_JOB_PREFIX
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.calls import REPLY
from pipelines.stages.core.clean_up import track
from pipelines.stages.core.jobs import Job, JobCall
from pipelines.stages.core.requests import can_sync, sagemaker_statements
from pipelines.stages.core.stage import Stage, StepId, TrainedModel
from pipelines.stages.core.variables import (
    API_ERROR,
    ATTEMPT,
    RELEASE,
)
from pipelines.stages.training import attempt
from pipelines.stages.training.job_variables import JobVariables
from pipelines.stages.training.log_end import check_last_loss
from pipelines.stages.training.reuse import offer_reuse
from pipelines.stages.training.tuning import Tune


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
        own = JobVariables(flow, self.job, self.inputs, model)
        if own.spec.traits.search:
            return Tune(variables=own).add_to(flow, model)
        attempts = Attempts(flow, self, model, own=own)
        attempts.start()
        attempts.offer_reuse(attempts.job.look)
        record = attempt.described(
            outcome=REPLY.get("TrainingJobStatus"),
            detail=REPLY.get("FailureReason"),
            metrics=attempt.FINAL_METRICS,
        )
        attempts.job.expect_success(attempts.job.describe({ATTEMPT: record}), attempts.keep_this_one())
        check_last_loss(flow, attempts.job)
        return attempts.model


class Attempts:
    """The variables and first states of a training stage's jobs. `stage` is a `Training` or a `Retraining`."""

    def __init__(
        self,
        flow: Builder,
        stage: Any,
        before: TrainedModel,
        *,
        retrains: bool = False,
        own: JobVariables | None = None,
    ) -> None:
        own = own or JobVariables(flow, stage.job, getattr(stage, "inputs", None), before)
        self._flow, self._own, self._is_main = flow, own, own.is_main
        self.spec, self.defaults, self.settings = own.spec, own.defaults, own.settings
        self.kept, self.model = own.kept, own.model
        self.time_limit = attempt.time_limit(self.defaults, self.settings)
        call = JobCall(
            TRAINING_JOB,
            "Job",
            ATTEMPT.job_name,
            flow.naming.patterns(ORIGINAL_JOB_PREFIX),
            attempt.request(self.defaults, self.settings, own.tags, retrains=retrains),
            sync=not stage.watches and can_sync(self.spec.request),
            subject="Training job",
            time_limit=self.time_limit,
            waits_for_quota=stage.watches,
            waits_for_warm_pool=retrains
            and "KeepAlivePeriodInSeconds" in self.spec.request["ResourceConfig"],
            statements=[pass_role(self.spec.request["RoleArn"])],
            sagemaker_statements=sagemaker_statements(self.spec),
        )
        self.job = Job(flow, call)

    def start(self, assign: Assign | None = None) -> None:
        """Start the next attempt. An earlier stage's last attempt joins the earlier ones."""
        fresh: dict[Variable, Any] = {
            ATTEMPT: attempt.new_record(attempt.NEXT_JOB_NAME, self.settings, self.defaults)
        }
        if self.spec.traits.releases_warm_pool:
            fresh |= self._release_warm_pool()
        self._flow.assign(
            "Start Attempt", {**fresh, **self._own.after_earlier_stages(), **self.job.reset, **(assign or {})}
        )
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

    def _release_warm_pool(self) -> Assign:
        """The clean-up does it, because it runs however the run ends."""
        clean_up = self._flow.clean_up
        clean_up.allow(Statement(["sagemaker:UpdateTrainingJob"], self.job.arns))
        clean_up.is_needed = clean_up.also_after_success = True
        return track(attempt.NEXT_JOB_NAME, WARM_POOL)
