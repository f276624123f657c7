"""Trains once, and decides from the job's own description how it ended.

Start Attempt → Training → Describe Job → How did the job end? ─ Completed ─→ (next stage)
                   │            ↑                 ├─ Failed, Stopped ─→ TrainingFailed, TrainingStopped
                   │            └─ Wait for Job ←─┘ still running
                   └─ Catch → Find Job → Read Job Tags → Is the job ours? ─ yes ─→ carry on
"""

from typing import Any

from pipelines.asl.expressions import Expr, updated
from pipelines.asl.states import Choice, Pass, Route, State
from pipelines.constants import TRAINING_LOGS
from pipelines.specs.aws.permissions import LogStreams, pass_role
from pipelines.specs.names import ORIGINAL_JOB_PREFIX
from pipelines.stages import attempt
from pipelines.stages.calls import CAUSE, adopt_own, sdk_call
from pipelines.stages.job_request import can_sync, sagemaker_statements
from pipelines.stages.jobs import RUNNING, create_job, poll_wait
from pipelines.stages.reuse import offer_reuse
from pipelines.stages.stage import Context, Stage, StepId

JOB = Expr("$attempt.job_name")


class Training(Stage):
    """One job, with no look at its log. It calls no function."""

    def build(self, context: Context, then: State) -> State:
        job = JobStates(context)
        job.add_endings(then)
        wait = poll_wait("Wait for Job")
        wait.next(job.describe)
        job.how_it_ended.default_choice(wait)
        offer_reuse(context, job.scope, Route(job.describe))

        sync = can_sync(context.job.request)
        context.ending.clean_up.is_needed |= not sync
        start = job.start(retrains=False, waited=0)
        start.next(job.create(sync=sync, then=job.describe if sync else wait))
        return start


class JobStates:
    """The states that start a job and read how it ended, which rules build on too."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.scope = context.scope("training-job", ORIGINAL_JOB_PREFIX)
        self.logs = [LogStreams(TRAINING_LOGS, name) for name in context.name_patterns(ORIGINAL_JOB_PREFIX)]
        context.declare({"finding": None, "rounds": 0})
        context.ending.clean_up.covers("TrainingJob", self.scope)
        self.describe = sdk_call(
            "Describe Job",
            "sagemaker:describeTrainingJob",
            {"TrainingJobName": JOB},
            on=self.scope,
            assign={"job": attempt.JOB_SUMMARY, "attempt": attempt.UPDATED_RECORD},
        )
        self.describe.on_any_error(
            context.ending.fail("TrainingFailed", "Training job ", JOB, " could not be read: ", CAUSE)
        )
        self.how_it_ended = self.describe.next(Choice("How did the job end?"))
        self.not_started = context.ending.fail(
            "TrainingFailed", "Training job ", JOB, " could not be started: ", Expr("$refusal")
        ).assigning(attempt=updated("attempt", outcome="NotStarted", detail=Expr("$refusal")))

    def start(self, *, retrains: bool, **variables: Any) -> State:
        fresh = {"attempt": attempt.new_record(), "request": attempt.request(retrains=retrains)}
        return Pass("Start Attempt", assign={**fresh, "finding": None, **variables})

    def create(self, *, sync: bool, then: State, over_quota: State | None = None) -> State:
        job = self._context.job
        task = create_job(
            StepId.Train.value,
            "TrainingJob",
            sync=sync,
            on=self.scope,
            also=[pass_role(job.request["RoleArn"])],
            sagemaker_statements=sagemaker_statements(job),
        )
        if over_quota:
            task.on_error(["SageMaker.ResourceLimitExceededException"], Route(over_quota, {"refusal": CAUSE}))
        # With `.sync`, a job that fails or is stopped comes this way too.
        find = adopt_own(
            "Job", "TrainingJob", JOB, on=self.scope, ours=Route(then), otherwise=self.not_started
        )
        task.on_any_error(Route(find, {"refusal": CAUSE}))
        task.next(then)
        return task

    def add_endings(self, then: State) -> None:
        """The branches for a job that ended with no finding. One that still runs takes the default."""
        when, secondary = self.how_it_ended.when, Expr("$job.secondary")
        when(
            '$job.status = "Completed" and $job.artifact != null',
            Route(then, {"release": updated("release", model_data=Expr("$job.artifact"))}),
            "completed",
        )
        when(
            '$job.status = "Failed"', self.fail("TrainingFailed", " failed: ", Expr("$job.reason")), "failed"
        )
        when(
            '$job.status = "Stopped" and $job.secondary in ["MaxRuntimeExceeded", "MaxWaitTimeExceeded"]',
            self.fail("TrainingStopped", " hit its time limit (", secondary, "). Raise it, as with max_run."),
            "out of time",
        )
        when(
            '$job.status = "Stopped"',
            self.fail("TrainingStopped", " was stopped from outside this run."),
            "stopped",
        )
        no_model = self.fail("TrainingFailed", " is ", Expr("$job.status"), ", with no model artifact.")
        when(f"$not({RUNNING})", no_model, "no model")

    def fail(self, error: str, *cause: str) -> Route:
        """End the run with a sentence about the job, and the end of its log."""
        # The slash keeps job-1 from matching job-10.
        log = {"LogGroupName": TRAINING_LOGS, "LogStreamNamePrefix": Expr('$attempt.job_name & "/"')}
        return self._context.ending.fail_with_log(
            error, "Training job ", JOB, *cause, log=log, streams=self.logs
        )
