"""Runs a SageMaker job of any kind: starts it exactly once, waits for it, and fails the run if it failed.

Create → Describe → How did the job end? ─ Completed ─→
  │         ↑            ├─ Failed, Stopped ─→ the run fails, with the end of the log
  │         └─── Wait ←──┘ still running
  └─ Catch → Find Job → Read Job Tags → Is the job ours? ─ yes ─→ Describe
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pipelines.asl.expressions import Expr, Variable, concat
from pipelines.asl.states import Assign, Choice, Retry, Route, Task
from pipelines.graph.calls import CAUSE, DEFAULT_RETRIES, REPLY, integration
from pipelines.graph.clean_up import track, untrack
from pipelines.graph.machine import Machine
from pipelines.graph.variables import API_ERROR, ITEM, POLLS
from pipelines.resource_kinds import PROCESSING_JOB, TRAINING_JOB, TRANSFORM_JOB, ResourceKind
from pipelines.rules.evaluation import pacing
from pipelines.specs.aws.permissions import LogStreams, Statement, arn, sync_access
from pipelines.steps.sagemaker.containers import why_not_serving
from pipelines.steps.sagemaker.ownership import adopt_if_ours

_QUOTA_WAIT, _QUOTA_WAITS = 300, 24

# A quota that is smaller than the job, as one of 0 is, will never have room for it.
QUOTA_IS_TOO_SMALL = Expr(
    r"""($numbers := $match(<<error>>, /is (\d+) Instances.* request delta of (\d+) /)[0].groups;
    $exists($numbers) and $number($numbers[0]) < $number($numbers[1]))""",
    error=API_ERROR,
)

TRAINING_DATA = Expr("""$join($sort([$states.result.InputDataConfig[$not(ChannelName in ["code", "sm_drivers"])]
    .(DataSource.S3DataSource.S3Uri & DataSource.FileSystemDataSource.DirectoryPath)]), " ")""")
"""After DescribeTrainingJob: the addresses of the job's data, as one string."""


class JobSummary(Variable):
    status: Expr
    secondary: Expr
    reason: Expr
    artifact: Expr
    data: Expr


@dataclass(frozen=True)
class JobCall:
    kind: ResourceKind
    noun: str
    """Stands in the names of its states, as in "Describe Transform Job"."""
    name: Expr
    name_patterns: Sequence[str]
    """IAM's wildcards for the name."""
    request: Expr
    """All but the name."""
    sync: bool
    """Whether Step Functions waits for the job. Its `.sync` integration refuses newer fields."""
    error: str = "TrainingFailed"
    subject: str | None = None
    """What a cause calls it, before its name. By default "The <noun>"."""
    time_limit: Expr | int = 86_400
    waits_for_quota: bool = False
    waits_for_warm_pool: bool = False
    statements: Sequence[Statement] = ()
    """For the machine's role, beside those for the job itself."""
    sagemaker_statements: Sequence[Statement] = ()


def run_job(flow: Machine, state: str, call: JobCall, then: Callable[[JobSummary], Assign]) -> "Job":
    """`state` is the name of the Task that creates the job. `then` gives what to assign once it has completed."""
    job = Job(flow, call)
    job.start()
    job.create(state)
    job.expect_success(job.describe(), {**untrack(call.name), **then(job.summary)})
    return job


