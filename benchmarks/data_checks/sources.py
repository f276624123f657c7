"""Tables to try the checks on. Each has its label in the column `y`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import datasets


def payments(random: Any, rows: int = 6000) -> Any:
    """Long tails, a sparse column, gaps, codes, and a label that is positive in 3% of rows."""
    amount, night = random.lognormal(3.5, 1.1, rows).round(2), random.random(rows) < 0.15
    distance, age = random.exponential(20, rows).round(1), random.integers(1, 3000, rows)
    risk = -5.4 + 1.1 * (np.log(amount) - 3.5) + 1.5 * night + 0.03 * distance - age / 3000
    columns = {
        "amount": amount,
        "fee": (0.3 + amount * random.uniform(0.01, 0.04, rows)).round(2),
        "night": night.astype(int),
        "distance": np.where(random.random(rows) < 0.05, np.nan, distance),
        "account_days": age,
        "refunded": np.where(random.random(rows) < 0.08, random.lognormal(3, 1, rows).round(2), 0),
        "channel": random.choice(["web", "app", "shop"], rows, p=[0.5, 0.3, 0.2]),
    }
    return pd.DataFrame(columns | {"y": (random.random(rows) < expit(risk)).astype(int)})


def customers(random: Any, rows: int = 6000) -> Any:
    """Mostly categories and counts, with a set of 200 codes."""
    plan, store = random.choice(3, rows, p=[0.6, 0.3, 0.1]), random.zipf(1.3, rows) % 200
    months, complaints = random.integers(1, 61, rows), random.poisson(1, rows)
    risk = -1 - 0.9 * plan + 0.8 * complaints - (months - 30) / 20 + random.normal(0, 0.8, 200)[store]
    columns = {
        "plan": np.array(["basic", "plus", "family"])[plan],
        "store": [f"s{each}" for each in store],
        "months": months,
        "complaints": complaints,
        "bill": (30 + 15 * plan + random.normal(0, 8, rows)).round(2),
        "price": np.array([9.99, 19.99, 29.99])[plan],
    }
    return pd.DataFrame(columns | {"y": (random.random(rows) < expit(risk)).astype(int)})


def houses(random: Any, rows: int = 6000) -> Any:
    """A regression, with related columns."""
    area, year = random.lognormal(4.5, 0.4, rows).round(), random.integers(1900, 2026, rows)
    district, to_centre = random.integers(12, size=rows), random.gamma(2, 4, rows).round(1)
    price = (
        area * (3000 + 150 * district - 60 * to_centre + 5 * (year - 1960)) * random.lognormal(0, 0.2, rows)
    )
    columns = {
        "area": area,
        "rooms": np.maximum(1, area / 25 + random.normal(0, 0.7, rows)).round(),
        "year": year,
        "district": [f"d{each}" for each in district],
        "to_centre": to_centre,
    }
    return pd.DataFrame(columns | {"y": price.round(-3)})


def _bundled(load: Callable[..., Any], **options: Any) -> Callable[[Any], Any]:
    return lambda random: load(as_frame=True, **options).frame.rename(columns={"target": "y"})


SOURCES: dict[str, Callable[[Any], Any]] = {
    "payments": payments,
    "customers": customers,
    "houses": houses,
    "breast cancer (real)": _bundled(datasets.load_breast_cancer),
    "diabetes (real)": _bundled(datasets.load_diabetes, scaled=False),
    "digits (real)": _bundled(datasets.load_digits),
}
