"""Nothing is granted that is not used, and nothing that reaches another pipeline.

That every call is allowed is checked in every test, by the `calls` fixture.
"""

from dataclasses import replace

import pytest

from pipelines.local import faults
from tests.machines.scenarios import SCENARIOS, TEMPLATES, Venue, furnish, scenario_for
from tests.support.fault_injector import FaultInjector
from tests.support.policy import MACHINE
from tests.support.runs import path_of

# Granted although no run here makes the call.
REASONS = {
    (MACHINE, "events:DescribeRule"): "Step Functions makes a managed rule for a .sync job.",
    (MACHINE, "events:PutRule"): "The same.",
    (MACHINE, "events:PutTargets"): "The same.",
    (
        MACHINE,
        "cloudwatch:DescribeAlarms",
    ): "SageMaker may read the rollback alarms with the caller's rights.",
    (MACHINE, "s3:GetObject"): "The registry checks the artifact with the caller's rights.",
    ("CleanUp", "sagemaker:StopTransformJob"): "Step Functions stops a .sync job itself, but only tries to.",
    ("CleanUp", "sagemaker:StopProcessingJob"): "The same.",
    (MACHINE, "ecr:BatchGetImage"): "The registry checks a recipe's own image with the caller's rights.",
    (MACHINE, "ecr:DescribeImages"): "The same.",
    ("CopyModel", "s3:AbortMultipartUpload"): "A large model is copied in parts.",
    ("FindScoringModel", "s3:GetObject"): "It reads the columns of a model that was evaluated.",
    ("FindScoringModel", "s3:ListBucket"): "Without it S3 reports deleted columns as a denial.",
    (MACHINE, "s3:ListBucket"): "Without it S3 reports a function's missing result as a denial.",
    ("JudgeDrift", "s3:ListBucket"): "Without it S3 reports a missing report as a denial.",
    ("JudgeQuality", "s3:ListBucket"): "The same.",
    ("JudgeData", "s3:ListBucket"): "The same.",
    ("FindTraffic", "s3:GetObject"): "The same.",
    ("CopyModel", "kms:Decrypt"): "S3 uses the other account's key with the caller's rights.",
    ("StartRetraining", "dynamodb:DeleteItem"): "It ends the pause where the run could not be started.",
    ("StartRetraining", "states:DescribeExecution"): "It takes a second drift, as in test_drift.py.",
    ("TraceSources", "dynamodb:GetItem"): "It takes a release that succeeded, as in test_resume.py.",
    ("TraceSources", "sagemaker:DescribeEndpoint"): "The same.",
    (
        "PrepareSwitch",
        "cloudwatch:DeleteAlarms",
    ): "It takes autoscaling that is dropped, as in test_async.py.",
    ("FindRecipe", "s3:ListBucket"): "Without it S3 reports a missing script as a denial.",
    ("JudgeEvaluation", "s3:ListBucket"): "Without it S3 reports a missing evaluation.json as a denial.",
    ("FindFileSystems", "ec2:DescribeNetworkInterfaceAttribute"): "EFS needs it to give security groups.",
    (
        MACHINE,
        "application-autoscaling:DeleteScalingPolicy",
    ): "DeleteEndpoint does it with the caller's rights.",
    (MACHINE, "application-autoscaling:DeregisterScalableTarget"): "The same.",
    **{
        (role, action): "tests/machines/test_safe_defaults.py has the runs that need it."
        for role, actions in {
            "PrepareSwitch": [
                "application-autoscaling:DescribeScalingPolicies",
                *("application-autoscaling:DeregisterScalableTarget", "cloudwatch:PutMetricAlarm"),
                *(f"sagemaker:{verb}EndpointConfig" for verb in ("Create", "Delete", "Describe")),
                *("sagemaker:AddTags", "sagemaker:ListTags"),
            ],
            "CleanUp": [
                *("dynamodb:GetItem", "sagemaker:DescribeEndpoint", "states:StartExecution"),
                *(
                    "sagemaker:DescribeModelPackage",
                    "sagemaker:ListModelPackages",
                    "sagemaker:UpdateModelPackage",
                ),
            ],
            "UpdateRegistry": ["sagemaker:DescribeModelPackage", "sagemaker:ListModelPackages"],
        }.items()
        for action in actions
    },
    **{
        ("Judge", action): "It reads the job of a release that an earlier version made."
        for action in (
            *("logs:DescribeLogStreams", "logs:GetLogEvents", "sagemaker:DescribeEndpointConfig"),
            *("sagemaker:DescribeTrainingJob", "sagemaker:ListTags"),
        )
    },
    **{
        (
            "FindRequests",
            action,
        ): "It reads training rows, and captured requests where there is no smoke test."
        for action in ("s3:GetObject", "s3:ListBucket", "sagemaker:DescribeEndpointConfig")
    },
    **{
        (role, action): "test_checkpoints.py and test_tracking.py have the runs that need it."
        for role, actions in {
            "Checkpoints": [
                "s3:AbortMultipartUpload",
                "s3:DeleteObject",
                "states:DescribeExecution",
                "states:GetExecutionHistory",
            ],
            "Track": [
                *("logs:DescribeLogStreams", "logs:GetLogEvents"),
                *("sagemaker:CallMlflowAppApi", "sagemaker:DescribeTrainingJob"),
            ],
        }.items()
        for action in actions
    },
    ("SmokeTest", "s3:ListBucket"): "Without it S3 reports a transform job's missing reply as a denial.",
    **{
        (role, action): "Auto Scaling checks that whoever registers a target could do this."
        for role in ("Autoscaling", "CleanUp")
        for action in (
            *("cloudwatch:DeleteAlarms", "cloudwatch:DescribeAlarms", "cloudwatch:PutMetricAlarm"),
            *("sagemaker:DescribeEndpointConfig", "sagemaker:UpdateEndpointWeightsAndCapacities"),
            "iam:CreateServiceLinkedRole",
        )
    },
}
# What IAM cannot scope to a pipeline, and what all pipelines of an account share.
UNSCOPED = (
    *("cloudwatch:GetMetricData", "logs:DescribeLogStreams", "ec2:", "elasticfilesystem:", "fsx:"),
    "sagemaker:ListModelPackages",
    "application-autoscaling:",  # AWS chooses a target's ARN.
    # Auto Scaling tries these with the caller's rights, and names no alarm.
    *("cloudwatch:DeleteAlarms", "cloudwatch:DescribeAlarms", "cloudwatch:PutMetricAlarm"),
    "s3:ListBucket",  # It is granted on a whole bucket, and the local cloud's pipelines share one.
    # The local cloud has one training role. tests/cdk shows that a stack's pipelines cannot pass each other's.
    "iam:PassRole",
)
# An abort during these leaves each kind of thing for the clean-up.
ABORTED_IN = (
    *("Training", "model: Training", "Tuning", "Process split", "Transform Input", "Create Staging Endpoint"),
    *("Process test-rows", "Predict test-candidate", "Process test-candidate", "Configure Endpoint"),
    "Process count",
)