class Job:
    """The steps of `run_job`, for a stage that has states of its own to put between them."""

    def __init__(self, flow: Machine, call: JobCall, preface: Sequence[str] = ()) -> None:
        """`preface` opens the cause of each failure."""
        self._flow, self.call = flow, call
        self.arns = [arn("sagemaker", f"{call.kind.arn_type}/{each}") for each in call.name_patterns]
        self.logs = [LogStreams(call.kind.log_group, each) for each in call.name_patterns]
        self.summary = flow.variable(call.noun, of=JobSummary)
        self.is_running = ~self.summary.status.is_in(["Completed", "Failed", "Stopped", "Deleting"])
        self.look = flow.label()
        """Leads to the state that describes the job."""
        self.subject = (*preface, f"{call.subject or f'The {call.noun.lower()}'} ", call.name)
        self._waited = flow.variable(f"{call.noun} waited")
        self.reset: Assign = {self._waited: 0}
        """To be assigned before each job."""
        flow.clean_up.covers(call.kind, self.arns)
        flow.clean_up.is_needed |= not call.sync

    def start(self, assign: Assign | None = None) -> None:
        """Tell the clean-up of the job."""
        call = self.call
        self._flow.assign(
            f"Start {call.noun}", {**self.reset, **track(call.name, call.kind), **(assign or {})}
        )

    def create(self, state: str, if_refused: Assign | None = None) -> None:
        flow, call, again = self._flow, self.call, self._flow.next()
        task = self._create_task(state)
        refused = flow.fail(call.error, *self.subject, " could not be started: ", API_ERROR).assigning(
            if_refused
        )
        if call.waits_for_quota:
            self._wait_for_quota(task, again, refused)
        # With `.sync`, a job that fails or is stopped comes this way too.
        adopt_if_ours(flow, task, call.noun, call.kind, call.name, on=self.arns, otherwise=refused)

    def describe(self, assign: Assign | None = None) -> Choice:
        """The job's own description decides how it ended. Gives the Choice, for branches of the caller's."""
        flow, call = self._flow, self.call
        # Every field but the status may be missing, whatever the API's model says.
        summary = Expr(
            f"""$merge([{{"secondary": "", "reason": "SageMaker gave no reason.", "artifact": null}},
            {{"status": $states.result.{call.kind.name}Status, "reason": <<reason>>}}, <<more>>])""",
            reason=_WHY_PROCESSING_FAILED if call.kind is PROCESSING_JOB else REPLY.get("FailureReason"),
            more=_OF_TRAINING if call.kind is TRAINING_JOB else {},
        )
        if call.waits_for_warm_pool:
            summary = Expr("$merge([<<summary>>, <<pool>>])", summary=summary, pool=_WHILE_POOL_IS_IN_USE)
        flow.place(self.look)
        describe = flow.call(
            f"Describe {call.noun}",
            f"sagemaker:describe{call.kind.name}",
            {call.kind.name_field: call.name},
            on=self.arns,
            assign={self.summary: summary, **(assign or {})},
        )
        describe.on_any_error(flow.fail(call.error, *self.subject, " could not be read: ", CAUSE))
        return flow.choice(f"How did the {call.noun.lower()} end?")

    def expect_success(
        self,
        ended: Choice,
        assign: Assign | None = None,
        *,
        running: Route | None = None,
        advice: Expr | str = "",
    ) -> None:
        """Add the last branches to `ended`. Only a job that completed carries on."""
        job, error = self.summary, self.call.error
        stopped = "TrainingStopped" if error == "TrainingFailed" else error
        has_model = job.artifact.differs_from(None)
        completed = job.status.equals("Completed")
        ended.when(
            completed & has_model if self.call.kind is TRAINING_JOB else completed,
            self._flow.next(assign),
            "completed",
        )
        reason = why_not_serving(job.reason) if self.call.kind is TRANSFORM_JOB else job.reason
        ended.when(job.status.equals("Failed"), self.fail(error, " failed: ", reason, advice), "failed")
        if self.call.kind is TRAINING_JOB:
            ended.when(
                job.status.equals("Stopped")
                & job.secondary.is_in(["MaxRuntimeExceeded", "MaxWaitTimeExceeded"]),
                self.fail(
                    stopped, " hit its time limit (", job.secondary, "). Raise it, as with max_run.", advice
                ),
                "out of time",
            )
        by_whom = "from outside this run" + (
            "" if self.call.kind is TRAINING_JOB else ", or by its time limit"
        )
        ended.when(job.status.equals("Stopped"), self.fail(stopped, f" was stopped {by_whom}."), "stopped")
        ended.when(
            ~self.is_running, self.fail(error, " is ", job.status, ", and left no output."), "no output"
        )
        ended.otherwise(running or self._poll())

    def fail(self, error: str, *cause: str) -> Route:
        """End the run with a sentence about the job, and the end of its log."""
        # The slash keeps job-1 from matching job-10.
        log = {"LogGroupName": self.call.kind.log_group, "LogStreamNamePrefix": concat(self.call.name, "/")}
        return self._flow.ending.fail_with_log(error, *self.subject, *cause, log=log, streams=self.logs)

    def _create_task(self, state: str) -> Task:
        flow, call, kind = self._flow, self.call, self.call.kind
        request = call.request.updated(**{kind.name_field: call.name})
        also = [Statement(["sagemaker:AddTags"], self.arns), *call.statements]
        action, of_the_job = f"sagemaker:create{kind.name}", call.sagemaker_statements
        if not call.sync:
            return flow.call(state, action, request, on=self.arns, also=also, sagemaker_statements=of_the_job)
        statements = [
            Statement([f"sagemaker:{verb}{kind.name}" for verb in ("Create", "Describe", "Stop")], self.arns),
            sync_access(kind.sync_rule),
        ]
        return flow.add(
            Task(
                flow.named(state),
                integration(f"{action}.sync"),
                request,
                retry=Retry(
                    ["SageMaker.AmazonSageMakerException", "SageMaker.ThrottlingException"], DEFAULT_RETRIES
                ),
                statements=statements + also,
                sagemaker_statements=of_the_job,
            )
        )

    def _wait_for_quota(self, create: Task, again: Route, refused: Route) -> None:
        flow, busy = self._flow, self._flow.label()
        suffix = "" if self.call.noun == "Job" else f" for {self.call.noun}"
        create.on_error(["SageMaker.ResourceLimitExceededException"], busy.assigning({API_ERROR: CAUSE}))
        with flow.branch(busy):
            is_busy = flow.choice(f"Is the quota only busy{suffix}?")
            is_busy.when(QUOTA_IS_TOO_SMALL, refused, "too small")
            is_busy.when(self._waited.at_least(_QUOTA_WAIT * _QUOTA_WAITS), refused, "for too long")
            is_busy.otherwise(flow.next())
            flow.wait(f"Wait for Quota{suffix}", _QUOTA_WAIT, {self._waited: self._waited.plus(_QUOTA_WAIT)})
            flow.goto(again)

    def _poll(self) -> Route:
        flow = self._flow
        seconds = shared_wait(flow, poll_seconds(self._waited, self.call.time_limit))
        with flow.branch(running := flow.label()):
            counted = {**one_more_look(flow), self._waited: self._waited.plus(seconds)}
            flow.wait(f"Wait for {self.call.noun}", seconds, counted)
            flow.goto(self.look)
        return running


