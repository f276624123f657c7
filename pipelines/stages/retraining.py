"""Trains under rules: watches the job, and when a rule fires, stops it, repairs it and starts again.

Start Attempt → Training → Wait → Check Rules → Has the job ended? ─ yes ─→ Describe Job
      ↑                     ↑         │                │ no                      ↓
      │                     └─────────│────────────────┘                How did the job end?
      │                               └ Catch <rule> → Stop Job → ... ─→ ┘   │ a finding
      └─ yes ─ Is there a repair? ← Repair <rule> ← Which repair? ←──────────┘
"""

from collections.abc import Sequence

from pipelines.asl.expressions import Expr, concat, updated
from pipelines.asl.states import Choice, Route, State, Wait
from pipelines.rules import GateMissed, Rule
from pipelines.rules.builtin.platform import PLATFORM_FAILURES
from pipelines.rules.evaluation import pacing
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement
from pipelines.stages.calls import CAUSE, FEW_RETRIES, FUNCTION_ERROR, lambda_call, sdk_call
from pipelines.stages.jobs import RUNNING, TIME_LIMIT
from pipelines.stages.repairing import FOUND, Limits, repair_states
from pipelines.stages.reuse import offer_reuse
from pipelines.stages.stage import Context, Stage
from pipelines.stages.training import JOB, JobStates

_MAX_STOP_POLLS = 120
_QUOTA_WAIT, _QUOTA_WAITS = 300, 24

# A failed Task assigns nothing, so a finding travels as JSON in the message of the function's error.
FINDING = Expr("$parse($parse($states.errorOutput.Cause).errorMessage)")

# A quota that is smaller than the job, as one of 0 is, will never have room for it.
QUOTA_IS_TOO_SMALL = Expr(r"""(
    $numbers := $match($refusal, /is (\d+) Instances.* request delta of (\d+) /)[0].groups;
    $exists($numbers) and $number($numbers[0]) < $number($numbers[1])
)""")


def _with_notices(notices: str) -> Expr:
    return Expr(
        """$count(<<notices>>) = 0 ? $attempt
        : $merge([$attempt, {"notices": [$attempt.notices, <<notices>>.(rule & ": " & detail)]}])""",
        notices=notices,
    )


class Retraining(Stage):
    """Jobs until one ends with no finding and passes the floors of the variable `gates`, within `limits`."""

    def __init__(self, rules: Sequence[Rule], limits: Limits) -> None:
        self.rules, self.limits = rules, limits

    def build(self, context: Context, then: State) -> State:
        context.declare({"tried": [], "polls": 0})
        context.ending.clean_up.is_needed = True
        job = JobStates(context)
        first_check = {"wait": pacing.SHORTEST_WAIT}
        start = job.start(retrains=any(rule.repairs for rule in self.rules), check=first_check, polls=0)
        watch = self._watch(context, job, _stop_job(job))
        is_busy = Choice("Is the quota only busy?")
        create = start.next(job.create(sync=False, then=watch, over_quota=is_busy))
        _wait_for_quota(is_busy, job, create)
        offer_reuse(
            context, job.scope, Route(watch, {"check": first_check, "request": Expr("$defaults.request")})
        )

        job.how_it_ended.when("$failure != null", Route(context.ending.result), "unchecked")
        repair = repair_states(context, job, self.rules, self.limits, retrain=start)
        news = context.ending.notifier.tell(
            "Notify Finding", Expr("$finding.rule"), "Training job ", JOB, *FOUND, then=Route(repair)
        )
        job.how_it_ended.when("$finding != null", news, "a finding")
        job.add_endings(then)
        return start

    def _watch(self, context: Context, job: JobStates, stop: State) -> State:
        watching = [rule for rule in self.rules if not isinstance(rule, GateMissed)]
        payload = {
            "job_name": JOB,
            "rules": [rule.to_dict() for rule in watching],
            "gates": Expr("$gates"),
            "check": Expr("$check"),
            "now": Expr("$toMillis($states.context.State.EnteredTime)"),
            "rounds": Expr("$rounds"),
            "time_limit": TIME_LIMIT,
            "attempts_left": Expr(
                "<<most>> - $count($tried) - 1", most=self.limits.attempts_under(self.rules)
            ),
        }
        reply = {
            "check": Expr("$states.result.Payload"),
            "notices": Expr("$states.result.Payload.notices"),
            "attempt": _with_notices(Expr("$states.result.Payload.notices")),
        }
        wait = Wait("Wait", Expr("$check.wait"), assign={"rounds": Expr("$rounds + 1")})
        check = wait.next(lambda_call("Check Rules", _function(job, watching), payload, reply))

        found = {"finding": FINDING, "attempt": _with_notices(Expr("<<finding>>.notices", finding=FINDING))}
        for rule in watching:
            check.on_error([rule.name], Route(stop, found))
        # These are only ever raised for a job that has ended.
        for name in PLATFORM_FAILURES:
            check.on_error([name], Route(job.describe, {"finding": FINDING}))
        if len(watching) < len(self.rules):
            verdicts = updated("release", gate=Expr("<<finding>>.gate", finding=FINDING))
            check.on_error([GateMissed.__name__], Route(job.describe, found | {"release": verdicts}))
        # A job that nobody watches must not run on, nor its model be deployed.
        unchecked = context.ending.fail(
            "TrainingFailed", "Training job ", JOB, " could not be checked: ", FUNCTION_ERROR
        )
        check.on_any_error(
            unchecked.by_way_of(stop).assigning(finding={"rule": "Unchecked", "detail": FUNCTION_ERROR})
        )

        has_ended = check.next(Choice("Has the job ended?"))
        if context.ending.notifier.topic:
            notice = context.ending.notifier.tell(
                "Notify Notice",
                Expr("$notices[0].rule"),
                *("In training job ", JOB, ", ", Expr("$notices[0].rule"), " reports: "),
                Expr("$notices[0].detail"),
                then=Route(
                    has_ended, {"notices": Expr("[$filter($notices, function($notice, $n) { $n > 0 })]")}
                ),
            )
            has_ended.when("$count($notices) > 0", notice, "a notice")
        verdict = {
            "attempt": updated("attempt", detail=Expr("$check.note")),
            "release": updated("release", gate=Expr("$check.gate")),
        }
        has_ended.when("$check.ended", Route(job.describe, verdict), "yes")
        has_ended.default_choice(wait)
        return wait


