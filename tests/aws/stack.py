"""The CDK app of `make test-aws`: `python -m aws.stack NAME`. Nothing in it outlasts the stack."""

import sys

import aws_cdk as cdk
from aws_cdk import aws_iam as iam

from pipelines.cdk import Pipeline

from .questions import all_templates

stack = cdk.Stack(app := cdk.App(), name := sys.argv[1])
temporary = {"removal_policy": cdk.RemovalPolicy.DESTROY, "auto_delete_objects": True}
trial, *others = all_templates(name)
pipeline = Pipeline(stack, "Trial", template=trial, **temporary)
for construct, each in zip(("Search", "Live", "Drift", "Quality", "Scoring", "Async"), others, strict=True):
    Pipeline(stack, construct, template=each, **temporary)
# For the small machines that ask the questions.
probe = iam.Role(stack, "Probe", assumed_by=iam.ServicePrincipal("states.amazonaws.com"))
pipeline.training_role.grant_pass_role(probe)
jobs = stack.format_arn(
    service="sagemaker", resource="training-job", resource_name=f"{trial.naming().prefix}*"
)
rule = stack.format_arn(
    service="events", resource="rule", resource_name="StepFunctionsGetEventsForSageMaker*"
)
for actions, resource in [
    (
        ["sagemaker:AddTags", *(f"sagemaker:{verb}TrainingJob" for verb in ("Create", "Describe", "Stop"))],
        jobs,
    ),
    (["events:DescribeRule", "events:PutRule", "events:PutTargets"], rule),
]:
    probe.add_to_policy(iam.PolicyStatement(actions=actions, resources=[resource]))
cdk.CfnOutput(stack, "ProbeRole", value=probe.role_arn)
app.synth()
