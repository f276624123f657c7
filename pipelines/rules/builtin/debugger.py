"""SageMaker Debugger's own rules, for accounts that still have it."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.rules.repairs.repair import Repair
from pipelines.rules.rule import Rule

DEBUG_RULES = (
    *("AllZero", "CheckInputImages", "ClassImbalance", "Confusion", "CreateXgboostReport", "DeadRelu"),
    *("ExplodingTensor", "FeatureImportanceOverweight", "LossNotDecreasing", "NLPSequenceRatio", "Overfit"),
    *("Overtraining", "PoorWeightInitialization", "SaturatedActivation", "SimilarAcrossRuns"),
    *("StalledTrainingRule", "TensorVariance", "TreeDepth", "UnchangedTensor", "VanishingGradient"),
    "WeightUpdateRatio",
)
PROFILER_RULES = (
    *("BatchSize", "CPUBottleneck", "Dataloader", "GPUMemoryIncrease", "IOBottleneck", "LoadBalancing"),
    *("LowGPUUtilization", "MaxInitializationTime", "OverallSystemUsage", "ProfilerReport", "StepOutlier"),
)
# These rules find nothing unless the hook saves the collection.
_NEEDS = {
    "FeatureImportanceOverweight": "feature_importance",
    "LossNotDecreasing": "losses",
    "VanishingGradient": "gradients",
    "WeightUpdateRatio": "weights",
}


class Debugger(Rule):
    """Fires when one of Debugger's or the profiler's rules does.

    Args:
        rule: A sagemaker 2 `Rule` or `ProfilerRule`, a built-in rule's name, or a rule's configuration as
            in a request.
        collections: What the hook saves, as in `{"gradients": {"save_interval": 100}}`.
        required: Whether a rule that stops jobs also keeps a model back if it ends in `Error`, or reaches
            no verdict. It is reported either way.
        parameters: The rule's own, such as `tensor_regex`.
    """

    def __init__(
        self,
        rule: Any,
        repair: Repair | Sequence[Repair] = (),
        *,
        stop: bool = False,
        name: str | None = None,
        collections: Mapping[str, Mapping[str, object]] | None = None,
        required: bool = True,
        **parameters: object,
    ) -> None:
        self.config, self.is_profiler, own_collections = _configuration(rule)
        self.native_name: str = self.config["RuleConfigurationName"]
        super().__init__(repair, stop=stop, name=name or error_name(self.native_name))
        self.required = required
        self.config["RuleParameters"] = _without_stop(
            self.config.get("RuleParameters", {}) | _texts(parameters)
        )
        given = {} if collections is None else collections
        if not (isinstance(given, Mapping) and all(isinstance(each, Mapping) for each in given.values())):
            raise InvalidTemplate(
                f'{self.name}: collections is {collections!r}. Give {{"gradients": {{"save_interval": 100}}}}.'
            )
        self.collections = own_collections | {key: _texts(each) for key, each in given.items()}

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {
            "rule": {"RuleConfigurationName": self.native_name},
            "required": self.required,
        }

    def status_in(self, job: Mapping[str, Any]) -> tuple[str, str]:
        """The rule's status and its details, from a job's description. Early on, any field may be missing."""
        statuses = [
            *job.get("DebugRuleEvaluationStatuses", ()),
            *job.get("ProfilerRuleEvaluationStatuses", ()),
        ]
        named = (each for each in statuses if each.get("RuleConfigurationName") == self.native_name)
        own: Mapping[str, str] = next(named, {})
        return own.get("RuleEvaluationStatus", "InProgress"), own.get("StatusDetails", "").strip()


def error_name(native_name: str) -> str:
    letters = re.sub("[^A-Za-z0-9]", "", native_name)
    return (letters if letters[:1].isalpha() else f"Rule{letters}")[:40]


def _configuration(rule: Any) -> tuple[dict[str, Any], bool, dict[str, dict[str, str]]]:
    """The rule as a request has it, whether it is the profiler's, and the collections that it needs."""
    if isinstance(rule, str):
        if rule not in (known := DEBUG_RULES + PROFILER_RULES):
            hint = did_you_mean(rule, known) or f" They are: {', '.join(known)}."
            raise InvalidTemplate(f"Debugger({rule!r}): there is no such built-in rule.{hint}")
        config = {"RuleConfigurationName": rule, "RuleParameters": {"rule_to_invoke": rule}}
        return (
            config,
            rule in PROFILER_RULES,
            {_NEEDS[rule]: {"save_interval": "500"}} if rule in _NEEDS else {},
        )
    if isinstance(rule, Mapping) and "RuleConfigurationName" in rule:
        return dict(rule), rule.get("RuleParameters", {}).get("rule_to_invoke") in PROFILER_RULES, {}
    if hasattr(rule, "to_profiler_rule_config_dict"):
        return rule.to_profiler_rule_config_dict(), True, {}
    if hasattr(rule, "to_debugger_rule_config_dict"):
        saved = {each.name: _texts(each.parameters or {}) for each in rule.collection_configs or ()}
        return rule.to_debugger_rule_config_dict(), False, saved
    raise InvalidTemplate(
        f'Debugger({rule!r}): give a sagemaker Rule or ProfilerRule, or a name such as "ExplodingTensor".'
    )


def _texts(values: Mapping[str, object]) -> dict[str, str]:
    return {key: str(value) for key, value in values.items()}


def _without_stop(parameters: dict[str, str]) -> dict[str, str]:
    """Debugger's own stop looks like a person's, and misses when names share a prefix. The machine stops the job."""
    if "stoptraining" not in parameters.get("action_json", ""):
        return parameters
    # The SDK writes this JSON with a backslash before each quote.
    actions = json.loads(parameters.pop("action_json").replace('\\"', '"'))
    actions = actions if isinstance(actions, list) else [actions]
    others = [action for action in actions if action["name"] != "stoptraining"]
    return parameters | {"action_json": json.dumps(others).replace('"', '\\"')} if others else parameters
