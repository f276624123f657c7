"""What holds data, and how long it is kept."""

from dataclasses import dataclass

import aws_cdk as cdk
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from constructs import Construct

from pipelines.cdk.nag import acknowledge
from pipelines.specs.aws.resources import KEYS, Table


@dataclass(frozen=True)
class Retention:
    logs: logs.RetentionDays
    removal_policy: cdk.RemovalPolicy

    def apply_to(self, construct: Construct) -> None:
        """Apply the removal policy to all its resources, so that a kept role or bucket keeps its policy."""
        cdk.RemovalPolicies.of(construct).apply(self.removal_policy)


def new_key(scope: Construct, retention: Retention) -> kms.Key:
    return kms.Key(scope, "Key", enable_key_rotation=True, removal_policy=retention.removal_policy)


def new_bucket(
    scope: Construct, key: kms.IKey | None, retention: Retention, auto_delete: bool, name: str | None = None
) -> s3.Bucket:
    bucket = s3.Bucket(
        scope,
        "Bucket",
        bucket_name=name,
        encryption=s3.BucketEncryption.KMS if key else s3.BucketEncryption.S3_MANAGED,
        encryption_key=key,
        bucket_key_enabled=True if key else None,
        block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
        enforce_ssl=True,
        lifecycle_rules=[s3.LifecycleRule(abort_incomplete_multipart_upload_after=cdk.Duration.days(7))],
        removal_policy=retention.removal_policy,
        auto_delete_objects=auto_delete,
    )
    retention.apply_to(bucket)
    acknowledge(bucket, "S1", "Access logs need a second bucket. Give `bucket` one of your own to have them.")
    return bucket


def new_table(scope: Construct, table: Table, retention: Retention) -> dynamodb.Table:
    policy = retention.removal_policy
    if policy == cdk.RemovalPolicy.RETAIN:
        # The name is fixed, so an empty table left by a failed first deployment would block the second.
        policy = cdk.RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE
    return dynamodb.Table(
        scope,
        f"{table.role}Table",
        table_name=table.name,
        partition_key=dynamodb.Attribute(name=KEYS[0], type=dynamodb.AttributeType.STRING),
        sort_key=dynamodb.Attribute(name=KEYS[1], type=dynamodb.AttributeType.STRING),
        billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
        point_in_time_recovery_specification=dynamodb.PointInTimeRecoverySpecification(
            point_in_time_recovery_enabled=True
        ),
        removal_policy=policy,
    )
