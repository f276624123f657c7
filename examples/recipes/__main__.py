"""Trains a recipe whose data is on FSx for Lustre, on spot and then on demand. A folder stands in for the mount."""

from examples.digits.pipeline import HERE, TRAIN
from examples.recipes.pipeline import pipeline
from pipelines import FileSystem
from pipelines.local import LocalCloud

with LocalCloud() as cloud:
    cloud.add_file_system(TRAIN.parent.parent, tags={"Name": "scans"})
    pipeline.create()
    pipeline.recipes.put(
        "digits",
        HERE / "train.py",
        framework="sklearn",
        version="1.9-0",
        hyperparameters={"learning_rate": 0.1, "epochs": 50},
        metrics={"accuracy": r"\baccuracy=(\S+)"},
        inputs={"train": FileSystem("/train", tags={"Name": "scans"})},
    )
    for spot in (True, False):
        pipeline.execute(recipe="digits", spot=spot).wait()
    for record in pipeline.recipes.runs("digits", limit=2).records:
        assert record.result
        print(record.run, record.status, record.input, record.result.attempts[-1]["metrics"])
