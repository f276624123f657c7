"""After a finding, once its job has ended: plans the next attempt, or ends the run.

Which repair? → Repair <rule> or Plan Retry → Is there a repair? → Notify Retrain → Wait to Retrain
"""

from collections.abc import Sequence
from typing import Any

from pipelines.asl.expressions import Expr, concat, if_else
from pipelines.asl.states import Choice, Route
from pipelines.graph.calls import FUNCTION_ERROR, PAYLOAD
from pipelines.graph.ending import ALL_ATTEMPTS
from pipelines.graph.variables import ATTEMPT, EARLIER, INPUT, RUN_RESULT
from pipelines.rules import GateMissed, Rule, SearchRate
from pipelines.rules.builtin.non_finite_loss import NonFiniteLoss
from pipelines.rules.builtin.platform import PLATFORM_FAILURES
from pipelines.rules.repairs.results import COMPLETED, FELL_BEHIND
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, executions_arn, machine_arn
from pipelines.specs.aws.user_code import UserCode, with_user_code
from pipelines.steps.stage import Builder
from pipelines.steps.train import attempt
from pipelines.steps.train.attempts import Attempts
from pipelines.steps.train.finding import FINDING, FOUND, RepairPlan
from pipelines.steps.train.options import Limits
from pipelines.steps.train.search import Search, when_an_earlier_attempt_missed

_MISSED_GATE = FINDING.rule.equals(GateMissed.__name__)
_PLATFORM_FAILED = FINDING.rule.is_in(PLATFORM_FAILURES)
_RECIPE = Expr("$exists(<<recipe>>) ? <<recipe>> : null", recipe=INPUT.get("recipe"))
_WHY_RETRAIN = if_else(
    ATTEMPT.outcome.is_in([COMPLETED, FELL_BEHIND]),
    concat("To compare another rate with that of ", ATTEMPT.job_name),
    concat("After ", ATTEMPT.outcome, " in ", ATTEMPT.job_name),
)
ATTEMPTS_SO_FAR = Expr(
    '[<<all>>.{"outcome": outcome, "instance_type": instance_type, "billable_seconds": billable_seconds}]',
    all=ALL_ATTEMPTS,
)


