"""What `create()` does: with boto3 alone where a machine is all that a plan needs, and else with a stack."""

import tempfile
from collections import Counter
from pathlib import Path

from botocore.exceptions import ClientError

from pipelines.errors import TargetError
from pipelines.plan import Plan, Plannable
from pipelines.specs.aws.deployment_defaults import BUCKET_TAG
from pipelines.specs.aws.placeholders import BUCKET, TOPIC, TRAINING_ROLE, placeholders_in
from pipelines.specs.names import Naming
from pipelines.targets.aws import AwsTarget
from pipelines.targets.cdk_command import CdkCommand
from pipelines.targets.machines import deploy_machine, describe_machine, machine_tags, own_machine, stack_of
from pipelines.targets.stack import STACK_TAG, Stack
from pipelines.targets.target import Target


def create(template: Plannable, target: Target) -> str:
    """Gives the machine's ARN. All that can be refused is refused before anything is changed."""
    plan = template.plan()
    if not isinstance(target, AwsTarget):
        return deploy_machine(target, plan)
    target.prepare(plan)
    machine = own_machine(target, "overwrite")
    if _needs_stack(template, plan) or (machine and STACK_TAG in machine_tags(target)):
        return _create_with_stack(template, plan, target, has_machine=machine is not None)
    return deploy_machine(target, plan)


def _needs_stack(template: Plannable, plan: Plan) -> bool:
    """A function that only cleans up after an abort is no reason: `stop()` stops a run's jobs too."""
    after_each_run = any("SUCCEEDED" in rule.pattern["detail"].get("status", ()) for rule in plan.event_rules)
    calls_functions = after_each_run or any(task.function for task in plan.tasks)
    lacks_bucket = not template.s3_bucket and (plan.uploads or BUCKET in placeholders_in(plan.definition))
    lacks_parts = lacks_bucket or not plan.role or plan.uses(TOPIC) or plan.uses(TRAINING_ROLE)
    return bool(calls_functions or lacks_parts or plan.triggers or plan.alarms)


def _create_with_stack(template: Plannable, plan: Plan, target: AwsTarget, *, has_machine: bool) -> str:
    command = CdkCommand(target)
    from pipelines.cdk.own_stack import Surroundings, synthesize

    stack = Stack.of(target, target.name)
    training_role = None if plan.uses(TRAINING_ROLE) else _role_of_the_jobs(plan, target)
    if template.follows:
        bucket, followed_role = _place_of(template.follows, target)
        target.s3_bucket = template.s3_bucket or bucket
        training_role = training_role or followed_role
    target.s3_bucket = target.s3_bucket or _default_bucket(target, has_machine)
    bucket_exists = _bucket_exists(target, is_ours=not (template.s3_bucket or template.follows))
    given = Surroundings(
        has_bucket=bucket_exists and ("AWS::S3::Bucket", target.s3_bucket) not in stack.resources,
        has_machine=has_machine and not stack.has_machine,
        tables=[
            each.name
            for each in plan.tables
            if ("AWS::DynamoDB::Table", each.name) not in stack.resources and target.has_table(each)
        ],
        training_role=training_role,
        # Whoever brings both the role and the bucket has given the one access to the other.
        grants_training_role=plan.uses(TRAINING_ROLE) or not template.s3_bucket,
    )
    with tempfile.TemporaryDirectory() as folder:
        synthesize(template, target, given, assembly := Path(folder, "cdk.out"))
        if bucket_exists:  # A trigger may start the new definition at once.
            target.upload_all(plan.definition)
        command.deploy(assembly, stack.name)
    if given.has_machine:
        target.stack_outputs = Stack.of(target, target.name).outputs
        return deploy_machine(target, plan, {STACK_TAG: stack.name, BUCKET_TAG: target.bucket()})
    if not bucket_exists:
        target.upload_all(plan.definition)
    if has_machine:
        target.after_update()
    return target.machine_arn


def _role_of_the_jobs(plan: Plan, target: AwsTarget) -> str | None:
    """The role that the machine passes to SageMaker most often."""
    passed = Counter(
        role for each in plan.statements if "iam:PassRole" in each.actions for role in each.resources
    )
    return str(target.resolve(passed.most_common(1)[0][0])) if passed else None


def _place_of(followed: str, target: AwsTarget) -> tuple[str, str | None]:
    """The bucket and the training role of the pipeline whose models this one uses."""
    theirs = target.for_pipeline(followed)
    if stack := stack_of(theirs):
        raise TargetError(
            f"{target.name} uses the models of {followed}, which belongs to the CloudFormation stack {stack}. Add "
            f"Pipeline(stack, ..., template=...) for {target.name} to that CDK app, where it gets the same key and VPC."
        )
    if not (describe_machine(theirs) and STACK_TAG in machine_tags(theirs)):
        raise TargetError(
            f"{target.name} uses the models of {followed}. Call create() on that pipeline first."
        )
    return theirs.bucket(), Stack.of(target, followed).outputs.get("TrainingRoleArn")


def _default_bucket(target: AwsTarget, has_machine: bool) -> str:
    """Its name is fixed, so that `create()` after `delete()` finds the models of the endpoint that stayed."""
    known = machine_tags(target).get(BUCKET_TAG) if has_machine else None
    prefix = Naming(target.name, original_names=False, retries=False).prefix
    return known or f"{prefix}-{target.account()}-{target.region}"


def _bucket_exists(target: AwsTarget, *, is_ours: bool) -> bool:
    """Anybody could take a name that can be guessed, so our own bucket must be in this account."""
    owner = {"ExpectedBucketOwner": target.account()} if is_ours else {}
    try:
        target.client("s3").head_bucket(Bucket=target.bucket(), **owner)
    except ClientError as error:
        is_missing = error.response["Error"]["Code"] in ("404", "NoSuchBucket")
        if is_missing and not is_ours:
            raise TargetError(
                f"There is no bucket {target.bucket()}. Make it, or leave out s3_bucket."
            ) from None
        if is_ours and not is_missing:
            raise TargetError(
                f"The bucket {target.bucket()} belongs to another account, or you may not list it. Give s3_bucket."
            ) from None
        return not is_missing
    return True
