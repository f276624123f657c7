"""The states of a search for the learning rate, which holds on to the best model while it tries other rates.

Is the job new? → Compare Attempts → Is another rate worth a try? ─ no ─→ Keep Best Attempt
"""

from collections.abc import Mapping
from typing import Any

from pipelines.asl.expressions import Expr, Variable, if_else
from pipelines.asl.states import Assign, Choice, Route
from pipelines.graph.calls import FUNCTION_ERROR, PAYLOAD
from pipelines.graph.variables import ATTEMPT, FAILURE, RUN_RESULT
from pipelines.rules import SearchRate
from pipelines.rules.repairs.results import COMPLETED
from pipelines.specs.aws.function import Function
from pipelines.steps.stage import Builder
from pipelines.steps.train.attempts import Attempts
from pipelines.steps.train.finding import FINDING, RepairPlan

_NO_MODEL = RUN_RESULT.updated(model_data=None, note=None)


class _Best(Variable):
    """Null until an attempt has a model that may be released."""

    model: Expr
    gate: Expr
    note: Expr
    reason: Expr


def when_an_earlier_attempt_missed(flow: Builder, choice: Choice, plan: RepairPlan) -> None:
    """Then it is the gate that no attempt met, whatever became of the last rate that was tried."""
    failed = flow.fail("GateFailed", "No attempt met the gate. ", plan.closest_miss, plan.reason)
    choice.when(plan.closest.exists(), failed.assigning({RUN_RESULT: _NO_MODEL}), "gate missed")


class Search:
    def __init__(self, flow: Builder, attempts: Attempts, repair: SearchRate, search_on: str) -> None:
        self._flow, self._attempts, self._search_on = flow, attempts, search_on
        self.repair = repair
        self._best, self._leader = flow.variable("best", None, of=_Best), flow.variable("leader", None)
        self._keep_best, self.compare = flow.label(), flow.label()
        self.for_check_rules = if_else(attempts.own.is_named, None, {"leader": self._leader})

    def fall_back(self, choice: Choice, condition: Expr) -> None:
        """A trial that goes wrong must not cost the model that an earlier attempt trained."""
        keep_best = self._keep_best.assigning({FAILURE: None})
        choice.when(condition & self._best.differs_from(None), keep_best, "keep the best")

    def after_planning(self) -> Assign:
        """A later attempt can show that the best one so far had learned nothing."""
        return {self._best: if_else(PAYLOAD.get("keep").equals("none"), None, self._best)}

    def before_retraining(self, plan: RepairPlan) -> Assign:
        return {self._leader: Expr("$exists(<<plan.leader>>) ? <<plan.leader>> : null", plan=plan)}

    def add_states(
        self, evidence: Expr, tried: Expr, payload: Mapping[str, Any], plan: RepairPlan, retrain: Route
    ) -> None:
        """After a sound attempt: tries another rate, or hands on the best model so far."""
        flow, best, job, done = self._flow, self._best, self._attempts.job, self._flow.label()
        # A job that is reused has won its search.
        is_fresh = ~self._attempts.own.is_named & ~ATTEMPT.get("cached").equals(True)
        # Even a job that looks healthy is compared, with the pipeline's last good model.
        is_new = flow.choice("Is the job new?")
        is_new.when(is_fresh, self.compare, "yes")
        is_new.otherwise(done)

        flow.place(self.compare)
        completed = {"rule": COMPLETED, "detail": "", "evidence": evidence}
        more = {"finding": if_else(FINDING.equals(None), completed, FINDING), "search_on": self._search_on}
        latest = {
            "model": self._attempts.kept,
            "gate": RUN_RESULT.get("gate"),
            "note": RUN_RESULT.get("note"),
        }
        keeps_latest = PAYLOAD.get("keep").equals("latest")
        now_best = if_else(keeps_latest, latest | {"reason": PAYLOAD.get("why")}, self.after_planning()[best])
        task = flow.invoke(
            "Compare Attempts",
            Function("repair", timeout_seconds=30),
            {**payload, **more},
            {plan: PAYLOAD, best: now_best, ATTEMPT: ATTEMPT.updated(measures=PAYLOAD.get("measures"))},
        )
        failed = Expr('{"reason": "The attempts could not be compared: " & <<error>>}', error=FUNCTION_ERROR)
        task.on_any_error(flow.next({plan: failed}))
        goes_on = flow.choice("Is another rate worth a try?")
        goes_on.when(plan.repair.exists(), retrain, "yes")
        goes_on.when(~tried.has_items(), done, "the only attempt")
        goes_on.when(best.differs_from(None), self._keep_best, "no")
        when_an_earlier_attempt_missed(flow, goes_on, plan)
        goes_on.otherwise(
            job.fail("RepairsExhausted", " gave no model to release. ", plan.reason).assigning(
                {RUN_RESULT: _NO_MODEL}
            )
        )

        flow.place(self._keep_best)
        flow.assign("Keep Best Attempt", {self._attempts.kept: best.model, RUN_RESULT: self._release()})
        flow.place(done)

    def _release(self) -> Expr:
        best = self._best
        note = Expr(
            """($said := [<<best.model>>.job_name != <<attempt.job_name>>
                ? "The model is that of " & <<best.model>>.job_name & ". " & <<best.reason>>, <<best.note>>[$ != null]];
              $count($said) > 0 ? $join($said, " ") : null)""",
            best=best,
            attempt=ATTEMPT,
        )
        kept = {"job_name": best.model.get("job_name"), "reason": best.reason}
        return RUN_RESULT.updated(model_data=best.model.get("artifact"), gate=best.gate, note=note, kept=kept)