def exercise(venue, calls):
    for name in dict.fromkeys(map(scenario_for, sorted(venue.tasks))):
        scenario = SCENARIOS[name]
        execution = venue.start(**scenario.set_up(venue))
        assert venue.finish(execution, scenario.answer).error == scenario.error
        yield from path_of(execution)
    venue.cloud.heal()
    for state in venue.tasks.intersection(ABORTED_IN):
        calls.around = FaultInjector("abort", state)
        venue.finish(venue.start(hyperparameters={"sleep": 5 * state.endswith(("Training", "Tuning"))}))
    if "Pause Autoscaling" in venue.tasks:
        venue.pipeline.serving = replace(venue.pipeline.serving, instance_type="ml.c5.xlarge")
        venue.pipeline.create()
        calls.around = FaultInjector("abort", "Update Endpoint")
        venue.finish(venue.start())
    if "Check Trials" in venue.tasks:
        (diverged,) = venue.finish(venue.start(hyperparameters={"learning_rate": 2})).trials
        venue.finish(venue.start(from_job=diverged["job_name"]))
        venue.cloud.inject(faults.Silence(3600, times=2))  # The budget runs out.
        venue.finish(venue.start())
    if "recipe" in venue.plan.input_keys:
        venue.finish(venue.pipeline.execute(recipe="unknown"))


@pytest.mark.slow
@pytest.mark.parametrize("template", TEMPLATES)
def test_each_action_is_used_and_would_be_denied_on_another_pipeline(cloud, calls, tmp_path, template):
    furnish(cloud, tmp_path / "mount")
    Venue(cloud, template, "digits")
    venue = Venue(cloud, template, "digits-v2")
    assert venue.tasks <= set(exercise(venue, calls))

    granted = {
        (role, action)
        for role, statements in calls.granted["digits-v2"].items()
        for statement in statements
        for action in statement["Action"]
    }
    if not venue.tasks & {"Check Rules", "Check Trials"}:  # Its job is a .sync one, as those in REASONS are.
        granted.discard(("CleanUp", "sagemaker:StopTrainingJob"))
    if not venue.pipeline.rules:  # It stops a job only if that cannot be checked.
        granted.discard((MACHINE, "sagemaker:StopTrainingJob"))
    assert sorted(granted - {(need.role, need.action) for need in calls.needs} - REASONS.keys()) == []

    own = [
        need
        for need in calls.needs
        if not need.action.startswith(UNSCOPED) and ":::lake/" not in need.resource
    ]
    assert len(own) > 10
    assert [need for need in own if calls.allows("digits", *need[1:])] == []
