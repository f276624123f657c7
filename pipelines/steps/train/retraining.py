"""Trains under rules: watches the job, and when a rule fires, stops it, repairs it and starts again.

Start Attempt → Training → Wait → Check Rules → Has the job ended? ─ yes ─→ Describe Job
      ↑                     ↑         │                │ no                      ↓
      │                     └─────────│────────────────┘                How did the job end? ─→ Check Gate
      │                               └ Catch <rule> → Stop Job → ... ─→ ┘   │ a finding            │ a miss
      └─ yes ─ Is there a repair? ← Repair <rule> ← Which repair? ←──────────┴──────────────────────┘
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.asl.expressions import Expr, Variable, if_else
from pipelines.asl.states import Assign, Choice, Route
from pipelines.constants import MOST_JOBS
from pipelines.graph.calls import CAUSE, FEW_RETRIES, FUNCTION_ERROR, PAYLOAD, REPLY
from pipelines.graph.variables import API_ERROR, ATTEMPT, EARLIER, HAS_FAILED, NOW_MILLIS, POLLS, RUN_RESULT
from pipelines.rules import GateMissed, Rule
from pipelines.rules.builtin.platform import PLATFORM_FAILURES
from pipelines.rules.evaluation import pacing
from pipelines.rules.repairs.results import FELL_BEHIND
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.user_code import with_user_code
from pipelines.steps.sagemaker.jobs import one_more_look, shared_wait
from pipelines.steps.stage import Builder
from pipelines.steps.train import attempt, tracking
from pipelines.steps.train.attempts import Attempts, counted_as_looks
from pipelines.steps.train.checkpoints import KEPT_OLD_RATE, Checkpoints
from pipelines.steps.train.finding import FINDING, FOUND
from pipelines.steps.train.gate import check_gate
from pipelines.steps.train.job_variables import JobVariables
from pipelines.steps.train.options import Limits
from pipelines.steps.train.repair import Repairs

_MAX_STOP_POLLS = 120
_NOTICE = 400
"""The most bytes that a rule's notice adds to a record."""

# A failed Task assigns nothing, so a finding travels as JSON in the message of the function's error.
RAISED = Expr("$parse($parse($states.errorOutput.Cause).errorMessage)")


class CheckReply(Variable):
    """What `Check Rules` last answered. It is sent back with the next call."""

    wait: Expr
    ended: Expr
    note: Expr
    metrics: Expr
    logged: Expr
    unreadable: Expr
    evidence: Expr


CHECK = CheckReply("check")


