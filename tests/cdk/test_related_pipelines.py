"""What a construct grants to the pipelines that follow it, and to the accounts that promote its models."""

import pytest
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3

from pipelines import DataCapture, DriftPipeline, InvalidTemplate, ScoringPipeline, Serving
from pipelines.cdk import Pipeline
from tests.cdk.synth import ACCOUNT, Synthesized, new_stack, plain

DEV = "arn:aws:sagemaker:us-east-1:111111111111"


@pytest.mark.slow
def test_followers_use_the_bucket_role_and_key_of_their_pipeline_and_a_drift_has_an_alarm():
    stack, model = new_stack(), plain(serving=Serving("ml.m5.large", data_capture=DataCapture()))
    digits = Pipeline(stack, "Digits", template=model, encryption_key=True)
    Pipeline(stack, "Scores", template=ScoringPipeline(model, "s3://lake/rows/", "s3://lake/scores"))
    Pipeline(stack, "Drift", template=DriftPipeline("digits", reference="s3://usual/", retrain=True))
    made = Synthesized(stack)
    assert (made.paths_of("S3::Bucket"), made.warnings) == (["Digits/Bucket"], [])
    assert made.render(stack.resolve(digits.encryption_key.key_arn)) in made.definition_text("Scores")
    for action, key in (
        ("GetObject", "lake/rows/a"),
        ("PutObject", "lake/scores/r/a"),
        ("GetObject", "usual/a"),
    ):
        assert made.allows("Digits/TrainingRole", f"s3:{action}", f"arn:aws:s3:::{key}")
    machine = f"arn:aws:states:us-east-1:{ACCOUNT}:stateMachine:digits"
    assert made.allows("Drift/StartRetraining/Role", "states:StartExecution", machine)
    assert not made.allows("Drift/StartRetraining/Role", "states:StartExecution", f"{machine}-v2")
    alarm = made.properties("Drift/DriftAlarm")
    assert (alarm["MetricName"], alarm["TreatMissingData"]) == ("DriftedColumns", "ignore")


def test_a_follower_of_a_pipeline_outside_the_app_must_be_given_its_bucket_and_role():
    stack, template = new_stack(), ScoringPipeline("digits", "s3://lake/rows/")
    with pytest.raises(InvalidTemplate, match="give this one its bucket and training_role"):
        Pipeline(stack, "Alone", template=template)
    role = iam.Role.from_role_arn(stack := new_stack(), "Role", f"arn:aws:iam::{ACCOUNT}:role/theirs")
    Pipeline(
        stack,
        "Scores",
        template=template,
        bucket=s3.Bucket.from_bucket_name(stack, "B", "theirs"),
        training_role=role,
    )
    assert "s3://theirs/digits-scores/scores" in Synthesized(stack).definition_text("Scores")


@pytest.mark.slow
def test_sharing_opens_the_models_and_their_key_to_the_other_account_and_needs_a_key():
    template = plain(register=True, share_with="222222222222")
    with pytest.raises(InvalidTemplate, match="encryption_key=True"):
        Pipeline(new_stack(), "Digits", template=template)
    Pipeline(stack := new_stack(), "Digits", template=template, encryption_key=True)
    made = Synthesized(stack)
    policies = (
        made.properties("Digits/Bucket/Policy")["PolicyDocument"],
        made.properties("Digits/Key")["KeyPolicy"],
    )
    theirs = [
        each
        for policy in policies
        for each in policy["Statement"]
        if "222222222222" in str(each["Principal"])
    ]
    assert ([each["Action"] for each in theirs], made.warnings) == (["s3:GetObject", "kms:Decrypt"], [])
    assert theirs[0]["Resource"].endswith("/digits/models/*/model.tar.gz")


def test_production_may_read_the_accepted_group_alone():
    Pipeline(stack := new_stack(), "Digits", template=plain(accept_from=f"{DEV}:model-package-group/dev"))
    made, role = Synthesized(stack), "Digits/CopyModel/Role"
    assert made.allows(role, "sagemaker:DescribeModelPackage", f"{DEV}:model-package/dev/7")
    assert not made.allows(role, "sagemaker:DescribeModelPackage", f"{DEV}:model-package/dev-2/7")
    (reading,) = made.allowing(role, "s3:GetObject", "arn:aws:s3:::any/dev/models/j/output/model.tar.gz")
    assert reading["Condition"] == {"StringEquals": {"s3:ResourceAccount": "111111111111"}}
