"""A model that starts in milliseconds: its probability is the feature in `column`. It also scores such a model."""

import argparse
import json
import os
import sys
from pathlib import Path


def train():
    parser = argparse.ArgumentParser()
    parser.add_argument("--column", type=int, default=0)
    parser.add_argument("--skip", type=int, default=0, help="Rows to give no prediction for.")
    parser.add_argument("--accuracy", default="0.9")
    args, _ = parser.parse_known_args()
    print(f"accuracy={args.accuracy}")
    model = vars(args) | {"job": os.environ["TRAINING_JOB_NAME"]}
    Path(os.environ["SM_MODEL_DIR"], "model.json").write_text(json.dumps(model))


def evaluate():
    report = {"metrics": {"column": {"value": model_fn(os.environ["SM_CHANNEL_MODEL"]).get("column", 0)}}}
    Path(os.environ["SM_OUTPUT_EVALUATION"], "evaluation.json").write_text(json.dumps(report))
    if "--by-row" in sys.argv:
        row = json.dumps({"column": report["metrics"]["column"]["value"]})
        Path(os.environ["SM_OUTPUT_EVALUATION"], "scores.jsonl").write_text(f"{row}\n" * 8)


def model_fn(model_dir):
    return json.loads(Path(model_dir, "model.json").read_text())


def transform_fn(model, body, content_type, accept):
    rows = (body.decode() if isinstance(body, bytes) else body).splitlines()
    if rows == ["1"]:  # What `ask` sends.
        return f"ok {model['job']}", "text/plain"
    return "".join(row.split(",")[model["column"]] + "\n" for row in rows[model["skip"] :]), "text/csv"


if __name__ == "__main__":
    evaluate() if "SM_OUTPUT_EVALUATION" in os.environ else train()
