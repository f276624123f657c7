"""Fine-tunes a small model from huggingface.co. The first attempt's learning rate is too high to learn anything."""

from pathlib import Path

from examples.fine_tune.tickets import write_data
from pipelines import Gate, RetrainingPipeline, Serving, SmokeTest, TrainingJob

HERE = Path(__file__).parent
DATA = HERE / "data"

if not (DATA / "validation" / "tickets.csv").exists():
    write_data(DATA)

job = TrainingJob.from_script(
    HERE / "train.py",
    framework="huggingface",
    version="5.3.0",
    serving_version="5.5.3",
    instance_type="ml.g5.xlarge",
    distribution="torchrun",
    keep_alive=600,
    hyperparameters={"model_name": "sentence-transformers/all-MiniLM-L6-v2", "learning_rate": 0.01},
    metrics={"accuracy": r"'eval_accuracy': '?([^,'}]+)"},
)
smoke_test = SmokeTest('{"inputs": "I was charged twice."}', "application/json", "billing")
pipeline = RetrainingPipeline(
    job,
    inputs={"train": DATA / "train", "validation": DATA / "validation"},
    pipeline_name="fine-tune",
    gate=Gate("accuracy", minimum=0.85),
    serving=Serving("ml.m5.xlarge", smoke_test=smoke_test),
)
