"""Lets other accounts copy a pipeline's models."""

import aws_cdk as cdk
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from constructs import Construct

from pipelines.cdk.definition import values_of
from pipelines.errors import InvalidTemplate
from pipelines.plan import Plan


def share_models(scope: Construct, plan: Plan, bucket: s3.IBucket, key: kms.IKey | None) -> None:
    """The run shares the registry's group, since it is the run that makes that."""
    if not any(values_of(plan.definition, "KmsKeyId")):
        raise InvalidTemplate(
            f"{plan.name} shares its models, but SageMaker would encrypt them with AWS's own key, which no other "
            "account can use. Give the job an output key, or deploy it with the construct and encryption_key=True."
        )
    accounts = [iam.AccountPrincipal(each) for each in plan.shared_with]
    models = bucket.arn_for_objects(f"{plan.name}/models/*/model.tar.gz")
    reading = iam.PolicyStatement(actions=["s3:GetObject"], principals=accounts, resources=[models])
    decrypting = iam.PolicyStatement(
        actions=["kms:Decrypt"],
        principals=accounts,
        resources=["*"],
        conditions={"StringLike": {"kms:ViaService": "s3.*.amazonaws.com"}},
    )
    is_in_bucket = all(
        f"/{plan.name}/models" in uri for uri in values_of(plan.definition, "S3OutputPath") if "{%" not in uri
    )
    has_bucket = is_in_bucket and bucket.add_to_resource_policy(reading).statement_added
    if not (key and key.add_to_resource_policy(decrypting).statement_added and has_bucket):
        cdk.Annotations.of(scope).add_warning_v2(
            "pipelines:sharedElsewhere",
            f"The bucket or the key of {plan.name}'s models is not this stack's. In their own policies, allow "
            f"{', '.join(plan.shared_with)} s3:GetObject on the models and kms:Decrypt.",
        )
