"""What the machine's role needs for calls that AWS makes with the caller's rights."""

import pytest

from pipelines import Serving, SmokeTest, TrainingPipeline
from tests.support.runs import toy_job

HERE = {"account": "123456789012", "region": "eu-west-1"}
KEY = "arn:aws:kms:eu-west-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab"


def statements_for(action, pipeline):
    return [each for each in pipeline.iam_policy(**HERE)["Statement"] if action in each["Action"]]


@pytest.mark.parametrize(("key", "resource"), [(KEY, KEY), (KEY[-36:], KEY), ("alias/ml", f"{KEY[:-36]}*")])
def test_an_endpoints_key_may_be_granted_only_to_aws(key, resource):
    serving = Serving("ml.m5.large", kms_key=key, smoke_test=SmokeTest("1", "text/csv"))
    (grant,) = statements_for("kms:CreateGrant", TrainingPipeline(toy_job(), serving=serving))
    assert (grant["Resource"], grant["Condition"]["Bool"]) == (
        [resource],
        {"kms:GrantIsForAWSResource": "true"},
    )


def test_the_registry_may_read_only_the_users_own_image():
    own = Serving("ml.m5.large", image="111122223333.dkr.ecr.us-east-2.amazonaws.com/team/serve:1")
    (read,) = statements_for("ecr:BatchGetImage", TrainingPipeline(toy_job(), serving=own, register=True))
    assert read["Resource"] == ["arn:aws:ecr:us-east-2:111122223333:repository/team/serve"]
    assert statements_for("ecr:BatchGetImage", TrainingPipeline(toy_job(), register=True)) == []
    assert statements_for("ecr:BatchGetImage", TrainingPipeline(toy_job(), serving=own)) == []
