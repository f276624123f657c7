"""Trains by one SageMaker tuning job, with the rules watching each trial, and hands on the best sound one.

Start Tuning Job → Tuning → Wait for Trials → Check Trials → Has the search ended? ─ yes ─→ Describe Best Trial
                                  ↑                                 │ no          └ none is sound → the run fails
                                  └─────────────────────────────────┘
"""

from collections.abc import Sequence
from typing import Any

from pipelines.asl.expressions import Expr, Variable, concat, if_else, value_of
from pipelines.asl.states import Route
from pipelines.errors import InvalidTemplate
from pipelines.graph.calls import CAUSE, FUNCTION_ERROR, PAYLOAD, REPLY
from pipelines.graph.clean_up import untrack
from pipelines.graph.variables import ATTEMPT, INPUT, NOW_MILLIS, POLLS, RUN, RUN_RESULT
from pipelines.resource_kinds import TRAINING_JOB, TUNING_JOB
from pipelines.rules import Debugger, GateMissed, Rule
from pipelines.rules.builtin.non_finite_loss import with_finite_loss
from pipelines.rules.evaluation import pacing
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import LogStreams, Statement, arn, pass_role
from pipelines.specs.aws.user_code import with_user_code
from pipelines.specs.jobs.search import Search, ranges_of, trial_count
from pipelines.specs.names import ORIGINAL_JOB_PREFIX, RUN_DIGITS
from pipelines.steps.sagemaker.jobs import TRAINING_DATA, Job, JobCall, one_more_look, shared_wait
from pipelines.steps.sagemaker.requests import sagemaker_statements
from pipelines.steps.stage import Builder
from pipelines.steps.train import attempt, tracking, tuning_request
from pipelines.steps.train.attempts import counted_as_looks
from pipelines.steps.train.earlier_job import SETTINGS_OF_JOB, offer_reuse
from pipelines.steps.train.job_variables import JobVariables
from pipelines.steps.train.options import Limits

_ROOM_FOR_TRIALS = 150 * 1024
_LONGEST_RECORD = 2000
_SUMMARY, _EACH_RANGE = 1000, 300


class TrialsReply(Variable):
    """What `Check Trials` last answered."""

    wait: Expr
    state: Expr
    """The function's own, which is sent back with the next call."""
    summary: Expr
    """The result's `tuning`."""
    new_trials: Expr
    best: Expr
    """Once the search has ended: the winner's `job_name`, `metrics`, `gate`, `notices` and `note`; or null."""
    failure: Expr
    """Once it has ended with no winner: `error`, `cause` and `gate`, and a `job_name` whose log shows more."""


