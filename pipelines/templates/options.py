"""The options that every template takes, checked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypedDict

from pipelines.errors import InvalidTemplate
from pipelines.rules import Rule
from pipelines.rules.builtin.platform import PLATFORM_FAILURES
from pipelines.rules.instances import has_own_disk
from pipelines.specs.aws.tags import Tags
from pipelines.specs.jobs.images import instance_kind
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.release.gate import Approval, Gate
from pipelines.specs.release.serving import Serving
from pipelines.specs.triggers import Trigger
from pipelines.specs.values import listed
from pipelines.stages.core.stage import Stage

_RESERVED = (*PLATFORM_FAILURES, "ServiceBusy", "Unchecked")


class Options(TypedDict, total=False):
    """See `WorkflowTemplate`."""

    pipeline_name: str | None
    serving: Serving | None
    deploy: bool
    gate: Gate | Sequence[Gate] | None
    rules: Sequence[Rule] | None
    max_attempts: int
    max_billable_seconds: int | None
    fallback_instance_types: Sequence[str]
    register: bool | str
    share_with: str | Sequence[str]
    accept_from: str | Sequence[str]
    approval: Approval | bool
    notify: bool | str | None
    before_training: Any
    after_training: Stage | Sequence[Stage]
    after_deploy: Any
    triggers: Trigger | Sequence[Trigger]
    cache: bool | int
    tags: Tags | None
    helper_image: str | None
    stage: str | None


def checked_rules(rules: Sequence[Rule] | None) -> list[Rule]:
    wanted = "a rule of pipelines.rules, such as ExplodingLoss()"
    checked, names = listed("rules", rules, Rule, wanted), set()
    for rule in checked:
        if rule.name in _RESERVED:
            raise InvalidTemplate(f"A rule may not be named {rule.name}, which the machine uses itself.")
        if rule.name in names:
            raise InvalidTemplate(
                f"rules has {rule.name} twice. Give it once with all its repairs, or give one a name."
            )
        names.add(rule.name)
    return checked


def _check_instance_types(job: TrainingJob, argument: str, types: Sequence[str]) -> None:
    """A move to another instance type needs an image for that kind of instance."""
    for instance_type in types:
        if job.instance_type is None:
            raise InvalidTemplate(f"{argument} names {instance_type}, but the job uses instance groups.")
        resources = job.request["ResourceConfig"] | {"InstanceType": instance_type}
        TrainingJob(job.request | {"ResourceConfig": resources})
        if resources.get("VolumeKmsKeyId") and has_own_disk(instance_type):
            raise InvalidTemplate(
                f"{argument} names {instance_type}, which has local storage, for which AWS refuses a volume key."
            )
        if instance_kind(instance_type) not in job.images:
            raise InvalidTemplate(
                f"{argument} names {instance_type}, but the job has an image only for "
                f"{' and '.join(sorted(map(str.upper, job.images)))} instances. Choose a type of that kind."
            )


def check_job(
    job: TrainingJob, rules: Sequence[Rule], gates: Sequence[Gate], fallbacks: Sequence[str]
) -> None:
    """Refuse a rule, a gate or a fallback that could never apply to the job."""
    settings = replace(
        job.settings,
        instance_type=job.instance_type or "",
        volume_size=job.request["ResourceConfig"].get("VolumeSizeInGB", 0),
    )
    for rule in rules:
        rule.check(settings)
        for repair in rule.repairs:
            _check_instance_types(job, str(repair), repair.instance_types)
    for gate in gates:
        gate.check(job)
    _check_instance_types(job, "fallback_instance_types", fallbacks)
