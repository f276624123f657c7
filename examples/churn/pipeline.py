"""Raw CSV → split and clean → XGBoost → evaluation → gate → endpoint, on made-up customers."""

from pathlib import Path

from examples.churn.customers import write_week
from pipelines import (
    Autoscaling,
    DataCapture,
    Evaluation,
    Gate,
    ProcessingJob,
    RetrainingPipeline,
    Serving,
    SmokeTest,
    TrainingJob,
)

HERE = Path(__file__).parent
WEEK_1, WEEK_2 = write_week(1), write_week(2)

prepare = ProcessingJob.from_script(
    HERE / "prepare.py",
    framework="sklearn",
    version="1.9-0",
    inputs={"raw": WEEK_1},
    outputs=["train", "validation", "test"],
)
job = TrainingJob.from_script(
    HERE / "train.py",
    framework="xgboost",
    version="3.2-0",
    hyperparameters={"eta": 0.1, "max_depth": 3, "num_round": 80},
)
test = Evaluation(prepare.output("test"), label="churned")

pipeline = RetrainingPipeline(
    job,
    inputs={"train": prepare.output("train"), "validation": prepare.output("validation")},
    pipeline_name="customer-churn",
    gate=Gate(test.metric("auc"), minimum=0.8, beat_live="higher"),
    serving=Serving(
        "ml.m5.large",
        autoscaling=Autoscaling(1, 4),
        data_capture=DataCapture(100),
        smoke_test=SmokeTest("3,1,80,6", "text/csv", expect=r"0\.\d"),
    ),
    cache=True,
)
