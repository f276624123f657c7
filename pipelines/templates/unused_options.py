"""Refuses an option that would have no effect, since whoever gave it counts on one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pipelines.errors import InvalidTemplate
from pipelines.plan import Plan
from pipelines.rules import ExplodingLoss, GateMissed

if TYPE_CHECKING:
    from pipelines.templates.base import WorkflowTemplate


def check_options_are_used(template: "WorkflowTemplate", plan: Plan) -> None:
    for problem in _unused(template, {function.name for function in plan.functions}):
        raise InvalidTemplate(f"{type(template).__name__}: {problem}")


def _unused(template: "WorkflowTemplate", functions: set[str]) -> Iterator[str]:
    if template.cache and "Cache" not in functions:
        yield "cache skips training jobs and your own processing jobs with outputs, and it has none. Leave it out."
    if template.job() is None:
        return  # What its options mean is up to its own stages.
    if template.has_max_attempts and "Repair" not in functions:
        yield "max_attempts limits repairs, and it makes none. Leave it out. A Tuning has `trials`."
    if template.max_billable_seconds and not functions & {"Repair", "CheckTrials"}:
        yield "max_billable_seconds limits further jobs, and it starts only one. Give the job a max_run."
    for rule in template.rules:
        if isinstance(rule, ExplodingLoss) and not rule.stop:
            yield f"{rule.name} always stops a job that has diverged. Leave out stop=False."
        # A recipe may bring a gate of its own.
        if isinstance(rule, GateMissed) and not (template.gates or template.required_keys):
            yield f"{rule.name} repairs a job that misses a gate on its own metrics, and there is no such gate."
    if template.approval and template.required_keys and not template.deploy:
        yield "approval comes before a recipe's release, and deploy=False leaves none. Drop one of the two."
    yield from template.release_options().unused()
