"""The platform's own failures. They say nothing about a job's settings, so they are retried unchanged."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.repairs.planner import Exhausted
from pipelines.rules.rule import Finding, Rule, quoted

RETRIES = 2
"""How often in a row one failure is retried as it was."""
_CAPACITY_WAIT = 300


class NoCapacity(Rule):
    def check_job(self, job: JobFacts) -> Finding | None:
        if job.status == "Failed" and job.failure_reason.startswith("CapacityError"):
            return self.finding(f"AWS had no {job.instance_type or 'instance'} to give")
        return None


class InternalServerError(Rule):
    def check_job(self, job: JobFacts) -> Finding | None:
        if job.status == "Failed" and job.failure_reason.startswith("InternalServerError"):
            return self.finding(quoted(job.failure_reason))
        return None


class NoSpotCapacity(Rule):
    def check_job(self, job: JobFacts) -> Finding | None:
        if job.status == "Stopped" and job.secondary_status == "MaxWaitTimeExceeded":
            return self.finding("the job waited for spot capacity until its time was up")
        return None


PLATFORM_RULES = (NoCapacity(stop=True), InternalServerError(stop=True), NoSpotCapacity(stop=True))
PLATFORM_FAILURES = tuple(rule.name for rule in PLATFORM_RULES)


@dataclass(frozen=True)
class RetryPlan:
    description: str
    changes: dict[str, Any] = field(default_factory=dict)
    wait: int = 0


def plan_retry(attempts: Sequence[tuple[str, str]], fallbacks: Sequence[str]) -> RetryPlan | Exhausted:
    """What to do about the failure that ended the last of `attempts`, each an outcome and an instance type."""
    failure, instance_type = attempts[-1]
    streak = list(takewhile(lambda attempt: attempt[0] in PLATFORM_FAILURES, reversed(attempts)))
    types = [each for outcome, each in streak if outcome == failure]
    if failure == "NoSpotCapacity":
        return RetryPlan("spot -> on-demand, from the same checkpoints", {"spot": False})
    if failure == "InternalServerError":
        if len(types) <= RETRIES:
            return RetryPlan("the same settings again")
        return Exhausted(
            f"That was {len(types)} times in a row. An image that cannot start looks like this too."
        )
    if len(types) <= RETRIES:
        return RetryPlan(f"the same settings again in {_CAPACITY_WAIT} s", wait=_CAPACITY_WAIT)
    if untried := [each for each in fallbacks if each not in types]:
        return RetryPlan(f"instance_type {instance_type} -> {untried[0]}", {"instance_type": untried[0]})
    tried = ", ".join(dict.fromkeys(reversed(types)))
    return Exhausted(f"{len(types)} jobs found none ({tried}). Try later, or add fallback_instance_types.")
