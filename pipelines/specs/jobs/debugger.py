"""Puts Debugger's rules into a job's request, and finds those that are there already."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from pipelines.errors import InvalidTemplate
from pipelines.rules import Rule
from pipelines.rules.builtin.debugger import Debugger, error_name
from pipelines.specs.jobs import images
from pipelines.specs.jobs.training_job import TrainingJob

_LISTS = {False: "DebugRuleConfigurations", True: "ProfilerRuleConfigurations"}
_SDK_DEFAULT_IMAGE = "DEFAULT_RULE_EVALUATOR_IMAGE"


class EvaluatorImage(images.FrameworkImage):
    """Stands for the image that evaluates built-in rules in the target's region."""

    def __new__(cls) -> Self:
        self = str.__new__(cls, "${Image:debugger}")
        self.framework, self.version, self.scope, self.kind = "debugger", "latest", "rules", "cpu"
        return self

    def regions(self) -> list[str]:
        return sorted(self._accounts())

    def uri(self, region: str) -> str:
        if region not in self._accounts():
            raise InvalidTemplate(
                f"AWS does not offer Debugger in {region}. Use the rules that read the log."
            )
        domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
        return f"{self._accounts()[region]}.dkr.ecr.{region}.{domain}/sagemaker-debugger-rules:latest"

    def _accounts(self) -> dict[str, str]:
        accounts: dict[str, str] = images.sdk_table("debugger")["versions"]["latest"]["registries"]
        return accounts


def attached_rules(job: TrainingJob, given: Sequence[Rule]) -> list[Debugger]:
    """The Debugger rules that are in the job's request but not in `given`.

    Such a rule stops the job if it has a stop action or is ExplodingTensor. The others only notify, because they
    fire on healthy jobs too.
    """
    wrapped = {rule.native_name for rule in given if isinstance(rule, Debugger)}
    taken = {rule.name for rule in given}
    rules = []
    for config in [config for key in _LISTS.values() for config in job.request.get(key, ())]:
        native, parameters = config["RuleConfigurationName"], config.get("RuleParameters", {})
        if native not in wrapped:
            name = error_name(native) if error_name(native) not in taken else error_name(f"Debugger{native}")
            stop = "stoptraining" in parameters.get("action_json", "") or native in job.traits.stopping_rules
            stop |= parameters.get("rule_to_invoke") == "ExplodingTensor"
            rules.append(Debugger(config, stop=stop, name=name, required=False))
            taken.add(name)
    return rules


def with_debugger(job: TrainingJob, rules: Sequence[Rule]) -> TrainingJob:
    """The job with the fields that its Debugger rules need, and no others."""
    request = copy.deepcopy(job.request)
    output = {"S3OutputPath": request["OutputDataConfig"]["S3OutputPath"]}
    for rule in rules:
        if not isinstance(rule, Debugger):
            continue
        config = dict(rule.config)
        if config.get("RuleEvaluatorImage", _SDK_DEFAULT_IMAGE) == _SDK_DEFAULT_IMAGE:
            config["RuleEvaluatorImage"] = EvaluatorImage()
        is_profiler = rule.is_profiler or _has(request, _LISTS[True], rule.native_name)
        _put(request, _LISTS[is_profiler], "RuleConfigurationName", config)
        if is_profiler:
            request["ProfilerConfig"] = (
                output | request.get("ProfilerConfig", {}) | {"DisableProfiler": False}
            )
            continue
        hook = request.setdefault("DebugHookConfig", dict(output))
        for name, parameters in rule.collections.items():
            collection = {"CollectionName": name, "CollectionParameters": parameters}
            _put(hook, "CollectionConfigurations", "CollectionName", collection)
    stopping = frozenset(rule.native_name for rule in rules if isinstance(rule, Debugger) and rule.stops)
    return TrainingJob(request, traits=replace(job.traits, stopping_rules=stopping))


def _has(request: dict[str, Any], key: str, name: str) -> bool:
    return any(each["RuleConfigurationName"] == name for each in request.get(key, ()))


def _put(parent: dict[str, Any], key: str, name: str, entry: dict[str, Any]) -> None:
    parent[key] = [*(each for each in parent.get(key, ()) if each[name] != entry[name]), entry]
