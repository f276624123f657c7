"""A preprocessor in front of a model: the endpoint takes a raw row, such as `31,basic,2`, and says who will leave."""

import random
from pathlib import Path

from pipelines import InferencePipeline, Serving, SmokeTest, TrainingJob

HERE = Path(__file__).parent
DATA = HERE / "data" / "customers.csv"


def write_data() -> None:
    """Made-up customers. A row is whether they left, their months with us, their plan and their complaints."""
    chance, rows = random.Random(0), []
    for _ in range(1000):
        months, plan, complaints = (
            chance.randint(1, 60),
            chance.choice(["basic", "plus"]),
            chance.randint(0, 6),
        )
        unrest = complaints - months / 12 + 2 * (plan == "basic") + chance.gauss(0, 0.5)
        rows.append(f"{int(unrest > 1.5)},{months},{plan},{complaints}\n")
    DATA.parent.mkdir(exist_ok=True)
    DATA.write_text("".join(rows))


if not DATA.exists():
    write_data()

pipeline = InferencePipeline(
    TrainingJob.from_script(HERE / "preprocess.py", framework="sklearn", version="1.9-0"),
    TrainingJob.from_script(
        HERE / "train.py", framework="sklearn", version="1.9-0", metrics={"accuracy": r"\baccuracy=(\S+)"}
    ),
    inputs={"train": DATA.parent},
    pipeline_name="churn",
    serving=Serving("ml.m5.large", smoke_test=SmokeTest("2,basic,6", "text/csv", expect="1")),
)
