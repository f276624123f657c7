"""After a finding, once its job has ended: plans the next attempt, or ends the run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.asl.expressions import Expr, updated
from pipelines.asl.states import Choice, Route, State, Wait
from pipelines.rules import GateMissed, Rule
from pipelines.rules.builtin.platform import PLATFORM_FAILURES
from pipelines.specs.aws.function import Function
from pipelines.stages.calls import FUNCTION_ERROR, lambda_call
from pipelines.stages.reuse import REUSES
from pipelines.stages.stage import Context
from pipelines.stages.training import JOB, JobStates

FOUND = (" ended in ", Expr("$finding.rule"), ": ", Expr("$finding.detail"), ". ")

_MISSED_GATE = Expr("$finding.rule = <<name>>", name=GateMissed.__name__)
_PLATFORM_FAILED = Expr("$finding.rule in <<names>>", names=PLATFORM_FAILURES)
_ATTEMPTS = Expr("""[$append($earlier, [$attempt]).{
    "outcome": outcome, "instance_type": instance_type, "billable_seconds": billable_seconds}]""")


@dataclass(frozen=True)
class Limits:
    max_attempts: int
    max_billable_seconds: int | None
    fallback_instance_types: Sequence[str]

    def attempts_under(self, rules: Sequence[Rule]) -> int:
        return self.max_attempts if any(rule.repairs for rule in rules) else 1


def repair_states(
    context: Context, job: JobStates, rules: Sequence[Rule], limits: Limits, retrain: State
) -> State:
    is_repaired = _is_there_a_repair(context, job, retrain)

    def plan(name: str, **payload: Any) -> Route:
        payload |= {
            "settings": Expr("$settings"),
            "attempts": _ATTEMPTS,
            "max_attempts": limits.max_attempts,
            "max_billable_seconds": limits.max_billable_seconds,
        }
        task = lambda_call(
            name, Function("repair", timeout_seconds=30), payload, {"plan": Expr("$states.result.Payload")}
        )
        task.on_any_error(job.fail("TrainingFailed", *FOUND, "No repair could be planned: ", FUNCTION_ERROR))
        task.next(is_repaired)
        return Route(task)

    which = Choice("Which repair?")
    unsound = context.ending.fail(
        "InvalidInput", "from_job is ", JOB, ", which", *FOUND, "It cannot be released."
    )
    which.when(Expr(f"{REUSES} and $not(<<missed>>)", missed=_MISSED_GATE), unsound, "from_job")
    which.when(
        _PLATFORM_FAILED,
        plan("Plan Retry", job_name=JOB, fallbacks=list(limits.fallback_instance_types)),
        "AWS failed",
    )
    for rule in rules:
        if rule.repairs:
            repair = plan(
                f"Repair {rule.name}",
                rule=rule.to_dict(),
                finding=Expr("$finding"),
                tried=Expr("$tried"),
                script_mode=context.job.script_mode,
            )
            which.when(
                Expr(f"$finding.rule = <<name>> and $not({REUSES})", name=rule.name), repair, rule.name
            )
    if any(isinstance(rule, GateMissed) for rule in rules):
        which.when(_MISSED_GATE, _gate_failed(context))
    # A script may raise on meeting NaN, or not, and the ending should not depend on who was quicker.
    crashed = job.fail("TrainingFailed", *FOUND, "The rule has no repair.")
    which.when('$job.status = "Failed" and $finding.rule in ["OutOfMemory", "DiskFull"]', crashed)
    which.otherwise(job.fail("TrainingStopped", *FOUND, "The rule has no repair, so the run ends."))
    return which


def _gate_failed(context: Context, *more: str) -> Route:
    route = context.ending.fail(
        "GateFailed", "Training job ", JOB, " missed the gate: ", Expr("$finding.detail"), ". ", *more
    )
    return route.assigning(release=updated("release", model_data=Expr("$job.artifact")))


def _is_there_a_repair(context: Context, job: JobStates, retrain: State) -> State:
    next_attempt = {
        "settings": Expr("$merge([$settings, $plan.settings])"),
        "earlier": Expr(
            "$append($earlier, [<<record>>])", record=updated("attempt", repair=Expr("$plan.repair"))
        ),
        "tried": Expr("$exists($plan.tried) ? $plan.tried : $tried"),
        "release": updated("release", gate=[]),
        "attempt": None,
    }
    wait = Wait("Wait to Retrain", Expr("$plan.wait"), assign=next_attempt)
    wait.next(retrain)
    news = context.ending.notifier.tell(
        "Notify Retrain", "retraining", "After ", Expr("$finding.rule"), " in ", JOB, ", the next attempt has: ",
        Expr("$plan.repair"), then=Route(wait),
    )  # fmt: skip

    choice, reason = Choice("Is there a repair?"), Expr("$plan.reason")
    choice.when("$exists($plan.repair)", news, "yes")
    choice.when(_PLATFORM_FAILED, job.fail("TrainingFailed", *FOUND, reason))
    choice.when(_MISSED_GATE, _gate_failed(context, reason))
    choice.otherwise(job.fail("RepairsExhausted", *FOUND, reason))
    return choice
