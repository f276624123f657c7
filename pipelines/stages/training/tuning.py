"""Trains by one SageMaker tuning job, with the rules watching each trial, and hands on the best sound one.

Start Tuning Job → Tuning → Wait for Trials → Check Trials → Has the search ended? ─ yes ─→ Describe Best Trial
                                  ↑                                 │ no          └ none is sound → the run fails
                                  └─────────────────────────────────┘
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pipelines.asl.expressions import Expr, Variable, concat, if_else, value_of
from pipelines.asl.states import Route
from pipelines.errors import InvalidTemplate
from pipelines.resource_kinds import TRAINING_JOB, TUNING_JOB
from pipelines.rules import Debugger, ExplodingLoss, GateMissed, Rule
from pipelines.rules.builtin.non_finite_loss import with_finite_loss
from pipelines.rules.evaluation import pacing
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import LogStreams, Statement, arn, pass_role
from pipelines.specs.aws.user_code import with_user_code
from pipelines.specs.jobs.search import Search, ranges_of, trial_count
from pipelines.specs.names import ORIGINAL_JOB_PREFIX, RUN_DIGITS
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.calls import CAUSE, FUNCTION_ERROR, PAYLOAD, REPLY
from pipelines.stages.core.clean_up import untrack
from pipelines.stages.core.jobs import TRAINING_DATA, Job, JobCall
from pipelines.stages.core.requests import sagemaker_statements
from pipelines.stages.core.stage import Stage, StageError, TrainedModel
from pipelines.stages.core.variables import ATTEMPT, GATES, INPUT, POLLS, RELEASE, RUN
from pipelines.stages.training import attempt, tuning_request
from pipelines.stages.training.job_variables import JobVariables
from pipelines.stages.training.reuse import FROM_JOB, REUSES, SETTINGS_OF_JOB, offer_reuse

if TYPE_CHECKING:
    from pipelines.stages.training.repair import Limits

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


def rules_for_trials(defaults: Sequence[Rule]) -> list[Rule]:
    """A template's default rules, where a trial that diverges is stopped although it has no rate to repair."""
    return [ExplodingLoss(stop=True), *(rule for rule in defaults if not isinstance(rule, ExplodingLoss))]


class Tune(Stage):
    """Takes the place of `Training` for a job that has a search. Repairs are not applied: the search goes on."""

    notifies = True

    def __init__(
        self,
        rules: Sequence[Rule] | None = None,
        limits: "Limits | None" = None,
        variables: JobVariables | None = None,
    ) -> None:
        rules = rules_for_trials([]) if rules is None else rules
        self.rules = with_finite_loss([rule for rule in rules if not isinstance(rule, GateMissed)])
        self.max_billable_seconds, self._variables = limits and limits.max_billable_seconds, variables
        if limits and limits.fallback_instance_types:
            raise InvalidTemplate(
                "A tuning job keeps to one instance type. Leave out fallback_instance_types."
            )
        if any(isinstance(rule, Debugger) for rule in rules):
            raise InvalidTemplate(
                "A tuning job's trials cannot have Debugger rules. Use rules that read the log."
            )

    def cache_key(self, search: Search) -> dict[str, Any]:
        """What decides the winner, beside the job. A run may fix a hyperparameter at the job's own value."""
        return {
            "config": search.config,
            "more": dict(search.more),
            "fixed": Expr("$sort([$keys(<<given>>)])", given=INPUT.get("hyperparameters")),
            "gates": GATES,
            "rules": with_user_code(self.rules)[0],
            "budget": self.max_billable_seconds,
        }

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        own = self._variables or JobVariables(flow, None, None, model)
        if (search := own.spec.traits.search) is None:
            raise StageError("its job has nothing to search. Give the template tuning=Tuning(...).")
        name = concat(
            flow.naming.tuning_prefix, Expr("$substring(<<run.id>>, 0, <<n>>)", run=RUN, n=RUN_DIGITS)
        )
        pattern = f"{flow.naming.tuning_prefix}*"
        # A job from before the template had a search may still be released.
        readable = list(dict.fromkeys([pattern, *flow.naming.patterns(ORIGINAL_JOB_PREFIX)]))
        trial_arns = [arn("sagemaker", f"{TRAINING_JOB.arn_type}/{each}") for each in readable]
        logs = [LogStreams(TRAINING_JOB.log_group, each) for each in readable]
        fixed = INPUT.get("hyperparameters") if own.is_main else value_of({})
        call = JobCall(
            TUNING_JOB,
            "Tuning Job",
            name,
            [pattern],
            tuning_request.request(flow.variable("config", search.config), search, own, fixed, name),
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
        job.start({**fresh, **own.after_earlier_stages(), ATTEMPT: None})
        job.create("Tuning")
        if own.is_main:
            offer_reuse(flow, trial_arns, flow.next(fresh))

        again = flow.next()
        flow.wait("Wait for Trials", reply.wait, {POLLS: POLLS.plus(1)})
        function, payload = self._function(flow, own, search, job, trial_arns, logs)
        check = flow.invoke("Check Trials", function, payload | {"state": reply.state}, {reply: PAYLOAD})
        # The clean-up stops a search that nobody watches.
        check.on_any_error(
            flow.fail("TrainingFailed", *job.subject, " could not be checked: ", FUNCTION_ERROR)
        )
        _await_winner(flow, reply, again, logs)
        return _keep_winner(flow, own, reply, name, trial_arns)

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
            "from_job": (flow.reused_job or if_else(REUSES, FROM_JOB, None)) if own.is_main else None,
            "objective": search.objective,
            "rules": described,
            "metrics": own.defaults.metrics,
            "gates": GATES if own.is_main else [],
            "now": Expr("$toMillis($states.context.State.EnteredTime)"),
            "rounds": POLLS,
            "record_bytes": record_bytes,
            "max_billable_seconds": self.max_billable_seconds,
        }
        on_search = ["DescribeHyperParameterTuningJob", "ListTrainingJobsForHyperParameterTuningJob"]
        on_search += [TUNING_JOB.removal] * bool(self.max_billable_seconds)
        statements = [
            Statement([f"sagemaker:{action}" for action in on_search], job.arns),
            Statement(["sagemaker:DescribeTrainingJob"], arns),
            Statement(["sagemaker:StopTrainingJob"], arns[:1]),
            Statement(["logs:DescribeLogStreams"], [logs[0].group_arn]),
            Statement(["logs:GetLogEvents"], [each.arn for each in logs]),
        ]
        if any(rule.needs_gpu_metrics for rule in self.rules):
            statements.append(Statement(["cloudwatch:GetMetricData"], ["*"]))
        return Function(
            "check_trials", timeout_seconds=300, statements=statements, user_code=user_code
        ), payload


