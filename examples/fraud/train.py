"""Trains boosted trees. The endpoint takes a payment's five numbers, and gives the chance that it is fraud."""

import argparse
import io
import os
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier


def main() -> None:
    import pandas as pd

    parser = argparse.ArgumentParser()
    parser.add_argument("--depth", type=int, default=3)
    depth = parser.parse_known_args()[0].depth
    rows = pd.read_parquet(os.environ["SM_CHANNEL_TRAIN"])
    model = HistGradientBoostingClassifier(max_depth=depth, max_iter=60, l2_regularization=5, random_state=0)
    model.fit(rows.drop(columns=["txn_id", "region", "is_fraud"]).to_numpy(), rows.is_fraud)
    joblib.dump(model, Path(os.environ["SM_MODEL_DIR"], "model.joblib"))


def model_fn(model_dir: str) -> Any:
    return joblib.load(Path(model_dir, "model.joblib"))


def input_fn(body: str, content_type: str) -> Any:
    """Unlike the image's default, it takes a single payment, and one with a gap."""
    return np.genfromtxt(io.StringIO(body), delimiter=",", ndmin=2)


def predict_fn(payments: Any, model: Any) -> Any:
    return model.predict_proba(payments)[:, 1]


if __name__ == "__main__":
    main()
