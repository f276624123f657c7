"""Makes up card payments, and exports of them that are broken in the usual ways. No row is a real person's."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

DATA = Path(__file__).parent / "data"

BREAKAGES: dict[str, Callable[[Any], Any]] = {
    "in cents": lambda rows: rows.assign(amount=rows.amount * 100),
    "with no amounts": lambda rows: rows.assign(amount=np.nan),
    "with the label in a column": lambda rows: rows.assign(declines=rows.is_fraud),
    "in another order": lambda rows: rows[["hour", *rows.columns.drop("hour")]],
    "tested on its training rows": lambda rows: pd.concat([rows[: len(rows) // 2]] * 2),
}


def payments(month: int, count: int = 20_000) -> Any:
    """About 2% are fraud. In month 1 that is large payments at night. From month 2 on it is those from new accounts."""
    random = np.random.default_rng(month)
    rows = pd.DataFrame(
        {
            "txn_id": [f"t{month}-{n}" for n in range(count)],
            "region": random.choice(["north", "south", "east", "west"], count, p=[0.4, 0.3, 0.2, 0.1]),
            "amount": random.lognormal(3.4 + 0.2 * month, 1, count).round(2),
            "hour": random.integers(24, size=count),
            "distance_km": random.exponential(20, count).round(1),
            "account_days": random.integers(1, 2000, count),
            "declines": random.poisson(0.3, count),
        }
    )
    cause = (
        1.6 * (np.log(rows.amount) - 3.6) + 2.5 * (rows.hour < 5)
        if month == 1
        else 5.5 * (rows.account_days < 150)
    )
    risk = -8.5 + cause + 0.05 * rows.distance_km + 1.2 * rows.declines
    return rows.assign(is_fraud=random.random(count) < 1 / (1 + np.exp(-risk))).astype({"is_fraud": int})


def export(month: int, breakage: str | None = None, folder: Path = DATA) -> dict[str, Path]:
    """Writes half of the rows to train on, and half to test on. Gives a run's `inputs`."""
    rows = BREAKAGES[breakage](payments(month)) if breakage else payments(month)
    inputs = {}
    for name, part in (("train", rows[: len(rows) // 2]), ("test", rows[len(rows) // 2 :])):
        inputs[name] = folder / f"{month} {breakage or 'sound'}".replace(" ", "-") / name
        if not (path := inputs[name] / "payments.parquet").exists():
            inputs[name].mkdir(parents=True, exist_ok=True)
            part.to_parquet(path)
    return inputs