def _await_winner(flow: Builder, reply: TrialsReply, again: Route, logs: list[LogStreams]) -> None:
    """Most checks bring no news. The result is assigned only when one does, because the history keeps each copy."""
    trials = Expr("$append(<<all>>, <<reply.new_trials>>)", all=RELEASE.get("trials"), reply=reply)
    recorded = RELEASE.updated(trials=trials, tuning=reply.summary)
    failure = reply.failure
    failed = {
        RELEASE: recorded.updated(gate=failure.get("gate")),
        # Only a `from_job` run has an attempt by now.
        ATTEMPT: if_else(ATTEMPT.equals(None), None, ATTEMPT.updated(outcome=failure.get("outcome"))),
    }
    error, cause, culprit = failure.get("error"), failure.get("cause"), failure.get("job_name")
    log = {"LogGroupName": TRAINING_JOB.log_group, "LogStreamNamePrefix": concat(culprit, "/")}

    ended = flow.choice("Has the search ended?")
    ended.when(reply.best.differs_from(None), flow.next({RELEASE: recorded}), "yes")
    with_log = flow.ending.fail_with_log(error, cause, log=log, streams=logs)
    ended.when(culprit.exists(), with_log.assigning(failed), "trials crashed")
    ended.when(failure.differs_from(None), flow.fail(error, cause).assigning(failed), "none is sound")
    has_news = reply.new_trials.has_items() | reply.summary.differs_from(RELEASE.get("tuning"))
    ended.when(has_news, again.assigning({RELEASE: recorded}), "news")
    ended.otherwise(again)


def _keep_winner(
    flow: Builder, own: JobVariables, reply: TrialsReply, tuning_job: Expr, arns: list[str]
) -> TrainedModel:
    """The winner becomes the run's attempt, so that all which follows sees one training job."""
    name, metrics = reply.best.get("job_name"), reply.best.get("metrics")
    with_logged = Expr("$merge([<<logged>>, <<own>>])", logged=reply.best.get("logged"), own=metrics)
    artifact = REPLY.get("ModelArtifacts").get("S3ModelArtifacts")
    record = attempt.new_record(name, SETTINGS_OF_JOB, own.defaults) | attempt.SECONDS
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
            ATTEMPT: Expr("<<record>>", record=record),
            own.kept: {"artifact": artifact, "job_name": name, "metrics": with_logged, "data": TRAINING_DATA},
            RELEASE: RELEASE.updated(model_data=artifact, gate=reply.best.get("gate")),
            **untrack(tuning_job),
        },
    )
    describe.on_any_error(
        flow.fail("TrainingFailed", "The best trial, ", name, ", could not be read: ", CAUSE)
    )
    return own.model
