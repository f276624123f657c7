"""A pipeline whose job streams its data: gzipped RecordIO shards, in a new order each epoch."""

import gzip
from pathlib import Path
from typing import IO, cast

from pipelines import Serving, TrainingJob, TrainingPipeline, recordio

HERE = Path(__file__).parent
DATA = HERE / "data"
SHARDS = [*(DATA / "train" / f"{number}.rec.gz" for number in range(8)), DATA / "validation" / "0.rec.gz"]


def write_data() -> None:
    """Deal out the digits that come with scikit-learn."""
    from sklearn.datasets import load_digits

    records = [
        bytes([label, *map(int, pixels)]) for pixels, label in zip(*load_digits(return_X_y=True), strict=True)
    ]
    for number, path in enumerate(SHARDS):
        path.parent.mkdir(parents=True, exist_ok=True)
        with gzip.GzipFile(path, "wb", mtime=0) as file:
            recordio.write(cast(IO[bytes], file), records[number :: len(SHARDS)])


if not all(path.exists() for path in SHARDS):
    write_data()

job = TrainingJob.from_script(
    HERE / "train.py",
    framework="sklearn",
    version="1.9-0",
    dependencies=[recordio.__file__],
    input_mode="Pipe",
    hyperparameters={"learning_rate": 0.01, "epochs": 10},
    metrics={"accuracy": r"\baccuracy=(\S+)"},
)
pipeline = TrainingPipeline(
    job,
    inputs={
        "train": {"DataSource": DATA / "train", "CompressionType": "Gzip", "ShuffleConfig": {"Seed": 1}},
        "validation": {"DataSource": DATA / "validation", "CompressionType": "Gzip"},
    },
    pipeline_name="pipe-mode",
    serving=Serving(instance_type="ml.m5.large"),
)
