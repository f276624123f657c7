"""Starts a training's jobs. Where no function watches them, only the end of the log is looked at.

Start Attempt → Training → Describe Job → How did the job end? ─ Completed ─→ (the end of the log) ─→
"""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from pipelines.asl.expressions import Expr, Variable, value_of
from pipelines.asl.states import Assign, Route
from pipelines.graph.calls import REPLY
from pipelines.graph.clean_up import track
from pipelines.graph.variables import (
    API_ERROR,
    ATTEMPT,
    EARLIER,
    RUN_RESULT,
)
from pipelines.resource_kinds import TRAINING_JOB, WARM_POOL
from pipelines.specs.aws.permissions import Statement, pass_role
from pipelines.specs.names import ORIGINAL_JOB_PREFIX
from pipelines.steps.sagemaker.jobs import Job, JobCall
from pipelines.steps.sagemaker.requests import can_sync, sagemaker_statements
from pipelines.steps.stage import Builder
from pipelines.steps.train import attempt, tracking
from pipelines.steps.train.earlier_job import offer_reuse
from pipelines.steps.train.job_variables import JobVariables
from pipelines.steps.train.log_end import check_last_loss
from pipelines.steps.trained_model import StepId


def train_once(flow: Builder, own: JobVariables) -> None:
    attempts = Attempts(flow, own, is_watched=False, retrains=False)
    attempts.start()
    attempts.offer_reuse(attempts.job.look)
    record = attempt.described(
        outcome=REPLY.get("TrainingJobStatus"),
        detail=REPLY.get("FailureReason"),
        metrics=attempt.FINAL_METRICS,
    )
    attempts.job.expect_success(attempts.job.describe({ATTEMPT: record}), attempts.keep_this_one())
    check_last_loss(flow, attempts.job)


def counted_as_looks(flow: Builder, looks: int) -> AbstractContextManager[None]:
    """Around the Wait of a round that has further states, which take their share of the history as branches do."""
    return flow.within(frame=replace(flow.scope.frame, width=flow.scope.frame.width * looks))


class Attempts:
    """The first states of a training's jobs."""

    def __init__(self, flow: Builder, own: JobVariables, *, is_watched: bool, retrains: bool) -> None:
        self._flow, self.own = flow, own
        self.spec, self.defaults, self.settings, self.kept = own.spec, own.defaults, own.settings, own.kept
        self.time_limit = attempt.time_limit(self.defaults, self.settings)
        call = JobCall(
            TRAINING_JOB,
            "Job",
            ATTEMPT.job_name,
            flow.naming.patterns(ORIGINAL_JOB_PREFIX),
            attempt.request(self.defaults, self.settings, own.tags, retrains=retrains),
            sync=not is_watched and can_sync(self.spec.request),
            subject="Training job",
            time_limit=self.time_limit,
            waits_for_quota=is_watched,
            waits_for_warm_pool=retrains
            and "KeepAlivePeriodInSeconds" in self.spec.request["ResourceConfig"],
            statements=[pass_role(self.spec.request["RoleArn"])],
            sagemaker_statements=sagemaker_statements(self.spec),
        )
        self.job = Job(flow, call)
        self.to_read_jobs = attempt.to_read_jobs(self.job.arns, self.job.logs)
        self._more_in_record: dict[str, Expr] = {}

    def add_to_request(self, variables: Expr, **fields: Any) -> None:
        """Before the state that creates the job."""
        request = attempt.with_variables(self.job.call.request, variables)
        self.job.call = replace(self.job.call, request=request.updated(**fields) if fields else request)

    def add_to_record(self, **fields: Expr) -> None:
        """Before `start`. A field whose value is nothing is left out."""
        self._more_in_record |= fields

    def start(self, assign: Assign | None = None) -> None:
        """Start the next attempt."""
        record, more = self.own.new_record(self.own.next_job_name, self.settings), self._more_in_record
        fresh: dict[Variable, Any] = {ATTEMPT: value_of(record | more) if more else record}
        if self.spec.traits.releases_warm_pool:
            fresh |= self._release_warm_pool()
        self._flow.assign("Start Attempt", {**fresh, **self.job.reset, **(assign or {})})
        if tracking.is_tracked(self._flow):
            records = Expr("[<<earlier>>[-1], <<attempt>>]", earlier=EARLIER, attempt=ATTEMPT)
            self.add_to_request(
                tracking.track_next_job(self._flow, "Track Attempt", records, self.own, self.to_read_jobs)
            )
        self.job.create(
            StepId.Train.value, {ATTEMPT: ATTEMPT.updated(outcome="NotStarted", detail=API_ERROR)}
        )

    def offer_reuse(self, then: Route) -> None:
        offer_reuse(self._flow, self.own, self.job.arns, then.assigning(self.job.reset))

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
            RUN_RESULT: RUN_RESULT.updated(model_data=job.artifact),
        }

    def _release_warm_pool(self) -> Assign:
        """The clean-up does it, because it runs however the run ends."""
        clean_up = self._flow.clean_up
        clean_up.allow(Statement(["sagemaker:UpdateTrainingJob"], self.job.arns))
        clean_up.is_needed = clean_up.also_after_success = True
        return track(self.own.next_job_name, WARM_POOL)