@dataclass
class Retraining:
    """Trains until an attempt has no finding and passes the gates, within `limits`."""

    rules: Sequence[Rule]
    limits: Limits
    is_evaluated: bool

    def add_to(self, flow: Builder, own: JobVariables) -> None:
        attempts = Attempts(flow, own, is_watched=True, retrains=any(rule.repairs for rule in self.rules))
        repairs, stop, found = Repairs(flow, attempts, self.rules, self.limits), flow.label(), flow.label()
        stop_polls = flow.variable("stop polls")
        flow.sizes.reserve(
            attempt.FULL_RECORDS + MOST_JOBS * attempt.SHORT_RECORD + len(self.rules) * _NOTICE
        )
        fresh = {
            flow.share(CHECK): {"wait": pacing.SHORTEST_WAIT},
            flow.share(FINDING): None,
            stop_polls: 0,
        }

        checkpoints = (
            Checkpoints(flow, attempts, repairs, self.rules, self.limits) if own.spec.traits.resumes else None
        )
        flow.sizes.events += tracking.EVENTS_A_CALL * self.limits.max_attempts * tracking.is_tracked(flow)

        retrain = flow.next()
        if checkpoints:
            checkpoints.find()
        attempts.start(fresh)
        attempts.offer_reuse(flow.next(fresh))
        self._watch(flow, attempts, repairs, checkpoints, stop)

        has_finding, job = FINDING.differs_from(None), attempts.job
        record = attempt.described(
            outcome=if_else(has_finding, FINDING.rule, REPLY.get("TrainingJobStatus")),
            detail=if_else(has_finding, FINDING.detail, REPLY.get("FailureReason")),
        )
        ended = job.describe({ATTEMPT: record})
        wait_for_stop = _stop_job(flow, attempts, ended, stop, stop_polls)
        repairs.fall_back(ended, HAS_FAILED)
        ended.when(HAS_FAILED, flow.end(), "unchecked")
        if checkpoints:
            checkpoints.try_again(ended, retrain)
        if repairs.search:  # A trial that loses is routine, and gets no notification of its own.
            ended.when(FINDING.rule.equals(FELL_BEHIND), repairs.search.compare, "fell behind")
        ended.when(has_finding, found, "a finding")
        is_out_of_time = job.summary.secondary.equals("MaxRuntimeExceeded")
        repairs.fall_back(ended, job.summary.status.equals("Failed") | is_out_of_time)
        advice = checkpoints.advice if checkpoints else ""
        job.expect_success(ended, _keep(attempts), running=wait_for_stop, advice=advice)

        with flow.branch(found):
            flow.notify("Notify Finding", FINDING.rule, *job.subject, *FOUND)
            repairs.add_states(retrain)
        if any(isinstance(rule, GateMissed) for rule in self.rules):
            check_gate(
                flow,
                own.gates,
                own.model.metrics,
                CHECK.unreadable,
                lambda missed: _as_finding(missed, found),
            )
        if checkpoints and repairs.search:
            # Its rate has done well for most of a job, and every further trial would cost a whole one.
            went_on, done = flow.choice("Did it go on past a late fault?"), flow.label()
            went_on.when(checkpoints.start.is_repaired.equals(True), done, "yes")
            went_on.otherwise(flow.next())
            repairs.compare(CHECK.evidence)
            flow.place(done)
        else:
            repairs.compare(CHECK.evidence)

    def _watch(
        self,
        flow: Builder,
        attempts: Attempts,
        repairs: Repairs,
        checkpoints: Checkpoints | None,
        stop: Route,
    ) -> None:
        rules, job = [rule for rule in self.rules if not isinstance(rule, GateMissed)], attempts.job
        described, user_code = with_user_code(rules)
        payload = {
            "job_name": ATTEMPT.job_name,
            "rules": described,
            "metrics": attempts.defaults.metrics,
            "gated": Expr("[<<gates>>.metric]", gates=attempts.own.gates),
            "floors": attempts.own.gates,
            "is_evaluated": self.is_evaluated,
            "check": CHECK,
            "now": NOW_MILLIS,
            "rounds": POLLS,
            "time_limit": attempts.time_limit,
            "attempts_left": repairs.attempts_left,
        }
        errors = [rule.name for rule in rules]
        if repairs.search:
            payload["search"] = repairs.search.for_check_rules
            errors.append(FELL_BEHIND)
        if checkpoints:
            # A job that runs out of time is followed by another, whether or not a rule has a repair.
            left = "$max([<<left>>, <<most>> - $count(<<earlier>>) - 1])"
            most = self.limits.max_attempts
            payload["attempts_left"] = Expr(left, left=repairs.attempts_left, most=most, earlier=EARLIER)
            payload["start"] = checkpoints.start
            errors.append(KEPT_OLD_RATE)
        statements = [*attempts.to_read_jobs]
        if any(rule.needs_gpu_metrics for rule in rules):
            statements.append(attempt.GPU_METRICS_ACCESS)
        function = Function("check_rules", timeout_seconds=120, statements=statements, user_code=user_code)

        again, notices = flow.next(), flow.variable("notices")
        with counted_as_looks(flow, 1 + bool(checkpoints) + tracking.is_tracked(flow)):
            flow.wait("Wait", shared_wait(flow, CHECK.wait), one_more_look(flow))
        reply = {
            CHECK: PAYLOAD,
            notices: PAYLOAD.get("notices"),
            ATTEMPT: _merge_metrics_and_notices(PAYLOAD),
        }
        check = flow.invoke("Check Rules", function, payload, reply)
        for name in errors:
            check.on_error(
                [name], stop.assigning({FINDING: RAISED, ATTEMPT: _merge_metrics_and_notices(RAISED)})
            )
        # These are only ever raised for a job that has ended.
        for name in PLATFORM_FAILURES:
            check.on_error([name], job.look.assigning({FINDING: RAISED}))
        # A job that nobody watches must not run on, nor its model be deployed.
        unchecked = flow.fail("TrainingFailed", *job.subject, " could not be checked: ", FUNCTION_ERROR)
        check.on_any_error(
            unchecked.via(stop).assigning({FINDING: {"rule": "Unchecked", "detail": FUNCTION_ERROR}})
        )

        if checkpoints:
            checkpoints.secure(CHECK.ended)
        if tracking.is_tracked(flow):
            tracking.track_jobs(flow, "Track Curves", [ATTEMPT], attempts.to_read_jobs)
        decide, has_ended = flow.next(), flow.choice("Has the job ended?")
        if flow.notifier.topic:
            has_ended.when(notices.has_items(), flow.next(), "a notice")
            first = Expr("<<notices>>[0]", notices=notices)
            flow.notify(
                "Notify Notice",
                first.get("rule"),
                *(
                    "In training job ",
                    ATTEMPT.job_name,
                    ", ",
                    first.get("rule"),
                    " reports: ",
                    first.get("detail"),
                ),
                assign={notices: Expr("[$filter(<<all>>, function($notice, $n) { $n > 0 })]", all=notices)},
            )
            flow.goto(decide)
        has_ended.when(CHECK.ended, flow.next({ATTEMPT: ATTEMPT.updated(detail=CHECK.note)}), "yes")
        has_ended.otherwise(again)


