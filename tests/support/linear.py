"""A model whose prediction is `weight` times a row's first value. It refuses a row that is not numbers."""

import argparse
import json
import os
import time
from pathlib import Path

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--weight", type=float, default=1)
    weight = parser.parse_known_args()[0].weight
    Path(os.environ["SM_MODEL_DIR"], "weight.json").write_text(json.dumps(weight))
    print(f"accuracy={weight / 10}")


def model_fn(model_dir):
    return json.loads(Path(model_dir, "weight.json").read_text())


def input_fn(body, content_type):
    while os.path.exists(os.environ.get("WAIT_WHILE", "")):  # noqa: PTH110
        time.sleep(0.05)
    text = body.decode() if isinstance(body, bytes) else body
    return [[float(cell) for cell in line.split(",")] for line in text.splitlines()]


def predict_fn(rows, weight):
    return [weight * row[0] for row in rows]


def output_fn(predictions, accept):
    return "".join(f"{each:g}\n" for each in predictions)
