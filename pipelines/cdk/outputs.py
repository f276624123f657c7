"""Tells `execute()` and people where a pipeline's parts are."""

import aws_cdk as cdk
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from pipelines.cdk.resolver import Parts
from pipelines.specs.aws.deployment_defaults import BUCKET_TAG


def publish_addresses(scope: Construct, machine: sfn.StateMachine, parts: Parts) -> None:
    if resource := machine.node.default_child:
        cdk.Tags.of(resource).add(BUCKET_TAG, parts.bucket.bucket_name)
    cdk.CfnOutput(scope, "StateMachineArn", value=machine.state_machine_arn)
    # Only of what was made here: what was given may be another stack's output already.
    if scope.node.try_find_child("Bucket"):
        cdk.CfnOutput(scope, "BucketName", value=parts.bucket.bucket_name)
    if parts.training_role and scope.node.try_find_child("TrainingRole"):
        cdk.CfnOutput(scope, "TrainingRoleArn", value=parts.training_role.role_arn)
    if parts.topic and scope.node.try_find_child("Topic"):
        cdk.CfnOutput(scope, "TopicArn", value=parts.topic.topic_arn)
