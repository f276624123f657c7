"""Parquet → functions → data checks → the better of two models → gates on PR-AUC, recall and cost → endpoint."""

from pathlib import Path
from typing import Any

import pandas as pd

from examples.fraud.payments import export
from pipelines import (
    Best,
    DataCapture,
    Evaluation,
    Gate,
    GraphPipeline,
    Metric,
    Parameter,
    Release,
    Serving,
    Train,
    TrainingJob,
    step,
)

DATA = export(month=1)
NOT_FEATURES = ["txn_id", "region"]


@step
def clean(train: pd.DataFrame) -> pd.DataFrame:
    """An export that was retried has some payments twice."""
    return train.drop_duplicates("txn_id")


@step(outputs=["fit", "validation"])
def split(rows: pd.DataFrame, held_out: float) -> dict[str, pd.DataFrame]:
    validation = rows.groupby("is_fraud").sample(frac=held_out, random_state=0)
    return {"fit": rows.drop(validation.index), "validation": validation}


def cost(rows: Any) -> Any:
    """The money that is lost to missed fraud, for each payment."""
    return (rows.amount * rows.is_fraud * (rows.prediction < 0.3)).mean()


def trees(depth: int) -> TrainingJob:
    script = Path(__file__).with_name("train.py")
    return TrainingJob.from_script(
        script, framework="sklearn", version="1.9-0", hyperparameters={"depth": depth}
    )


rows = split(clean(DATA["train"]), Parameter("held_out", 0.2))
models = [Train(trees(depth), {"train": rows.output("fit")}, name=f"depth-{depth}") for depth in (1, 3)]
validation = Evaluation(rows.output("validation"), label="is_fraud", exclude=NOT_FEATURES, name="validation")
test = Evaluation(
    DATA["test"], label="is_fraud", exclude=NOT_FEATURES, metrics={"cost": Metric(cost, better="lower")}
)
release = Release(
    Best(models, by=validation.metric("pr_auc")),
    gate=[
        Gate(test.metric("pr_auc"), beat_live="higher"),
        Gate(test.metric("recall", at_precision=0.5), minimum=0.2),
        Gate(test.metric("cost"), beat_live="lower", margin=-1),
        Gate(test.metric("pr_auc"), by="region", beat_live="higher", margin=-0.05),
    ],
    serving=Serving("ml.m5.large", data_capture=DataCapture()),
)
pipeline = GraphPipeline(release, pipeline_name="fraud")
