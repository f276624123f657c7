"""Works out the intervals for the scores that a user's script gave each row, and writes `evaluation.json`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from cells import as_numbers
from evaluation_scores import NotScored, RowScores
from labels import MOST_SLICES, distinct
from own_job import BadData, arguments, channel, listed, output, run
from table_files import Table

_FILE = "scores.jsonl"


def evaluate(folders: dict[str, Path], settings: dict[str, Any]) -> dict[str, Any]:
    """As `evaluation_metrics_script.evaluate`. The score of a metric that the rows lack is None."""
    try:
        tables = {whose: _columns(whose, folder) for whose, folder in folders.items()}
        own, wanted = tables["candidate"], settings["metrics"]
        if not (names := {each["metric"] for each in wanted} & own.keys()):
            raise NotScored(
                "candidate", f"{_FILE} has the keys {listed(own)}. Name each score after its metric."
            )
        models = {
            whose: {name: _numbers(whose, table, name) for name in names} for whose, table in tables.items()
        }
        rows = {len(each) for model in models.values() for each in model.values()}
        if len(rows) > 1:
            raise NotScored(
                "live", f"The two models' {_FILE} have {listed(rows)} lines. Write one for each row."
            )
        scores = RowScores(models, distinct(own["group"].fill_null(""))[1] if "group" in own else None)
        found = [
            scores.of_gate(each, _slices(own, each.get("by"))) if each["metric"] in names else None
            for each in wanted
        ]
    except NotScored as error:
        return {"rows": None, "scores": [], "problem": str(error), "of": error.whose}
    return {"rows": rows.pop(), "scores": found}


def _columns(whose: str, folder: Path) -> dict[str, Any]:
    try:
        table = Table(folder / _FILE, {})
        if table.is_empty:
            raise BadData(f"The script wrote no rows to {_FILE}.")
        chunks = [[chunk.text(n) for n in range(table.width)] for chunk in table]
    except BadData as error:
        raise NotScored(whose, error) from None
    return dict(zip(table.names or (), map(pa.concat_arrays, zip(*chunks, strict=True)), strict=True))


def _numbers(whose: str, table: dict[str, Any], name: str) -> Any:
    numbers = as_numbers(table[name]) if name in table else np.array([np.nan])
    if np.isnan(numbers).any():
        raise NotScored(
            whose, f"Row {np.isnan(numbers).argmax() + 1} of {_FILE} has no finite number for {name}."
        )
    return numbers


def _slices(table: dict[str, Any], key: str | None) -> tuple[list[str], Any] | None:
    if key is None:
        return None
    if key not in table or len(table[key].unique()) > MOST_SLICES:
        raise NotScored(
            "candidate", f"A gate is by {key}, so {_FILE} needs that key, with up to {MOST_SLICES} values."
        )
    return distinct(table[key].fill_null(""))


def main() -> None:
    folders = {whose: channel(whose) for whose in ("candidate", "live")}
    # Where no model is live, the candidate's scores stand in for that input, and the judge drops the comparison.
    report = json.dumps(evaluate(folders, arguments()))
    (output("evaluation") / "evaluation.json").write_text(report)
    print(report)


if __name__ == "__main__":
    run(main)
