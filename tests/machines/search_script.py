"""Trains nothing: its loss falls furthest at a rate of 0.001, and a rate above 1 gives NaN."""

import argparse
import math
import os
from pathlib import Path


def model_fn(model_dir):
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--learning_rate", type=float)
    parser.add_argument("--floor", type=float, default=0.5)
    parser.add_argument("--crash_below", type=float, default=0)
    parser.add_argument("--lines", type=int, default=20)
    args, _ = parser.parse_known_args()
    if args.learning_rate < args.crash_below:
        raise ValueError("the rate is too small")
    end = min(args.floor + 0.4 * abs(math.log10(args.learning_rate / 0.001)), 2.3)
    for epoch in range(args.lines):
        loss = math.nan if args.learning_rate > 1 else end + (2.3 - end) / 2**epoch
        print(f"epoch {epoch + 1} loss={loss:.4f} val_loss={loss:.4f}")
    Path(os.environ["SM_MODEL_DIR"], "model").write_text("weights")
