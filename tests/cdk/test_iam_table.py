"""Every plan and every synthesized stack is held against IAM's table. This shows that the check can fail."""

import pytest

from tests.cdk.templates import FULL
from tests.support.iam_table import grant_problems, problems_in_plan

SAGEMAKER = "arn:aws:sagemaker:us-east-1:123456789012"


@pytest.mark.parametrize("kind", FULL)
def test_the_largest_plans_grant_only_what_iam_knows(kind):
    assert problems_in_plan(FULL[kind]().plan()) == []


@pytest.mark.parametrize(
    ("action", "resource", "complaint"),
    [
        ("sagemaker:CreateTrainigJob", "*", "no action"),
        ("sagemakerruntime:InvokeEndpoint", "*", "no action"),
        ("sagemaker:DescribeEndpoint", f"{SAGEMAKER}:endpoint-config/a-*", "It takes endpoint"),
        ("sagemaker:ListTrainingJobs", f"{SAGEMAKER}:training-job/a-*", "It takes only *"),
        ("s3:ListBucket", "arn:aws:s3:::bucket/prefix/*", "does not apply"),
        ("s3:GetObject", "arn:aws:s3:::bucket", "does not apply"),
    ],
)
def test_a_grant_that_would_have_no_effect_is_found(action, resource, complaint):
    (problem,) = grant_problems([{"Action": action, "Resource": resource}])
    assert complaint in problem
