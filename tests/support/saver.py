"""A script that saves and rotates checkpoints as Trainer does, and goes on saving after a NaN.

At a `learning_rate` above `unstable` it turns NaN at `nan_at`. It stands for a long job, so it first lingers until
its last checkpoint has been secured. It prints the rate that it really uses.
"""

import argparse
import json
import math
import os
import re
import shutil
import time
from pathlib import Path

parser = argparse.ArgumentParser()
for name, default in {"learning_rate": 0.1, "unstable": 0.08, "pause": 0}.items():
    parser.add_argument(f"--{name}", type=float, default=default)
for name, default in {"steps": 50, "nan_at": 0, "hang_at": 0}.items():
    parser.add_argument(f"--{name}", type=int, default=default)
parser.add_argument(
    "--flaw", default="", choices=["", "keeps_rate", "poisoned", "cannot_load", "never_loads"]
)
args, _ = parser.parse_known_args()

folder = Path(os.environ["SAGEMAKER_BASE_DIR"], "checkpoints")


def saved():
    return sorted(folder.glob("checkpoint-*"), key=lambda path: int(path.name.rpartition("-")[2]))


def linger(line):
    import boto3

    s3, wanted = (
        boto3.client("s3"),
        rf"{os.environ['TRAINING_JOB_NAME']}/secured/\d+/{saved()[-1].name}/weights",
    )
    while not re.search(wanted, str(s3.list_objects_v2(Bucket="pipelines-local", Prefix="long/models/"))):
        print(line)
        time.sleep(0.5)
    time.sleep(1.1)  # S3 tells the time to the second.
    print(line)
    time.sleep(0.1)


step, rate, weight = 0, args.learning_rate, 1.0
if args.flaw == "never_loads":
    for each in saved():
        shutil.rmtree(each)
if saved():
    assert args.flaw != "cannot_load"
    step, weight = json.loads((saved()[-1] / "weights.json").read_text())
    old_rate = json.loads((saved()[-1] / "optimizer.json").read_text())
    rate = old_rate if args.flaw == "keeps_rate" else rate
first = step
while (step := step + 1) <= args.steps:
    is_poisoned = args.flaw == "poisoned" and first and step > first + 1
    weight *= math.nan if (step == args.nan_at and rate > args.unstable) or is_poisoned else 0.93
    print(line := f"step {step} loss={2.3 * weight:.4f} lr={rate}")
    if step + 1 == args.nan_at and rate > args.unstable and not first:
        linger(line)
    if step % 2 == 0:
        (new := folder / f"checkpoint-{step}").mkdir()
        (new / "weights.json").write_text(json.dumps([step, round(weight, 4)]))
        print(f"saving {step}")
        time.sleep(args.pause)
        (new / "optimizer.json").write_text(json.dumps(rate))
        for old in saved()[:-2]:
            shutil.rmtree(old)
    time.sleep(600 if step == args.hang_at and not os.environ.get("NO_HANG") else 0.005)
Path(os.environ["SM_MODEL_DIR"], "model.json").write_text(json.dumps({"from": first, "weight": weight}))
