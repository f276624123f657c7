"""What a training is told: its job, rules, gates and limits. The templates and `Train` both use this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pipelines.errors import InvalidTemplate
from pipelines.rules import ExplodingLoss, GateMissed, Rule, SearchRate
from pipelines.rules.builtin.platform import PLATFORM_FAILURES
from pipelines.rules.instances import has_own_disk
from pipelines.rules.settings import Settings
from pipelines.specs.jobs.debugger import attached_rules, with_debugger
from pipelines.specs.jobs.images import instance_kind
from pipelines.specs.jobs.job_defaults import with_own_model_dir
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.release.gate import Gate
from pipelines.specs.values import check_whole, listed

EVENTS_AN_ATTEMPT = 60
"""In the run's history, beside those for watching the job."""
ATTEMPTS, ATTEMPTS_OF_A_SEARCH, _MOST_ATTEMPTS = 5, 6, 50
_RESERVED = (*PLATFORM_FAILURES, "KeptOldRate", "ServiceBusy", "Unchecked")


@dataclass(frozen=True)
class Limits:
    max_attempts: int = 1
    max_billable_seconds: int | None = None
    fallback_instance_types: Sequence[str] = ()
    search_on: str = "fault"

    def __post_init__(self) -> None:
        check_whole("max_attempts", self.max_attempts, 1, _MOST_ATTEMPTS)
        if self.max_billable_seconds is not None:
            check_whole("max_billable_seconds", self.max_billable_seconds, 1, 10**9)
        if self.search_on not in ("fault", "doubt"):
            raise InvalidTemplate(f'search_on is {self.search_on!r}. It must be "fault" or "doubt".')


@dataclass(frozen=True)
class Watch:
    """Has a function read a job's log. `gate_rule` gives the rule for a missed gate, where `rules` has none."""

    rules: Sequence[Rule]
    gates: Sequence[Gate]
    limits: Limits
    gate_rule: Callable[[Settings], Rule]
    is_evaluated: bool = False
    """Whether a gate on an evaluation follows."""

    def all_rules(self, job: TrainingJob) -> list[Rule]:
        rules = [*self.rules, *attached_rules(job, self.rules)]
        if self.gates and not any(isinstance(rule, GateMissed) for rule in rules):
            rules.append(self.gate_rule(job.settings))
        return rules

    def prepared(self, job: TrainingJob) -> TrainingJob:
        if job.traits.search:
            return job
        rules = self.all_rules(job)
        return with_debugger(with_own_model_dir(job) if any(rule.repairs for rule in rules) else job, rules)

    def check(self, job: TrainingJob) -> None:
        check_job(job, self.all_rules(job), self.gates, self.limits.fallback_instance_types)
        if self.limits.search_on != "doubt":
            return
        if job.traits.search:
            raise InvalidTemplate("search_on applies to repairs, and a tuning job makes none. Leave it out.")
        if not any(isinstance(each, SearchRate) for rule in self.rules for each in rule.repairs):
            raise InvalidTemplate(
                'search_on="doubt" needs a rate to search. Give the job a hyperparameter such as '
                "learning_rate, or give a rule the repair SearchRate(name)."
            )


def rules_for_trials(defaults: Sequence[Rule]) -> list[Rule]:
    """A template's default rules, where a trial that diverges is stopped although it has no rate to repair."""
    return [ExplodingLoss(stop=True), *(rule for rule in defaults if not isinstance(rule, ExplodingLoss))]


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
