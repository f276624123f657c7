"""What can happen to an export. Each function takes a table, a column and a generator, and gives the new table."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

Change = Callable[[Any, str, Any], Any]
"""It gives None if it does not apply to that column."""


def _numbers(change: Callable[[Any, Any], Any]) -> Change:
    return lambda rows, name, random: (
        rows.assign(**{name: change(rows[name], random)}) if name in numeric(rows) else None
    )


def _text(change: Callable[[Any, Any], Any]) -> Change:
    return lambda rows, name, random: (
        None if name in numeric(rows) else rows.assign(**{name: change(rows[name], random)})
    )


def numeric(rows: Any) -> list[str]:
    return [name for name in rows.select_dtypes("number") if name != "y"]


def _other(rows: Any, name: str, random: Any) -> str:
    return str(random.choice([each for each in numeric(rows) if each != name]))


def _values_swapped(rows: Any, name: str, random: Any) -> Any:
    other = _other(rows, name, random)
    return rows.assign(**{name: rows[other], other: rows[name]})


DESIGNED_ON: dict[str, Change] = {
    "In cents": _numbers(lambda column, _: column * 100),
    "In pounds for kilograms": _numbers(lambda column, _: column * 2.2),
    "With the other sign": _numbers(lambda column, _: -column),
    "-999 in a tenth of the rows": _numbers(
        lambda column, random: column.mask(random.random(len(column)) < 0.1, -999)
    ),
    "Empty": lambda rows, name, _: rows.assign(**{name: np.nan}),
    "All zeros": _numbers(lambda column, _: column * 0),
    "Replaced by the label": lambda rows, name, _: rows.assign(**{name: rows.y}),
    "Codes in capitals": _text(lambda column, _: column.str.upper()),
    "Labels slipped by a row": lambda rows, *_: rows.assign(y=np.roll(rows.y, 1)),
    "Values swapped with another column": _values_swapped,
    "Shuffled by a wrong join": lambda rows, name, random: rows.assign(
        **{name: random.permutation(rows[name].to_numpy())}
    ),
}

HELD_OUT: dict[str, Change] = {
    "Its logarithm": _numbers(lambda column, _: np.log1p(column.abs())),
    "Standardized": _numbers(lambda column, _: (column - column.mean()) / column.std()),
    "A third of the rows in thousands": _numbers(
        lambda column, random: column.mask(random.random(len(column)) < 1 / 3, column / 1000)
    ),
    "Only its first digit": _numbers(
        lambda column, _: column.map(lambda each: float(f"{each:e}".partition(".")[0]))
    ),
    "Overflowed in one byte": _numbers(lambda column, _: column % 256),
    "A running total": _numbers(lambda column, _: column.cumsum()),
    "Stale: each value stays for 50 rows": lambda rows, name, _: rows.assign(
        **{name: rows[name].to_numpy()[np.arange(len(rows)) // 50 * 50]}
    ),
    "With its unit, as text": _numbers(lambda column, _: column.astype(str) + " kg"),
    "Codes as numbers": _text(lambda column, _: pd.factorize(column)[0]),
    "Zero for the rows with a high label": lambda rows, name, _: (
        rows.assign(**{name: rows[name].mask(rows.y > rows.y.mean(), 0)}) if name in numeric(rows) else None
    ),
    "Labels in another coding": lambda rows, *_: rows.assign(y=rows.y.max() - rows.y),
}


def _shifted(rows: Any, name: str, random: Any) -> Any:
    by = random.uniform(0.5, 1.5) * random.choice([-1, 1]) * rows[name].std()
    return rows.assign(**{name: rows[name] + by})


def _other_rows(rows: Any, name: str, random: Any) -> Any:
    """Rows with high values become more common, so every related column and the label move too."""
    weights = np.exp(2 * rows[name].rank(pct=True).fillna(0.5))
    return rows.sample(frac=0.6, weights=weights, replace=True, random_state=random)


def _other_relation(rows: Any, name: str, random: Any) -> Any:
    """The labels are dealt out anew, by the column and as much noise."""
    score = pd.Series(rows[name].rank(pct=True).fillna(0.5) * 12**0.5 + random.normal(size=len(rows)))
    return rows.assign(y=np.sort(rows.y)[score.rank(method="first").astype(int) - 1])


def _if_numbers(change: Change) -> Change:
    return lambda rows, name, random: change(rows, name, random) if name in numeric(rows) else None


REAL: dict[str, Change] = {
    "A shift of 0.5 to 1.5 standard deviations": _if_numbers(_shifted),
    "A rise of 10% to 30%": _numbers(
        lambda column, random: (
            column * (1 + min(random.uniform(0.1, 0.3), 1.5 * column.std() / (column.mean() or 1)))
        )
    ),
    "Other rows are common": _if_numbers(_other_rows),
    "Another relation to the label": _if_numbers(_other_relation),
    "A new code in a fifth of the rows": _text(
        lambda column, random: column.mask(random.random(len(column)) < 0.2, "new")
    ),
}
