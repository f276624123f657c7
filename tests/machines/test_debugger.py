"""Debugger's own rules, with injected findings: only AWS can evaluate them."""

import pytest
from sagemaker.debugger import ProfilerRule, Rule, rule_configs
from sagemaker.sklearn import SKLearn

from examples.tensorflow_debugger.pipeline import pipeline as example
from pipelines import MANAGED_ROLE, InvalidTemplate, RetrainingPipeline, TrainingPipeline
from pipelines.local import faults
from pipelines.rules import Debugger, Scale
from tests.support.runs import TOY, describe_job, job_of, names_of, outcomes, run, toy_job

HALVE = Scale("learning_rate", 0.5)
HEALTHY = "NoIssuesFound"


def watching(*rules, job=None):
    return RetrainingPipeline(job or toy_job(), pipeline_name="toy", rules=rules, deploy=False)


def test_the_example_climbs_its_ladder(cloud):
    cloud.inject(faults.DebuggerFinding("ExplodingTensor", times=None), faults.Silence(3600, times=None))
    result = run(example)

    assert (result.error, set(outcomes(result))) == ("RepairsExhausted", {"ExplodingTensor"})
    assert [each.get("repair") for each in result.attempts] == [
        "warmup_learning_rate 0.02 -> 0.01",
        "warmup_learning_rate 0.01 -> 0.005",
        "warmup_learning_rate 0.005 -> 0.0025",
        "add_batch_norm 0 -> 1",
        "learning_rate 0.0015 -> 0.00135",
        "learning_rate 0.00135 -> 0.001215",
        "learning_rate 0.001215 -> 0.0010935",
        "learning_rate 0.0010935 -> 0.001",
        None,
    ]
    job = describe_job(job_of(result))
    assert job["TrainingJobStatus"] == "Stopped"
    assert job["DebugRuleConfigurations"][0]["RuleParameters"] == {
        "rule_to_invoke": "ExplodingTensor",
        "tensor_regex": ".*gradient",
    }
    assert job["DebugHookConfig"]["CollectionConfigurations"] == [
        {"CollectionName": "gradients", "CollectionParameters": {"save_interval": "100"}}
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["DeadRelu", "LowGPUUtilization"])
def test_a_finding_in_either_list_counts_also_after_the_job_has_ended(cloud, name):
    cloud.inject(faults.DebuggerFinding(name, delay=300), faults.DebuggerFinding(name, HEALTHY, after=1))
    result = run(watching(Debugger(name, HALVE)))
    assert outcomes(result) == [name, "Completed"]
    assert describe_job(result.attempts[0]["job_name"])["TrainingJobStatus"] == "Completed"


@pytest.mark.slow
@pytest.mark.parametrize(("status", "words"), [("Error", "No debugging data"), ("InProgress", "no verdict")])
def test_a_rule_with_no_verdict_is_never_taken_for_healthy(cloud, status, words):
    cloud.inject(faults.DebuggerFinding("DeadRelu", status, times=None))
    held_back = run(watching(Debugger("DeadRelu", HALVE)))
    assert (held_back.error, names_of("Model")) == ("TrainingFailed", [])
    assert words in held_back.cause

    let_through = run(watching(Debugger("DeadRelu", HALVE, required=False)))
    assert let_through.status == "SUCCEEDED"
    assert words in let_through.attempts[0]["detail"]


def test_a_rule_on_an_estimator_gets_a_catch_and_loses_its_own_stop_action(cloud):
    stopping = Rule.sagemaker(rule_configs.dead_relu(), actions=rule_configs.StopTraining())
    profiling = ProfilerRule.sagemaker(rule_configs.LowGPUUtilization())
    estimator = SKLearn(
        str(TOY), "1.2-1", role=MANAGED_ROLE, instance_type="ml.m5.large", rules=[stopping, profiling]
    )
    with pytest.raises(InvalidTemplate, match="Use a RetrainingPipeline"):
        TrainingPipeline(estimator)

    cloud.inject(faults.DebuggerFinding("LowGPUUtilization"), faults.DebuggerFinding("DeadRelu", delay=100))
    result = run(watching(job=estimator))
    assert (result.error, outcomes(result)) == ("TrainingStopped", ["DeadRelu"])
    assert result.attempts[0]["notices"][0].startswith("LowGPUUtilization")
    assert "action_json" not in describe_job(job_of(result))["DebugRuleConfigurations"][0]["RuleParameters"]