class Tune:
    """Trains a job that has a search. Repairs are not applied: the search goes on."""

    def __init__(self, rules: Sequence[Rule], limits: Limits) -> None:
        self.rules = with_finite_loss([rule for rule in rules if not isinstance(rule, GateMissed)])
        self.max_billable_seconds = limits.max_billable_seconds
        if limits.fallback_instance_types:
            raise InvalidTemplate(
                "A tuning job keeps to one instance type. Leave out fallback_instance_types."
            )
        if any(isinstance(rule, Debugger) for rule in rules):
            raise InvalidTemplate(
                "A tuning job's trials cannot have Debugger rules. Use rules that read the log."
            )

    def cache_key(self, own: JobVariables, search: Search) -> dict[str, Any]:
        """What decides the winner, beside the job. A run may fix a hyperparameter at the job's own value."""
        return {
            "config": search.config,
            "more": dict(search.more),
            "fixed": Expr("$sort([$keys(<<given>>)])", given=_fixed(own)),
            "gates": own.gates,
            "rules": with_user_code(self.rules)[0],
            "budget": self.max_billable_seconds,
        }

    def add_to(self, flow: Builder, own: JobVariables, search: Search) -> None:
        if own.spec.traits.resumes:
            raise InvalidTemplate(
                "A tuning job's trials never go on from one another. Leave out checkpoints=True. For spot trials, "
                "give a checkpoint_uri."
            )
        # A tuning job's name has no room for its step's.
        unique = Expr('$hash(<<run.id>> & <<step>>, "SHA-256")', run=RUN, step=flow.scope.state_prefix)
        name = concat(flow.naming.tuning_prefix, (RUN.id if own.is_main else unique).cut_to(RUN_DIGITS))
        pattern = f"{flow.naming.tuning_prefix}*"
        # A job from before the template had a search may still be released.
        readable = list(dict.fromkeys([pattern, *flow.naming.patterns(ORIGINAL_JOB_PREFIX)]))
        trial_arns = [arn("sagemaker", f"{TRAINING_JOB.arn_type}/{each}") for each in readable]
        logs = [LogStreams(TRAINING_JOB.log_group, each) for each in readable]
        to_read, variables = attempt.to_read_jobs(trial_arns, logs), None
        if is_tracked := tracking.is_tracked(flow):
            flow.sizes.events += tracking.EVENTS_A_CALL * (1 + trial_count(search.config))
            variables = tracking.track_next_job(flow, "Track Search", [], own, to_read)
        config = flow.variable("config", search.config)
        call = JobCall(
            TUNING_JOB,
            "Tuning Job",
            name,
            [pattern],
            tuning_request.request(config, search, own, _fixed(own), name, variables),
            sync=False,
            subject="Tuning job",
            statements=[pass_role(own.spec.request["RoleArn"])],
            sagemaker_statements=sagemaker_statements(own.spec),
        )
        job, reply = Job(flow, call), flow.variable("reply", of=TrialsReply)
        flow.clean_up.allow(Statement(["sagemaker:DescribeTrainingJob"], trial_arns))
        flow.result_key("tuning", None)
        flow.result_key("trials", None, initial=[])

        fresh = {reply: {"wait": pacing.SHORTEST_WAIT, "state": {}}}
        job.start({**fresh, ATTEMPT: None})
        job.create("Tuning")
        offer_reuse(flow, own, trial_arns, flow.next(fresh))

        again = flow.next()
        with counted_as_looks(flow, 1 + is_tracked):
            flow.wait("Wait for Trials", shared_wait(flow, reply.wait), one_more_look(flow))
        function, payload = self._function(flow, own, search, job, trial_arns, logs)
        check = flow.invoke("Check Trials", function, payload | {"state": reply.state}, {reply: PAYLOAD})
        # The clean-up stops a search that nobody watches.
        check.on_any_error(
            flow.fail("TrainingFailed", *job.subject, " could not be checked: ", FUNCTION_ERROR)
        )
        if is_tracked:
            has_ended, tracked = flow.choice("Has a trial ended?"), flow.label()
            has_ended.when(reply.new_trials.has_items(), flow.next(), "yes")
            has_ended.otherwise(tracked)
            tracking.track_jobs(flow, "Track Trials", reply.new_trials, to_read)
            flow.place(tracked)
        _await_winner(flow, reply, again, logs)
        _keep_winner(flow, own, reply, name, trial_arns)

    def _function(
        self,
        flow: Builder,
        own: JobVariables,
        search: Search,
        job: Job,
        arns: list[str],
        logs: list[LogStreams],
    ) -> tuple[Function, dict[str, Any]]:
        count = trial_count(search.config)
        record_bytes = min(_ROOM_FOR_TRIALS // count, _LONGEST_RECORD)
        flow.sizes.reserve(
            count * (record_bytes + 1) + _SUMMARY + _EACH_RANGE * len(ranges_of(search.config))
        )
        described, user_code = with_user_code(self.rules)
        payload = {
            "tuning_job": job.call.name,
            "from_job": own.reused,
            "objective": search.objective,
            "rules": described,
            "metrics": own.defaults.metrics,
            "gates": own.gates,
            "now": NOW_MILLIS,
            "rounds": POLLS,
            "record_bytes": record_bytes,
            "max_billable_seconds": self.max_billable_seconds,
        }
        on_search = ["DescribeHyperParameterTuningJob", "ListTrainingJobsForHyperParameterTuningJob"]
        on_search += [TUNING_JOB.removal] * bool(self.max_billable_seconds)
        statements = [
            Statement([f"sagemaker:{action}" for action in on_search], job.arns),
            Statement(["sagemaker:StopTrainingJob"], arns[:1]),
            *attempt.to_read_jobs(arns, logs),
        ]
        if any(rule.needs_gpu_metrics for rule in self.rules):
            statements.append(attempt.GPU_METRICS_ACCESS)
        return Function(
            "check_trials", timeout_seconds=300, statements=statements, user_code=user_code
        ), payload


def _fixed(own: JobVariables) -> Expr:
    return INPUT.get("hyperparameters") if own.is_main else value_of({})


def _await_winner(flow: Builder, reply: TrialsReply, again: Route, logs: list[LogStreams]) -> None:
    """Most checks bring no news. The result is assigned only when one does, because the history keeps each copy."""
    trials = Expr("$append(<<all>>, <<reply.new_trials>>)", all=RUN_RESULT.get("trials"), reply=reply)
    recorded = RUN_RESULT.updated(trials=trials, tuning=reply.summary)
    failure = reply.failure
    failed = {
        RUN_RESULT: recorded.updated(gate=failure.get("gate")),
        # Only a `from_job` run has an attempt by now.
        ATTEMPT: if_else(ATTEMPT.equals(None), None, ATTEMPT.updated(outcome=failure.get("outcome"))),
    }
    error, cause, culprit = failure.get("error"), failure.get("cause"), failure.get("job_name")
    log = {"LogGroupName": TRAINING_JOB.log_group, "LogStreamNamePrefix": concat(culprit, "/")}

    ended = flow.choice("Has the search ended?")
    ended.when(reply.best.differs_from(None), flow.next({RUN_RESULT: recorded}), "yes")
    with_log = flow.ending.fail_with_log(error, cause, log=log, streams=logs)
    ended.when(culprit.exists(), with_log.assigning(failed), "trials crashed")
    ended.when(failure.differs_from(None), flow.fail(error, cause).assigning(failed), "none is sound")
    has_news = reply.new_trials.has_items() | reply.summary.differs_from(RUN_RESULT.get("tuning"))
    ended.when(has_news, again.assigning({RUN_RESULT: recorded}), "news")
    ended.otherwise(again)


def _keep_winner(
    flow: Builder, own: JobVariables, reply: TrialsReply, tuning_job: Expr, arns: list[str]
) -> None:
    """The winner becomes the run's attempt, so that all which follows sees one training job."""
    name, metrics = reply.best.get("job_name"), reply.best.get("metrics")
    with_logged = Expr("$merge([<<logged>>, <<own>>])", logged=reply.best.get("logged"), own=metrics)
    artifact = REPLY.get("ModelArtifacts").get("S3ModelArtifacts")
    record = own.new_record(name, SETTINGS_OF_JOB) | attempt.SECONDS
    record |= {
        "outcome": "Completed",
        "metrics": metrics,
        "detail": reply.best.get("note"),
        "notices": reply.best.get("notices"),
        "cached": ATTEMPT.get("cached"),
    }
    describe = flow.call(
        "Describe Best Trial",
        "sagemaker:describeTrainingJob",
        {"TrainingJobName": name},
        on=arns,
        assign={
            ATTEMPT: value_of(record),
            own.kept: {"artifact": artifact, "job_name": name, "metrics": with_logged, "data": TRAINING_DATA},
            RUN_RESULT: RUN_RESULT.updated(model_data=artifact, gate=reply.best.get("gate")),
            **untrack(tuning_job),
        },
    )
    describe.on_any_error(
        flow.fail("TrainingFailed", "The best trial, ", name, ", could not be read: ", CAUSE)
    )