class Repairs:
    def __init__(self, flow: Builder, attempts: Attempts, rules: Sequence[Rule], limits: Limits) -> None:
        self._flow, self._attempts, self._rules, self._limits = flow, attempts, rules, limits
        self.tried, self._plan = flow.variable("tried", []), flow.variable("plan", of=RepairPlan)
        most = limits.max_attempts if any(rule.repairs for rule in rules) else 1
        self.attempts_left = Expr("<<most>> - $count(<<tried>>) - 1", most=most, tried=self.tried)
        self._apply = flow.label()
        self.planned = flow.variable("planned repair", None) if attempts.spec.traits.resumes else None
        """With checkpoints, `Find Checkpoint` has the last word on a repair, and is the one to record it."""
        # The gate's own repair starts no search: with a floor, the first model to pass is released.
        watching = (rule for rule in rules if not isinstance(rule, GateMissed))
        rate = next((each for rule in watching for each in rule.repairs if type(each) is SearchRate), None)
        self.search = Search(flow, attempts, rate, limits.search_on) if rate else None

    def fall_back(self, choice: Choice, condition: Expr) -> None:
        if self.search:
            self.search.fall_back(choice, condition)

    def compare(self, evidence: Expr) -> None:
        """After a sound attempt."""
        if self.search:
            self.search.add_states(
                evidence, self.tried, self._payload(**self._history()), self._plan, self._apply
            )

    def add_states(self, retrain: Route) -> None:
        self._choose_repair()
        self._apply_repair()
        self._flow.goto(retrain)

    def _choose_repair(self) -> None:
        flow, job = self._flow, self._attempts.job
        is_named = self._attempts.own.is_named
        which = flow.choice("Which repair?")
        unsound = flow.fail(
            "InvalidInput", "from_job is ", ATTEMPT.job_name, ", which", *FOUND, "It cannot be released."
        )
        which.when(is_named & ~_MISSED_GATE, unsound, "from_job")
        fallbacks = list(self._limits.fallback_instance_types)
        retry = self._plan_with("Plan Retry", {}, job_name=ATTEMPT.job_name, fallbacks=fallbacks)
        which.when(_PLATFORM_FAILED, retry, "AWS failed")
        for rule in self._rules:
            if rule.repairs:
                (described,), user_code = with_user_code([rule])
                repair = self._plan_with(
                    f"Repair {rule.name}",
                    user_code,
                    rule=described,
                    finding=FINDING,
                    **self._history(),
                )
                which.when(FINDING.rule.equals(rule.name) & ~is_named, repair, rule.name)
        self.fall_back(which, FINDING.differs_from(None))
        if any(isinstance(rule, GateMissed) for rule in self._rules):
            which.when(_MISSED_GATE, self._gate_failed())
        # A script may raise on meeting NaN, or not, and the ending should not depend on who was quicker.
        ran_out = job.summary.status.equals("Failed") & FINDING.rule.is_in(["OutOfMemory", "DiskFull"])
        which.when(ran_out, job.fail("TrainingFailed", *FOUND, "The rule has no repair."))
        ended_in_nan = FINDING.rule.equals(NonFiniteLoss.__name__)
        which.when(ended_in_nan, job.fail("TrainingFailed", *FOUND, "Its model is not released."))
        which.otherwise(job.fail("TrainingStopped", *FOUND, "The rule has no repair, so the run ends."))

    def _history(self) -> dict[str, Any]:
        script_mode = self._attempts.spec.script_mode
        history = {
            "tried": self.tried,
            "script_mode": script_mode,
            "metrics": ATTEMPT.metrics,
            "gates": self._attempts.own.gates,
        }
        if not self.search:
            return history
        this_pipeline = {
            "machine": Expr("$states.context.StateMachine.Id"),
            "recipe": _RECIPE,
            "step": self._attempts.own.label,
        }
        return history | this_pipeline | {"search": self.search.repair.to_dict()}

    def _to_read_earlier_runs(self) -> list[Statement]:
        pipeline = self._flow.naming.pipeline
        return [
            Statement(["states:ListExecutions"], [machine_arn(pipeline)]),
            Statement(["states:DescribeExecution"], [executions_arn(pipeline)]),
        ]

    def _payload(self, **payload: Any) -> dict[str, Any]:
        return payload | {
            "settings": self._attempts.settings,
            "attempts": ATTEMPTS_SO_FAR,
            "max_attempts": self._limits.max_attempts,
            "max_billable_seconds": self._limits.max_billable_seconds,
        }

    def _plan_with(self, state: str, user_code: UserCode, **payload: Any) -> Route:
        statements = self._to_read_earlier_runs() if self.search else []
        function = Function("repair", timeout_seconds=30, statements=statements, user_code=user_code)
        assign = {self._plan: PAYLOAD, **(self.search.after_planning() if self.search else {})}
        with self._flow.branch(start := self._flow.label()):
            task = self._flow.invoke(state, function, self._payload(**payload), assign)
            task.on_any_error(
                self._attempts.job.fail(
                    "TrainingFailed", *FOUND, "No repair could be planned: ", FUNCTION_ERROR
                )
            )
        return start

    def _apply_repair(self) -> None:
        flow, job, plan, settings = self._flow, self._attempts.job, self._plan, self._attempts.settings
        is_repaired = flow.choice("Is there a repair?")
        is_repaired.when(plan.repair.exists(), self._apply, "yes")
        self.fall_back(is_repaired, ~plan.repair.exists())
        is_repaired.when(_PLATFORM_FAILED, job.fail("TrainingFailed", *FOUND, plan.reason))
        is_repaired.when(_MISSED_GATE, self._gate_failed(plan.closest_miss, plan.reason))
        when_an_earlier_attempt_missed(flow, is_repaired, plan)
        is_repaired.otherwise(job.fail("RepairsExhausted", *FOUND, plan.reason))

        flow.place(self._apply)
        if not self.planned:
            flow.notify("Notify Retrain", "retraining", _WHY_RETRAIN, ", the next attempt has: ", plan.repair)
        repaired = Expr("$merge([<<settings>>, <<plan.settings>>])", settings=settings, plan=plan)
        shown = attempt.shown_hyperparameters(repaired.get("hyperparameters"), self._attempts.defaults)
        next_attempt = {
            settings: repaired,
            EARLIER: attempt.archived(
                ATTEMPT if self.planned else ATTEMPT.updated(repair=plan.repair), shown
            ),
            **({self.planned: plan.repair} if self.planned else {}),
            self.tried: Expr(
                "$exists(<<plan.tried>>) ? <<plan.tried>> : <<tried>>", plan=plan, tried=self.tried
            ),
            RUN_RESULT: RUN_RESULT.updated(gate=[], model_data=None, note=None),
            ATTEMPT: None,
            **(self.search.before_retraining(plan) if self.search else {}),
        }
        flow.wait("Wait to Retrain", plan.wait, next_attempt)

    def _gate_failed(self, *more: str) -> Route:
        job = self._attempts.job
        failed = self._flow.fail(
            "GateFailed", *job.subject, " missed the gate: ", FINDING.detail, ". ", *more
        )
        return failed.assigning({RUN_RESULT: RUN_RESULT.updated(model_data=job.summary.artifact)})
