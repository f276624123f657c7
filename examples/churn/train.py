"""Trains boosted trees. The endpoint takes months, plus, bill and complaints, and gives the chance of leaving."""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
import xgboost


def read(channel: str) -> Any:
    rows = np.loadtxt(
        Path(os.environ[f"SM_CHANNEL_{channel.upper()}"], "rows.csv"), delimiter=",", skiprows=1
    )
    return xgboost.DMatrix(rows[:, 1:], label=rows[:, 0])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--eta", type=float, default=0.1)
    parser.add_argument("--max_depth", type=int, default=3)
    parser.add_argument("--num_round", type=int, default=80)
    args, _ = parser.parse_known_args()

    settings = {"objective": "binary:logistic", "eta": args.eta, "max_depth": args.max_depth}
    data = [(read(name), name) for name in ("train", "validation")]
    booster = xgboost.train({**settings, "eval_metric": "logloss"}, data[0][0], args.num_round, evals=data)
    booster.save_model(Path(os.environ["SM_MODEL_DIR"], "model.json"))


def model_fn(model_dir: str) -> Any:
    return xgboost.Booster(model_file=Path(model_dir, "model.json"))


if __name__ == "__main__":
    main()
