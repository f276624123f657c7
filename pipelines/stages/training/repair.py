"""After a finding, once its job has ended: plans the next attempt, or ends the run.

Which repair? → Repair <rule> or Plan Retry → Is there a repair? → Notify Retrain → Wait to Retrain

After a sound attempt in a search: Compare Attempts → Is another rate worth a try? ─ no ─→ Keep Best Attempt
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.asl.expressions import Expr, Variable, if_else
from pipelines.asl.states import Choice, Route
from pipelines.rules import GateMissed, Rule, SearchRate
from pipelines.rules.builtin.platform import PLATFORM_FAILURES
from pipelines.rules.repairs.results import COMPLETED
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.user_code import UserCode, with_user_code
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.calls import FUNCTION_ERROR, PAYLOAD
from pipelines.stages.core.ending import ALL_ATTEMPTS
from pipelines.stages.core.variables import ATTEMPT, EARLIER, GATES, RELEASE
from pipelines.stages.training import attempt
from pipelines.stages.training.reuse import REUSES
from pipelines.stages.training.training import Attempts


class FindingData(Variable):
    rule: Expr
    detail: Expr


class RepairPlan(Variable):
    repair: Expr
    settings: Expr
    tried: Expr
    wait: Expr
    reason: Expr
    """Why there is no repair."""
    is_best: Expr
    """After Compare Attempts: whether the latest attempt has the best model so far."""


FINDING = FindingData("finding")
"""Null while no rule has fired on the latest attempt."""
FOUND = (" ended in ", FINDING.rule, ": ", FINDING.detail, ". ")

_MISSED_GATE = FINDING.rule.equals(GateMissed.__name__)
_PLATFORM_FAILED = FINDING.rule.is_in(PLATFORM_FAILURES)
_ATTEMPTS = Expr(
    '[<<all>>.{"outcome": outcome, "instance_type": instance_type, "billable_seconds": billable_seconds}]',
    all=ALL_ATTEMPTS,
)


def _or_else(value: Expr, fallback: Any) -> Expr:
    return if_else(value.equals(None), fallback, value)


@dataclass(frozen=True)
class Limits:
    max_attempts: int
    max_billable_seconds: int | None
    fallback_instance_types: Sequence[str]
    search_on: str = "fault"


class Repairs:
    def __init__(self, flow: Builder, attempts: Attempts, rules: Sequence[Rule], limits: Limits) -> None:
        self._flow, self._attempts, self._rules, self._limits = flow, attempts, rules, limits
        self._tried, self._plan = flow.variable("tried", []), flow.variable("plan", of=RepairPlan)
        most = limits.max_attempts if any(rule.repairs for rule in rules) else 1
        self.attempts_left = Expr("<<most>> - $count(<<tried>>) - 1", most=most, tried=self._tried)
        searches = (each for rule in rules for each in rule.repairs if type(each) is SearchRate)
        self._search, self._best = next(searches, None), flow.variable("best", None)
        self._apply, self._keep_best = flow.label(), flow.label()

    def fall_back(self, choice: Choice, condition: Expr) -> None:
        """A trial that goes wrong must not cost the model that an earlier attempt trained."""
        if self._search:
            choice.when(condition & self._best.differs_from(None), self._keep_best, "keep the best")

    def compare(self, evidence: Expr) -> None:
        """After a sound attempt: tries another rate, or hands on the best model of those so far."""
        if not self._search:
            return
        flow, kept, done = self._flow, self._attempts.kept, self._flow.label()
        is_searching = flow.choice("Is the rate being searched?")
        # A cached job has won its search already.
        is_new = ~REUSES & ~ATTEMPT.get("cached").equals(True)
        has_begun = self._tried.has_items() if self._limits.search_on == "fault" else is_new
        is_searching.when(has_begun, flow.next(), "yes")
        is_searching.otherwise(done)

        finding = {"rule": COMPLETED, "detail": "", "evidence": evidence}
        payload = self._payload(finding=finding, **self._history())
        payload |= {"search": self._search.to_dict(), "search_on": self._limits.search_on}
        this_one = {"model": kept, "gate": RELEASE.get("gate")}
        assign = {self._plan: PAYLOAD, self._best: if_else(PAYLOAD.get("is_best"), this_one, self._best)}
        task = flow.invoke("Compare Attempts", Function("repair", timeout_seconds=30), payload, assign)
        task.on_any_error(self._keep_best.assigning({self._best: _or_else(self._best, this_one)}))
        goes_on = flow.choice("Is another rate worth a try?")
        goes_on.when(self._plan.repair.exists(), self._apply.assigning({FINDING: finding}), "yes")
        goes_on.otherwise(self._keep_best.assigning({self._best: _or_else(self._best, this_one)}))

        flow.place(self._keep_best)
        model = self._best.get("model")
        note = Expr(
            """<<model>>.job_name != <<last>> ? "The model is that of " & <<model>>.job_name
              & ", which had the best result of the attempts." """,
            model=model,
            last=ATTEMPT.job_name,
        )
        release = RELEASE.updated(model_data=model.get("artifact"), gate=self._best.get("gate"), note=note)
        flow.assign("Keep Best Attempt", {kept: model, RELEASE: release})
        flow.place(done)

    def add_states(self, retrain: Route) -> None:
        self._choose_repair()
        self._apply_repair()
        self._flow.goto(retrain)

    def _choose_repair(self) -> None:
        flow, job = self._flow, self._attempts.job
        which = flow.choice("Which repair?")
        unsound = flow.fail(
            "InvalidInput", "from_job is ", ATTEMPT.job_name, ", which", *FOUND, "It cannot be released."
        )
        which.when(REUSES & ~_MISSED_GATE, unsound, "from_job")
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
                which.when(FINDING.rule.equals(rule.name) & ~REUSES, repair, rule.name)
        self.fall_back(which, FINDING.differs_from(None))
        if any(isinstance(rule, GateMissed) for rule in self._rules):
            which.when(_MISSED_GATE, self._gate_failed())
        # A script may raise on meeting NaN, or not, and the ending should not depend on who was quicker.
        ran_out = job.summary.status.equals("Failed") & FINDING.rule.is_in(["OutOfMemory", "DiskFull"])
        which.when(ran_out, job.fail("TrainingFailed", *FOUND, "The rule has no repair."))
        which.otherwise(job.fail("TrainingStopped", *FOUND, "The rule has no repair, so the run ends."))

    def _history(self) -> dict[str, Any]:
        script_mode = self._attempts.spec.script_mode
        return {"tried": self._tried, "script_mode": script_mode, "metrics": ATTEMPT.metrics, "gates": GATES}

    def _payload(self, **payload: Any) -> dict[str, Any]:
        return payload | {
            "settings": self._attempts.settings,
            "attempts": _ATTEMPTS,
            "max_attempts": self._limits.max_attempts,
            "max_billable_seconds": self._limits.max_billable_seconds,
        }

    def _plan_with(self, state: str, user_code: UserCode, **payload: Any) -> Route:
        function = Function("repair", timeout_seconds=30, user_code=user_code)
        with self._flow.branch(start := self._flow.label()):
            task = self._flow.invoke(state, function, self._payload(**payload), {self._plan: PAYLOAD})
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
        is_repaired.when(_MISSED_GATE, self._gate_failed(plan.reason))
        is_repaired.otherwise(job.fail("RepairsExhausted", *FOUND, plan.reason))

        flow.place(self._apply)
        news = ("After ", FINDING.rule, " in ", ATTEMPT.job_name, ", the next attempt has: ", plan.repair)
        flow.notify("Notify Retrain", "retraining", *news)
        repaired = Expr("$merge([<<settings>>, <<plan.settings>>])", settings=settings, plan=plan)
        shown = attempt.shown_hyperparameters(repaired.get("hyperparameters"), self._attempts.defaults)
        next_attempt = {
            settings: repaired,
            EARLIER: attempt.archived(ATTEMPT.updated(repair=plan.repair), shown),
            self._tried: Expr(
                "$exists(<<plan.tried>>) ? <<plan.tried>> : <<tried>>", plan=plan, tried=self._tried
            ),
            RELEASE: RELEASE.updated(gate=[], model_data=None),
            ATTEMPT: None,
        }
        flow.wait("Wait to Retrain", plan.wait, next_attempt)

    def _gate_failed(self, *more: str) -> Route:
        job = self._attempts.job
        failed = self._flow.fail(
            "GateFailed", *job.subject, " missed the gate: ", FINDING.detail, ". ", *more
        )
        return failed.assigning({RELEASE: RELEASE.updated(model_data=job.summary.artifact)})