def _keep(attempts: Attempts) -> Assign:
    """The model's metrics gain the last losses and scores in its log, by which the judge compares it."""
    metrics = Expr("$merge([<<check.logged>>, <<own>>])", check=CHECK, own=ATTEMPT.metrics)
    note = Expr('$exists(<<note>>) ? "The model is " & <<note>> & "." : null', note=CHECK.note)
    assign = attempts.keep_this_one()
    return {
        attempts.kept: assign[attempts.kept] | {"metrics": metrics},
        RUN_RESULT: assign[RUN_RESULT].updated(note=note),
    }


def _merge_metrics_and_notices(reply: Expr) -> Expr:
    """The attempt's record, with the metrics and notices in a reply or a finding."""
    notices = Expr(
        '$count(<<reply>>.notices) > 0 ? [<<attempt.notices>>, <<reply>>.notices.(rule & ": " & detail)]',
        reply=reply,
        attempt=ATTEMPT,
    )
    return ATTEMPT.updated(metrics=reply.get("metrics"), notices=notices)


def _as_finding(missed: Expr, found: Route) -> Route:
    rule = GateMissed.__name__
    return found.assigning(
        {
            FINDING: {"rule": rule, "detail": missed, "evidence": CHECK.evidence},
            ATTEMPT: ATTEMPT.updated(outcome=rule, detail=missed),
        }
    )


def _stop_job(flow: Builder, attempts: Attempts, ended: Choice, stop: Route, polls: Variable) -> Route:
    """Stop the job, and wait until it has freed its instance. Gives the route to that wait."""
    job = attempts.job
    with flow.branch(stop):
        arguments = {"TrainingJobName": ATTEMPT.job_name}
        call = flow.call(
            "Stop Job",
            "sagemaker:stopTrainingJob",
            arguments,
            on=job.arns,
            retries=FEW_RETRIES,
            assign={API_ERROR: ""},
        )
        # A job that has ended by itself refuses the call. What counts is its status afterwards.
        call.on_any_error(flow.next({API_ERROR: CAUSE}))
        wait = flow.next()
        flow.wait("Wait for Stop", pacing.SHORTEST_WAIT, {polls: polls.plus(1)})
        flow.goto(job.look)

    stopping = FINDING.differs_from(None) & job.is_running
    stuck = job.fail("TrainingFailed", *FOUND, "It did not stop, and is still running. ", API_ERROR)
    ended.when(stopping & polls.at_least(_MAX_STOP_POLLS), stuck, "will not stop")
    ended.when(stopping & job.summary.status.equals("InProgress"), stop, "still running")
    ended.when(stopping, wait, "stopping")
    return wait
