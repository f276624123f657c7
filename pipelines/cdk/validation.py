"""Checks of the construct's arguments, which fail at synthesis and not in a deployment."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import aws_cdk as cdk
from constructs import Construct

from pipelines.cdk.definition import values_of
from pipelines.errors import InvalidTemplate
from pipelines.plan import Plan, Plannable

if TYPE_CHECKING:
    from pipelines.cdk.pipeline import Pipeline

_IMPORTS = {
    "bucket": "s3.Bucket.from_bucket_name()",
    "encryption_key": "kms.Key.from_key_arn()",
    "role": "iam.Role.from_role_arn()",
    "topic": "sns.Topic.from_topic_arn()",
    "training_role": "iam.Role.from_role_arn()",
    "vpc": "ec2.Vpc.from_lookup()",
}


def check_template(template: object) -> None:
    if not isinstance(template, Plannable):
        raise InvalidTemplate(f"template is {template!r}. Give a template, such as a TrainingPipeline.")
    if not template.has_explicit_name:
        raise InvalidTemplate(
            "The template has no pipeline_name. Its default name holds the time, so every `cdk deploy` would "
            'replace the machine and execute() could not find it. Give one, such as pipeline_name="digits".'
        )


def check_given_once(argument: str, given: object, in_template: str, value: object) -> None:
    if given is not None and value is not None:
        raise InvalidTemplate(
            f"The construct has {argument}, and its template has {in_template}={value!r}. Give only one of them."
        )


def check_vpc(has_vpc: bool, has_its_parts: bool) -> None:
    if has_its_parts and not has_vpc:
        raise InvalidTemplate("vpc_subnets and security_groups apply only in a VPC. Give vpc too.")


def check_removal(policy: cdk.RemovalPolicy, auto_delete_objects: bool) -> None:
    if auto_delete_objects and policy != cdk.RemovalPolicy.DESTROY:
        raise InvalidTemplate("auto_delete_objects needs removal_policy=RemovalPolicy.DESTROY.")


def check_region(scope: Construct, plan: Plan) -> None:
    """In a stack with no fixed region, CloudFormation checks it before it makes anything."""
    region = cdk.Stack.of(scope).region
    if not cdk.Token.is_unresolved(region):
        plan.check_region(region, f"give the stack env=Environment(region={plan.region!r})")
    elif plan.region:
        cdk.CfnRule(scope, "Region").add_assertion(
            cdk.Fn.condition_equals(region, plan.region),
            f"The estimator of {plan.name} was built for {plan.region}, and so are its images. Deploy it there.",
        )


def check_name_is_free(scope: Construct, name: str, others: Sequence[Construct]) -> None:
    """`others` are the app's other pipelines of that name."""
    stack = cdk.Stack.of(scope)
    is_fixed = not any(map(cdk.Token.is_unresolved, (stack.account, stack.region)))
    for other in others:
        theirs = cdk.Stack.of(other)
        if theirs.node.path == stack.node.path or (is_fixed and theirs.environment == stack.environment):
            raise InvalidTemplate(
                f"{other.node.path} and {scope.node.path} would both deploy {name!r} in one account and "
                "region. Give one template another pipeline_name or stage."
            )


def followed_among(
    scope: Construct, template: Plannable, others: Sequence["Pipeline"], *, is_needed: bool
) -> "Pipeline | None":
    """The construct of the pipeline that `template` follows. One in the same stack goes first."""
    stack = cdk.Stack.of(scope)
    found = [
        each
        for each in others
        if each.pipeline_name == template.follows and cdk.Stack.of(each).environment == stack.environment
    ]
    if template.follows and is_needed and not found:
        raise InvalidTemplate(
            f"{template.name} uses the models of {template.follows}, whose construct is not in this app yet. Make "
            "that one first, in the same account and region; or give this one its bucket and training_role."
        )
    return max(found, key=lambda each: cdk.Stack.of(each).node.path == stack.node.path, default=None)


def check_constructs(**arguments: object) -> None:
    """A template takes names and ARNs, so it is easy to give one here too."""
    for argument, value in arguments.items():
        if isinstance(value, str):
            raise InvalidTemplate(
                f"{argument} is {value!r}. Give a construct, as from {_IMPORTS[argument]}, and not its name."
            )


def checked_folder(prefix: object) -> str:
    """Ends in a slash, so that `data` does not cover `data-private`."""
    if not isinstance(prefix, str) or prefix.startswith(("/", "s3://")) or {"*", "?"} & set(prefix):
        raise InvalidTemplate(
            f'prefix is {prefix!r}. Give a folder within the bucket, with no wildcard, such as "incoming/".'
        )
    return prefix if not prefix or prefix.endswith("/") else f"{prefix}/"


def check_data(scope: Construct, plan: Plan, *, has_new_vpc: bool, follows: bool) -> None:
    if has_new_vpc and any(values_of(plan.definition, "FileSystemDataSource")):
        raise InvalidTemplate(
            f"{plan.name} reads a file system, which the VPC that vpc=True makes cannot reach. Leave vpc out, "
            "or give the file system's own."
        )
    has_manifest = any(
        str(kind).endswith("ManifestFile") for kind in values_of(plan.definition, "S3DataType")
    )
    if has_manifest and not follows:  # A follower writes its own manifest.
        cdk.Annotations.of(scope).add_warning_v2(
            "pipelines:manifest",
            f"The jobs of {plan.name} may read their manifest, but what it lists is unknown here. Allow that "
            "with allow_inputs_from(bucket, prefix), and then acknowledge this warning.",
        )
