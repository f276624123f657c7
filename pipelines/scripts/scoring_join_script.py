"""Puts each prediction beside its row, in files that have the names and the formats of the input's."""

import csv
import json
import math
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from cells import as_json
from model_replies import read_replies
from own_job import BadData, channel, listed, output, read_json, run
from table_files import CSV, JSON_LINES, Chunk, Table

_NOT_FINITE = {None, *(sign + word for sign in ("", "-", "+") for word in ("nan", "inf", "infinity"))}

Scored = Iterable[tuple[Chunk, list[Any]]]


def join_rows(kept: Path, plans: Path, predictions: Path, scores: Path, *, keep_input: bool) -> int:
    """`kept` has this instance's share of the files. The other folders have those of all instances."""
    first, *others = every = [read_json(path) for path in sorted(plans.glob("*.json"))]
    for other in others:
        if other["sent"] != first["sent"]:
            raise BadData(
                f"{min(first['files'])} has the columns {listed(first['sent'])}, and {min(other['files'])} has "
                f"{listed(other['sent'])}. Give all files the same ones in the same order, or give instance_count=1."
            )
    requests = {file: own for plan in every for file, own in plan["files"].items()}
    example = next(read_replies(predictions, chain.from_iterable(requests.values())))[0]
    header = any(plan["options"]["header"] for plan in every)
    table, count = Table(kept, first["options"] | {"header": header}), 0
    for file, chunks in groupby(table, key=lambda chunk: chunk.file):
        start = next(chunks)
        replies = chain.from_iterable(read_replies(predictions, requests[file]))
        scored = (
            (chunk, _checked(chunk, list(islice(replies, len(chunk))))) for chunk in chain([start], chunks)
        )
        (target := scores / file.removesuffix(".gz")).parent.mkdir(parents=True, exist_ok=True)
        name = _free_name(table.names or [] if keep_input else [])
        columns = {suffix: name + suffix for suffix in _flat(example)}
        if start.kind == CSV:
            _write_csv(target, scored, table.names, columns, keep_input)
        elif start.kind == JSON_LINES:
            _write_json_lines(target, scored, name, keep_input)
        else:
            all_replies = chain([example], chain.from_iterable(read_replies(predictions, requests[file])))
            _write_parquet(target, scored, columns, _types(all_replies), keep_input)
        count += sum(rows for _, rows, _ in requests[file])
    return count


def _flat(prediction: Any) -> dict[str, Any]:
    """Each of its values, by what follows `prediction` in the name of its column."""
    if not isinstance(prediction, dict | list):
        return {"": prediction}
    parts = list(prediction.items() if isinstance(prediction, dict) else enumerate(prediction))
    if len(parts) == 1:
        return _flat(parts[0][1])
    return {f"_{key}{suffix}": value for key, part in parts for suffix, value in _flat(part).items()}


def _values(prediction: Any, columns: dict[str, str]) -> list[Any]:
    if (flat := _flat(prediction)).keys() != columns.keys():
        raise BadData(
            f"The model's predictions differ in their form. The first gives the columns {listed(columns.values())}, "
            f"and another is {prediction!r:.200}."
        )
    return [flat[each] for each in columns]


def _checked(chunk: Chunk, predicted: list[Any]) -> list[Any]:
    for n, prediction in enumerate(predicted):
        values = _flat(prediction).values()
        if any((each if each is None else str(each).strip().lower()) in _NOT_FINITE for each in values):
            row = [each[n].as_py() for each in chunk.cells.columns]
            raise BadData(
                f"{chunk.place(n)} got the prediction {listed(values, 100)}. The row is: {listed(row)}."
            )
    return predicted


def _write_csv(
    target: Path, scored: Scored, names: list[str] | None, columns: dict[str, str], keep: bool
) -> None:
    with target.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        if names:
            writer.writerow([*names * keep, *columns.values()])
        for chunk, predicted in scored:
            cells = [column.to_pylist() for column in chunk.cells.columns] if keep else []
            writer.writerows(
                [*row, *_values(each, columns)] for each, *row in zip(predicted, *cells, strict=True)
            )


def _write_json_lines(target: Path, scored: Scored, name: str, keep: bool) -> None:
    """A line stays as it is up to its last brace, so no number in it is rounded."""
    with target.open("w", encoding="utf-8", newline="") as file:
        for chunk, predicted in scored:
            for line, each in zip(chunk.original, predicted, strict=True):
                value = next(iter(each.values())) if isinstance(each, dict) and len(each) == 1 else each
                added = json.dumps(
                    {name: list(map(as_json, value)) if isinstance(value, list) else as_json(value)}
                )
                file.write(f"{line[:-1]}, {added[1:]}\n" if keep and line[1:-1].strip() else f"{added}\n")


def _write_parquet(
    target: Path, scored: Scored, columns: dict[str, str], types: list[Any], keep: bool
) -> None:
    def tables() -> Iterator[Any]:
        for chunk, predicted in scored:
            rows, table = [_values(each, columns) for each in predicted], chunk.original
            for n, (name, kind) in enumerate(zip(columns.values(), types, strict=True)):
                convert = float if kind == pa.float64() else str
                table = table.append_column(name, pa.array([convert(row[n]) for row in rows], kind))
            yield table if keep else table.select(list(columns.values())).replace_schema_metadata()

    first = next(rest := tables())
    with pq.ParquetWriter(target, first.schema) as writer:
        for table in chain([first], rest):
            writer.write_table(table)


def _types(predictions: Iterator[Any]) -> list[Any]:
    """A Parquet file needs them before its first row. A column with one word in it is text."""
    is_numeric = dict.fromkeys(first := _flat(next(predictions)), True)
    for flat in chain([first], map(_flat, predictions)):
        for key in is_numeric.keys() & flat.keys():
            value = as_json(flat[key])
            is_numeric[key] &= isinstance(value, int | float) and math.isfinite(value)
    return [pa.float64() if each else pa.string() for each in is_numeric.values()]


def _free_name(names: list[str]) -> str:
    """Rows that were scored before have a column called `prediction` already."""
    name = "prediction"
    while name in names or f"{name}_0" in names:
        name = f"new_{name}"
    return name


def main() -> None:
    folders = channel("rows"), channel("plans"), channel("predictions"), output("scores")
    print(f"{join_rows(*folders, keep_input='--keep-input' in sys.argv):,} rows")


if __name__ == "__main__":
    run(main)