_OF_TRAINING = {
    "secondary": Expr("$states.result.SecondaryStatus"),
    "artifact": Expr("$states.result.ModelArtifacts.S3ModelArtifacts"),
    "data": TRAINING_DATA,
}

# Of a script that fails, SageMaker's own reason has only the exit code.
_WHY_PROCESSING_FAILED = Expr("""$states.result.(ExitMessage and $contains(FailureReason, "AlgorithmError")
    ? ExitMessage : $replace(FailureReason, "AlgorithmError: , exit code:", "its script ended with exit code"))""")

# A stopped job frees its warm pool a little later, and an attempt that started before then would not get it.
_WHILE_POOL_IS_IN_USE = Expr("""($job := $states.result;
    $job.TrainingJobStatus = "Stopped" and $job.WarmPoolStatus.Status = "InUse" and $exists($job.TrainingEndTime)
    and $toMillis($states.context.State.EnteredTime) < $toMillis($job.TrainingEndTime) + 120000
      ? {"status": "Stopping"} : {})""")


def poll_seconds(waited: Expr, time_limit: Expr | int) -> Expr:
    """As `pacing.next_wait`, for the states that call no function."""
    return Expr(
        """$ceil($max([
        <<shortest>>, $min([<<longest>>, <<waited>> * <<share>>]),
        <<polls>> < <<most>> / 2 ? 0
          : $max([<<limit>> - <<waited>>, <<waited>> / 10]) / $max([<<most>> - <<polls>>, 50])]))""",
        shortest=pacing.SHORTEST_WAIT,
        longest=pacing.LONGEST_WAIT,
        share=pacing.SHARE_OF_AGE,
        most=pacing.ROUNDS,
        polls=POLLS,
        waited=waited,
        limit=time_limit,
    )


def one_more_look(flow: Machine) -> Assign:
    """A branch cannot see its siblings' looks, so it counts one for each of them."""
    return {POLLS: POLLS.plus(flow.scope.frame.width)}


def shared_wait(flow: Machine, seconds: Expr) -> Expr:
    """Once the looks that are left must last, each branch has only its share. An item has few from the start."""
    width = flow.scope.frame.width
    if flow.scope.frame.item:
        age = Expr("($toMillis($states.context.State.EnteredTime) - <<item.start>>) / 1000", item=ITEM)
        share = Expr("<<item.share>> * <<width>>", item=ITEM, width=width)
        return Expr("$ceil($max([<<seconds>>, <<age>> * <<share>>]))", seconds=seconds, age=age, share=share)
    if width == 1:
        return seconds
    is_scarce = POLLS.at_least(pacing.ROUNDS // 2)
    return Expr(
        "<<seconds>> * (<<is_scarce>> ? <<width>> : 1)", seconds=seconds, is_scarce=is_scarce, width=width
    )
