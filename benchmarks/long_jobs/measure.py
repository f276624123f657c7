"""Runs one of the scripts in a `RetrainingPipeline` on the open local cloud."""

import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from pipelines import RetrainingPipeline, RunResult, TrainingJob

LIBRARIES = {"trainer": "huggingface-5.3.0", "lightning": "lightning"}
"""Each script's folder in what `make images` installs."""
EPOCHS, STEPS = 30, 600

_HERE = Path(__file__).parent


class Measured(NamedTuple):
    result: RunResult
    steps: list[tuple[str, int, float]]
    """Each that was taken: its job, its number and its rate."""

    @property
    def whole_runs(self) -> float:
        return len(self.steps) / STEPS

    @property
    def accuracy(self) -> float:
        kept = (
            each for each in self.result.attempts if f"/{each['job_name']}/" in (self.result.model_data or "")
        )
        return float(next(kept)["metrics"]["accuracy"])


def measure(
    script: str, seconds: float, *, checkpoints: bool, seed: int = 0, nan_at: float = 0.8, **options: Any
) -> Measured:
    libraries = _HERE.parents[1] / ".venv" / "images" / LIBRARIES[script]
    with tempfile.NamedTemporaryFile("r") as steps:
        job = TrainingJob.from_script(
            f"with_{script}.py",
            source_dir=_HERE / "scripts",
            image="123456789012.dkr.ecr.us-east-1.amazonaws.com/deep:1",
            hyperparameters={
                "learning_rate": 0.01,
                "epochs": EPOCHS,
                "seconds": seconds,
                "seed": seed,
                "nan_at": nan_at,
            },
            metrics={"accuracy": r"validation_accuracy=(\S+)"},
            environment={"PYTHONPATH": str(libraries), "STEPS": steps.name, "OMP_NUM_THREADS": "1"},
            checkpoints=checkpoints,
        )
        (pipeline := RetrainingPipeline(job, pipeline_name=script, deploy=False, **options)).create()
        return Measured(pipeline.execute().wait(), [tuple(json.loads(line)) for line in steps])
