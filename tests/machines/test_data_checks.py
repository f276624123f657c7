"""A broken export stops a run before its training, and a real change does not."""

import random

import boto3
import pytest

from examples.fraud.payments import export
from pipelines import DataCapture, Evaluation, Gate, Serving, TrainingPipeline
from pipelines.runs.report import report_html
from tests.support.runs import linear_job, put, run


@pytest.mark.slow
def test_the_fraud_example_refuses_an_export_in_cents_and_follows_a_real_change(cloud, tmp_path):
    from examples.fraud.pipeline import pipeline

    assert run(pipeline).deployed
    broken = (execution := pipeline.execute(inputs=export(2, "in cents", tmp_path))).wait(check=False)
    (found,) = broken.data_checks
    assert (broken.error, broken.attempts, found["column"]) == ("DataCheckFailed", [], "amount")
    page = report_html(boto3.client, execution.execution_arn)
    for text in (broken.cause, cloud.notifications[-1].message, page.partition("Data checks")[2]):
        assert all(each in text for each in ("amount", found["before"], found["now"]))

    changed = (execution := pipeline.execute(inputs=export(2, folder=tmp_path))).wait()
    assert (changed.deployed, changed.data_checks) == (True, [])
    assert changed.evaluation["metrics"].keys() == {"pr_auc", "recall", "cost"}
    west = changed.evaluation["slices"]["region"]["west"]["pr_auc"]
    assert west.keys() == changed.evaluation["metrics"]["pr_auc"].keys()
    assert f"<td>{west['candidate']:.4g}</td>" in report_html(boto3.client, execution.execution_arn)


@pytest.mark.slow
def test_a_change_that_the_traffic_shows_too_is_real(cloud):
    def amounts(unit):
        return [f"{chance.gauss(30, 5) * unit:.2f}" for _ in range(200)]

    chance = random.Random(0)
    for name, unit in (("test", 1), ("cents", 100)):
        put(
            f"s3://lake/{name}/rows.csv",
            "y,amount\n" + "".join(f"{n % 2},{x}\n" for n, x in enumerate(amounts(unit))),
        )
    gate = Gate(Evaluation("s3://lake/test/", "y").metric("mae"), maximum=100)
    serving = Serving("ml.m5.large", data_capture=DataCapture(100))
    pipeline = TrainingPipeline(linear_job(), pipeline_name="m", gate=gate, serving=serving)
    assert run(pipeline).deployed
    boto3.client("sagemaker-runtime").invoke_endpoint(
        EndpointName="m", ContentType="text/csv", Body="\n".join(amounts(100))
    )
    result = run(pipeline, inputs={"test": "s3://lake/cents/"}, hyperparameters={"weight": 0.001})
    assert (result.deployed, result.data_checks[0]["outcome"]) == (True, "in_traffic"), result.cause
    assert "The live traffic shows this too" in cloud.notifications[-1].message
