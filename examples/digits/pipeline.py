"""A pipeline whose first attempt diverges: a learning rate of 100 is a thousand times too high."""

from pathlib import Path

from pipelines import RetrainingPipeline, Serving, TrainingJob
from pipelines.rules import ExplodingLoss, Scale

HERE = Path(__file__).parent
TRAIN = HERE / "data" / "train" / "digits.csv"
TEST = HERE / "data" / "test" / "digits.csv"


def write_data() -> None:
    """Split the digits that come with scikit-learn. A row is a label and 64 pixels."""
    import numpy as np
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    pixels, labels = load_digits(return_X_y=True)
    parts = train_test_split(np.column_stack([labels, pixels]), test_size=0.2, random_state=0)
    for path, rows in zip((TRAIN, TEST), parts, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, rows, fmt="%d", delimiter=",")


if not (TRAIN.exists() and TEST.exists()):
    write_data()

job = TrainingJob.from_script(
    HERE / "train.py",
    framework="sklearn",
    version="1.9-0",
    instance_type="ml.m5.large",
    hyperparameters={"learning_rate": 100, "epochs": 200},
    metrics={"accuracy": r"\baccuracy=(\S+)"},
)
pipeline = RetrainingPipeline(
    job,
    inputs={"train": TRAIN.parent},
    pipeline_name="digits",
    rules=[ExplodingLoss(repair=[Scale("learning_rate", 0.001, limit=1e-4)])],
    serving=Serving(instance_type="ml.m5.large"),
)
