import pytest

from pipelines.asl.expressions import Expr
from pipelines.specs.jobs.images import OFFLINE_PIP
from pipelines.steps.inputs.recipes import with_offline_pip

IN_VPC = {"VpcConfig": {"Subnets": ["subnet-1"]}}


@pytest.mark.parametrize(
    ("deployment", "given", "environment"),
    [
        (IN_VPC, {"Image": "sagemaker-xgboost:3.2-0"}, OFFLINE_PIP),
        (IN_VPC, {"Image": "sagemaker-xgboost:3.2-0", "Environment": {"A": "1"}}, OFFLINE_PIP | {"A": "1"}),
        (IN_VPC, {"Image": "pytorch-training:2.10"}, None),
        ({}, {"Image": "sagemaker-xgboost:3.2-0"}, None),
    ],
)
def test_a_recipe_in_a_deployments_vpc_needs_no_package_index(value, deployment, given, environment):
    expression = with_offline_pip(Expr("$given"), Expr("$given.Image"), "xgboost")
    assert value(expression, given=given, defaults={"request": deployment}).get("Environment") == environment
