"""Cleans the raw export, and splits it by customer into training, validation and test rows."""

import csv
import os
import statistics
import zlib
from pathlib import Path

HEADER = ["churned", "months", "plus", "bill", "complaints"]
PARTS = ["train"] * 6 + ["validation"] * 2 + ["test"] * 2


def main() -> None:
    customers = {}
    for path in sorted(Path(os.environ["SM_CHANNEL_RAW"]).glob("*.csv")):
        with path.open(encoding="utf-8-sig", newline="") as file:
            customers.update({row["customer"]: row for row in csv.DictReader(file)})

    # A hash keeps a customer in one part from week to week, so no model is tested on one that it trained on.
    part_of = {name: PARTS[zlib.crc32(name.encode()) % len(PARTS)] for name in customers}
    usual_bill = statistics.median(
        float(row["bill"]) for name, row in customers.items() if row["bill"] and part_of[name] == "train"
    )
    for part in dict.fromkeys(PARTS):
        rows = [clean(row, usual_bill) for name, row in customers.items() if part_of[name] == part]
        with Path(os.environ[f"SM_OUTPUT_{part.upper()}"], "rows.csv").open("w", newline="") as file:
            csv.writer(file).writerows([HEADER, *rows])
        print(f"{part}: {len(rows)} rows")


def clean(row: dict[str, str], usual_bill: float) -> list[object]:
    churned, plus = row["churned"] == "yes", row["plan"].lower() == "plus"
    return [int(churned), row["months"], int(plus), row["bill"] or usual_bill, row["complaints"]]


if __name__ == "__main__":
    main()
