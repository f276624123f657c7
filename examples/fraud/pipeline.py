"""Parquet → data checks → boosted trees → gates on PR-AUC, recall, cost and each region → endpoint."""

from pathlib import Path
from typing import Any

from examples.fraud.payments import export
from pipelines import DataCapture, Evaluation, Gate, Metric, Serving, TrainingJob, TrainingPipeline

DATA = export(month=1)


def cost(rows: Any) -> Any:
    """The money that is lost to missed fraud, for each payment."""
    return (rows.amount * rows.is_fraud * (rows.prediction < 0.3)).mean()


test = Evaluation(
    DATA["test"],
    label="is_fraud",
    exclude=["txn_id", "region"],
    metrics={"cost": Metric(cost, better="lower")},
)
pipeline = TrainingPipeline(
    TrainingJob.from_script(Path(__file__).with_name("train.py"), framework="sklearn", version="1.9-0"),
    inputs={"train": DATA["train"]},
    pipeline_name="fraud",
    gate=[
        Gate(test.metric("pr_auc"), beat_live="higher"),
        Gate(test.metric("recall", at_precision=0.5), minimum=0.2),
        Gate(test.metric("cost"), beat_live="lower", margin=-1),
        Gate(test.metric("pr_auc"), by="region", beat_live="higher", margin=-0.05),
    ],
    serving=Serving("ml.m5.large", data_capture=DataCapture()),
)