def _function(job: JobStates, rules: Sequence[Rule]) -> Function:
    statements = [
        Statement(["sagemaker:DescribeTrainingJob"], job.scope),
        Statement(["logs:DescribeLogStreams"], [job.logs[0].group_arn]),
        Statement(["logs:GetLogEvents"], [each.arn for each in job.logs]),
    ]
    if any(rule.needs_gpu_metrics for rule in rules):
        statements.append(Statement(["cloudwatch:GetMetricData"], ["*"]))  # It has no resources to scope to.
    return Function("check_rules", timeout_seconds=120, statements=statements)


def _wait_for_quota(is_busy: Choice, job: JobStates, create: State) -> None:
    is_busy.when(QUOTA_IS_TOO_SMALL, job.not_started, "too small")
    is_busy.when(f"$polls >= {_QUOTA_WAITS}", job.not_started, "for too long")
    wait = Wait("Wait for Quota", _QUOTA_WAIT, assign={"polls": Expr("$polls + 1")})
    wait.next(create)
    is_busy.default_choice(wait)


def _stop_job(job: JobStates) -> State:
    """Stop the job, and wait until it has freed its instance. These branches come first in the Choice."""
    arguments = {"TrainingJobName": JOB}
    stop = sdk_call(
        "Stop Job",
        "sagemaker:stopTrainingJob",
        arguments,
        on=job.scope,
        retries=FEW_RETRIES,
        assign={"refusal": ""},
    )
    wait = stop.next(Wait("Wait for Stop", pacing.SHORTEST_WAIT, assign={"polls": Expr("$polls + 1")}))
    wait.next(job.describe)
    # A job that has ended by itself refuses the call. What counts is its status afterwards.
    stop.on_any_error(Route(wait, {"refusal": CAUSE}))

    stopping = f"$finding != null and {RUNNING}"
    stuck = job.fail(
        "TrainingFailed", *FOUND, concat("It did not stop, and is still running. ", Expr("$refusal"))
    )
    job.how_it_ended.when(f"{stopping} and $polls >= {_MAX_STOP_POLLS}", stuck, "will not stop")
    job.how_it_ended.when(f'{stopping} and $job.status = "InProgress"', Route(stop), "still running")
    job.how_it_ended.when(stopping, Route(wait), "stopping")
    job.how_it_ended.default_choice(wait)
    return stop
