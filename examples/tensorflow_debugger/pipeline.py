"""A ladder of repairs on SageMaker Debugger's ExplodingTensor, for accounts that still have Debugger.

Only AWS can evaluate the rule, and only images before TensorFlow 2.6 are sure to hook into Keras by themselves.
"""

from pathlib import Path

from pipelines import RetrainingPipeline, TrainingJob
from pipelines.rules import Debugger, Scale, Set

job = TrainingJob.from_script(
    Path(__file__).with_name("train.py"),
    framework="tensorflow",
    version="2.5.1",
    instance_type="ml.m5.xlarge",
    hyperparameters={
        "warmup_learning_rate": 0.02,
        "learning_rate": 0.0015,
        "add_batch_norm": 0,
        "epochs": 20,
    },
    metrics={"accuracy": r"\baccuracy=(\S+)"},
)
ladder = [
    # The last step starts from 0.005.
    Scale("warmup_learning_rate", 0.5, limit=0.0025),
    Set("add_batch_norm", 1),
    Scale("learning_rate", 0.9, limit=0.001),
]
exploding = Debugger(
    "ExplodingTensor", ladder, tensor_regex=".*gradient", collections={"gradients": {"save_interval": 100}}
)
pipeline = RetrainingPipeline(job, pipeline_name="tensorflow-debugger", rules=[exploding], max_attempts=10)
