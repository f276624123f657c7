"""Estimators whose own request would not work. test_same_as_fit.py covers the rest."""

from unittest.mock import MagicMock

import pytest
from sagemaker.sklearn import SKLearn
from sagemaker.xgboost import XGBoost

from pipelines import MANAGED_ROLE, InvalidTemplate, TrainingPipeline
from tests.support.runs import TOY

USUAL = {"role": MANAGED_ROLE, "instance_type": "ml.m5.large", "instance_count": 1}


def test_the_built_in_xgboost_gets_its_hyperparameters_without_quotes():
    values = {"objective": "reg:squarederror", "num_round": 5}
    job = TrainingPipeline(XGBoost(None, "1.7-1", hyperparameters=values, **USUAL)).job()
    assert job.hyperparameters == {"objective": "reg:squarederror", "num_round": "5"}


def test_an_xgboost_script_in_a_subfolder_is_run_by_our_entry_point():
    estimator = XGBoost(f"{TOY.parent.name}/{TOY.name}", "1.7-1", str(TOY.parents[1]), **USUAL)
    job = TrainingPipeline(estimator).job()

    assert job.hyperparameters["sagemaker_program"] == '"pipelines_entry_point.py"'
    assert job.request["Environment"]["PIPELINES_PROGRAM"] == job.serving_program == "support/toy.py"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("attributes", "region"),
    [({}, "us-east-1"), ({"boto_region_name": "eu-west-1", "local_mode": False}, "eu-west-1")],
)
def test_an_estimator_whose_session_is_a_mock_builds(attributes, region):
    estimator = SKLearn(str(TOY), "1.2-1", **USUAL)
    estimator.sagemaker_session = MagicMock(**attributes)
    assert TrainingPipeline(estimator).job().hyperparameters["sagemaker_region"] == f'"{region}"'


def test_a_mock_session_with_no_region_anywhere_is_named(monkeypatch):
    estimator = SKLearn(str(TOY), "1.2-1", **USUAL)
    estimator.sagemaker_session = MagicMock()
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    with pytest.raises(InvalidTemplate, match="sagemaker_session is <MagicMock"):
        TrainingPipeline(estimator)
