"""Learns from what the preprocessor made of the data: a label, and then numbers."""

import os
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn.linear_model import LogisticRegression


def main() -> None:
    # A batch transform adds ".out" to each file's name.
    files = sorted(Path(os.environ["SM_CHANNEL_TRAIN"]).glob("*.csv.out"))
    rows = np.concatenate([np.loadtxt(path, delimiter=",", ndmin=2) for path in files])
    train, held_out = np.split(rows, [len(rows) * 4 // 5])
    model = LogisticRegression().fit(train[:, 1:], train[:, 0].astype(int))
    print(f"accuracy={model.score(held_out[:, 1:], held_out[:, 0]):.4f}")
    joblib.dump(model, Path(os.environ["SM_MODEL_DIR"], "model.joblib"))


def model_fn(model_dir: str) -> Any:
    return joblib.load(Path(model_dir, "model.joblib"))


def predict_fn(rows: Any, model: Any) -> Any:
    return model.predict(np.atleast_2d(rows))


if __name__ == "__main__":
    main()
