"""A trial whose score rises with its `rate`. Above 0.7 it then diverges, in the way that `ending` names."""

import argparse
import os
from pathlib import Path

ENDINGS = {
    "NaN loss": ["epoch 11 loss=nan"],
    "infinite loss": ["epoch 11 loss=inf"],
    "growing loss": [f"epoch {10 + step} loss={10.0**step}" for step in range(1, 11)],
    "NaN score": ["score=nan"],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rate", type=float)
    parser.add_argument("--ending", choices=ENDINGS, default="NaN loss")
    args = parser.parse_args()
    for step in range(1, 11):
        print(f"epoch {step} loss={2 / step:.4f} score={args.rate}")
    print(*ENDINGS[args.ending] * (args.rate > 0.7), sep="\n")
    Path(os.environ["SM_MODEL_DIR"], "rate").write_text(str(args.rate))
