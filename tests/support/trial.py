"""A trial whose accuracy is its `rate`. From a rate of 0.7 it diverges after it has printed that score."""

import argparse
import os
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--rate", type=float)
parser.add_argument("--then", default="nan loss", choices=["nan loss", "nan score", "crash"])
parser.add_argument("--linger", type=float, default=0)
args, _ = parser.parse_known_args()

for step in range(1, 11):
    print(f"epoch {step} loss={2 / step:.4f} accuracy={args.rate} cost={100 * args.rate}", flush=True)
if args.rate >= 0.7:
    assert args.then != "crash", "the trial broke"
    print("accuracy=nan" if args.then == "nan score" else "epoch 11 loss=nan", flush=True)
if args.rate >= 0.7 or args.rate < 0.05:
    time.sleep(args.linger)
Path(os.environ["SM_MODEL_DIR"], "rate").write_text(str(args.rate))
