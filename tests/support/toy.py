"""A training and serving script that starts in milliseconds. Its hyperparameters choose how it behaves.

A `learning_rate` above 1 gives NaN, and one below 1e-4 learns nothing. The endpoint answers with its job's name,
and to a row such as `say,0.9` with that number.
"""

import argparse
import json
import os
import time
from pathlib import Path


def train():
    parser = argparse.ArgumentParser()
    parser.add_argument("--learning_rate", type=float, default=0.1)
    parser.add_argument("--accuracy", help="By default it is best at a rate of 0.1.")
    parser.add_argument("--linger", type=float, default=0, help="Seconds to stay after a NaN.")
    parser.add_argument("--sleep", type=float, default=0)
    parser.add_argument("--flaw", default="", choices=["", "crash", "silent", "load", "predict", "wrong"])
    args, _ = parser.parse_known_args()
    rate = args.learning_rate

    for step in range(1, 0 if args.flaw == "silent" else 41):
        loss = float("nan") if rate > 1 and step >= 3 else 2.3 if rate < 1e-4 else 2.3 / step
        print(f"epoch {step} loss={loss:.4f}")
    if args.flaw == "crash":
        raise ZeroDivisionError("the toy broke")
    time.sleep(args.sleep + (args.linger if rate > 1 else 0))
    print(f"accuracy={args.accuracy or (0.95 if 0.01 <= rate <= 0.3 else 0.6)}")
    model = {"job": os.environ["TRAINING_JOB_NAME"], "flaw": args.flaw}
    Path(os.environ["SM_MODEL_DIR"], "model.json").write_text(json.dumps(model))


def model_fn(model_dir):
    model = json.loads(Path(model_dir, "model.json").read_text())
    if model["flaw"] == "load":
        raise RuntimeError("the weights are unreadable")
    return model


def transform_fn(model, body, content_type, accept):
    if model["flaw"] == "predict":
        raise RuntimeError("the shapes do not match")
    rows = (body.decode(errors="replace") if isinstance(body, bytes) else body).splitlines()
    if rows and all(row.startswith("say,") for row in rows):
        return "".join(f"{row.removeprefix('say,')}\n" for row in rows), "text/csv"
    return ("nonsense" if model["flaw"] == "wrong" else f"ok {model['job']}"), "text/plain"


if __name__ == "__main__":
    train()
