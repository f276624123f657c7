"""Puts each prediction beside its row, in files that are named as the input's."""

from __future__ import annotations

import csv
import json
import os
import sys
from pathlib import Path
from typing import Any

from model_replies import reply_rows
from table_files import BadData, as_json

_NOT_FINITE = ("nan", "inf", "infinity")


def join_rows(kept: Path, predictions: Path, output: Path, *, keep_input: bool) -> int:
    count = 0
    for path in sorted(kept.glob("part-*.json")):
        part = json.loads(path.read_text())
        files = sorted(predictions.glob(f"{path.stem}.*"))
        replies = "\n".join(each.read_text(encoding="utf-8") for each in files)
        predicted = reply_rows(replies, len(part["rows"]))
        _check_finite(predicted, part)
        names = (part["names"] if keep_input else []) if part["names"] else None
        rows = part["rows"] if keep_input else [[]] * len(predicted)
        target = output / part["file"].removesuffix(".gz")
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("a", encoding="utf-8", newline="") as file:
            write = _write_json_lines if part["is_json"] else _write_csv
            write(file, names, rows, predicted)
        count += len(rows)
    return count


def _check_finite(predicted: list[list[Any]], part: dict[str, Any]) -> None:
    for n, values in enumerate(predicted):
        if any(value is None or str(value).strip().lstrip("+-").lower() in _NOT_FINITE for value in values):
            raise BadData(
                f"The model's prediction for line {part['lines'][n]} of {part['file']} is "
                f"{', '.join(map(str, values))[:100]}. The row is: {', '.join(map(str, part['rows'][n]))[:200]}."
            )


def _write_csv(file: Any, names: list[str] | None, rows: list[Any], predicted: list[list[Any]]) -> None:
    writer, width = csv.writer(file, lineterminator="\n"), len(predicted[0])
    if names is not None and file.tell() == 0:
        name = _free_name(names)
        writer.writerow(names + ([name] if width == 1 else [f"{name}_{n}" for n in range(width)]))
    writer.writerows(row + predicted[n] for n, row in enumerate(rows))


def _write_json_lines(
    file: Any, names: list[str] | None, rows: list[Any], predicted: list[list[Any]]
) -> None:
    name = _free_name(names or [])
    for n, row in enumerate(rows):
        values = [as_json(value) for value in predicted[n]]
        record = {(names[k] if names else str(k)): cell for k, cell in enumerate(row)}
        file.write(json.dumps({**record, name: values[0] if len(values) == 1 else values}) + "\n")


def _free_name(names: list[str]) -> str:
    """Rows that were scored before have a column called `prediction` already."""
    name = "prediction"
    while name in names or f"{name}_0" in names:
        name = f"new_{name}"
    return name


def main() -> None:
    kept, predictions = Path(os.environ["SM_CHANNEL_ROWS"]), Path(os.environ["SM_CHANNEL_PREDICTIONS"])
    try:
        count = join_rows(
            kept, predictions, Path(os.environ["SM_OUTPUT_SCORES"]), keep_input="--keep-input" in sys.argv
        )
    except BadData as error:
        sys.exit(str(error))
    print(f"{count:,} rows")


if __name__ == "__main__":
    main()
