"""Makes up three exports of a subscription service's customers. No row is a real person's.

In week 1, those with many complaints leave. In week 2 the prices have gone up, and those with high bills do.
In week 5 the customers look as in week 2, but a rival courts the long-standing ones, and those leave.
"""

import csv
import math
import random
from pathlib import Path

DATA = Path(__file__).parent / "data"


def write_week(week: int, customers: int = 6000) -> Path:
    """Gives the week's folder. The file is as untidy as an export: mixed case, gaps and repeated rows."""
    chance, path = random.Random(week), DATA / f"week-{week}" / "customers.csv"
    if path.exists():
        return path.parent
    rows: list[list[object]] = [["customer", "months", "plan", "bill", "complaints", "churned"]]
    for number in range(customers):
        months, plan, complaints = (
            chance.randint(1, 60),
            chance.choice(["basic", "plus"]),
            chance.randint(0, 6),
        )
        bill = round(chance.gauss(30 + 20 * (plan == "plus") + 15 * (week > 1), 10), 2)
        cause = 1.5 * (complaints - 3) if week == 1 else 0.22 * (bill - 55)
        cause = 0.2 * (months - 30) if week == 5 else cause
        churned = chance.random() < 1 / (1 + math.exp(1 + (months - 30) / 20 - cause))
        plan = plan.title() if chance.random() < 0.1 else plan
        row = [f"c{week}-{number}", months, plan, "" if chance.random() < 0.02 else bill, complaints]
        rows += [[*row, "yes" if churned else "no"]] * (2 if chance.random() < 0.01 else 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path.parent
