"""Splits an evaluation's data into the requests that a model is sent, and the labels that it never sees."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from cells import NO_LABEL, as_numbers, is_missing
from labels import MOST_CLASSES, MOST_SLICES, distinct
from own_job import BadData, listed
from request_files import Request, Requests
from table_files import CSV, Chunk, Sample, Table, data_files

_MOST_SAMPLED, _FEWEST_SAMPLED, _SAMPLED_CELLS = 30_000, 3000, 600_000


class Split(NamedTuple):
    rows: int
    profile: Any
    """A sample of the rows as text: the features, and then the label. Files have their hash as their one feature.

    Its metadata has the sizes of the `slices`.
    """
    names: list[str] | None
    """Of the columns that the model is sent."""
    hint: str | None
    sent: list[int]
    """Where those lie among the `width` columns of the files."""
    width: int


def split_rows(data: Path, features: Path, stored: Path, settings: Mapping[str, Any]) -> Split:
    """Writes the requests to `features`, and what the metrics need to `stored`."""
    roles = {role: settings[role] for role in ("label", "group") if settings.get(role) is not None}
    roles |= {f"by {column}": column for column in settings.get("by", ())}
    exclude = settings.get("exclude", ())
    is_named = any(isinstance(each, str) for each in (*roles.values(), *exclude))
    table = Table(data, {**settings, "header": True} if is_named else settings)
    if table.is_empty:
        raise BadData("The data has no rows.")
    indexes = {role: table.index_of(column, role.split()[0]) for role, column in roles.items()}
    unsent = [n for role, n in indexes.items() if role in ("label", "group")]
    if not (sent := table.columns_but([*unsent, *(table.index_of(each, "excluded") for each in exclude)])):
        raise BadData("The rows have no column left beside the label, so a model has nothing to read.")
    names = table.names and [table.names[n] for n in sent]
    requests = Requests(features, settings["content_type"], sent, names)
    sample = Sample(min(_MOST_SAMPLED, max(_FEWEST_SAMPLED, _SAMPLED_CELLS // len(sent))))
    known, whole, widths = [], [], set()
    for chunk in filter(len, map(Chunk.without_empty_rows, table)):
        known.append(pa.table({role: _role(chunk, n, role) for role, n in indexes.items()}))
        columns = requests.write(chunk, "rows")
        widths.add(len(columns))
        if len(widths) > 1:
            raise BadData(f"The lists in {chunk.file} differ in length from those before them.")
        label = table.names[indexes["label"]] if table.names else "label"
        sample.add(pa.table(columns | {label: known[-1]["label"]}))
        whole += [all_columns(chunk)] if settings.get("keeps_rows") else []
    if not known:
        raise BadData("The data has no rows.")
    if whole:
        pq.write_table(joined(whole), stored / "rows.parquet")
    _store(stored, roles_of_rows := pa.concat_tables(known), requests.written, names)
    profile = sample.rows().replace_schema_metadata({"slices": json.dumps(_slice_sizes(roles_of_rows))})
    return Split(sample.count, profile, names, requests.hint, sent, table.width)


def split_files(data: Path, features: Path, stored: Path, settings: Mapping[str, Any]) -> Split:
    """Each file is a request, and its label is the name of its subfolder."""
    files = [path.relative_to(data) for path in data_files(data)]
    if loose := [each for each in files if len(each.parts) == 1 or not (data / each).stat().st_size]:
        raise BadData(
            f"{loose[0]} is empty, or lies in no subfolder. Put each file into one that names its class."
        )
    if len(classes := sorted({each.parts[0] for each in files})) < 2:
        raise BadData(
            f"The data needs a subfolder for each of two or more classes. It has: {listed(classes)}."
        )
    for each in files:
        (features / each).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(data / each, features / each)
    labels, paths = [each.parts[0] for each in files], [each.as_posix() for each in files]
    if settings.get("keeps_rows"):
        pq.write_table(pa.table({"file": paths, "folder": labels}), stored / "rows.parquet")
    known = pa.table({"label": labels} | {f"by {each}": labels for each in settings.get("by", ())})
    _store(stored, known, [Request(each, 1, 1) for each in paths], None)
    profile = pa.table({"file": [file_hash(data / each) for each in files], "folder": labels})
    return Split(len(files), profile, None, None, [0], 2)


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def slice_names(text: Any) -> Any:
    return pc.utf8_slice_codeunits(text.fill_null(""), 0, 60)


def check_slices(role: str, names: Any) -> None:
    if (count := len(names.unique())) > MOST_SLICES:
        raise BadData(
            f"A gate is {role}, which has {count:,} values, and can have {MOST_SLICES} slices. Give a column "
            "with fewer."
        )


def _store(folder: Path, known: Any, requests: list[Request], names: list[str] | None) -> None:
    for role in known.column_names:
        if role.startswith("by "):
            check_slices(role, known[role])
    pq.write_table(known, folder / "labels.parquet")
    (folder / "requests.json").write_text(json.dumps(requests))
    (folder / "columns.json").write_text(json.dumps(names))


def _slice_sizes(known: Any) -> dict[str, dict[str, dict[str, int]]]:
    """For each column that a gate slices by, and each of its values, how many rows each class has."""
    sizes: dict[str, dict[str, dict[str, int]]] = {}
    for role in (each for each in known.column_names if each.startswith("by ")):
        (values, value), (classes, label) = (
            distinct(known[each].combine_chunks()) for each in (role, "label")
        )
        if len(classes) > MOST_CLASSES:
            classes, label = [""], 0 * label
        counts = np.bincount(value * len(classes) + label, minlength=len(values) * len(classes))
        rows = counts.reshape(len(values), -1).tolist()
        sizes[role.removeprefix("by ")] = {
            name: dict(zip(classes, row, strict=True)) for name, row in zip(values, rows, strict=True)
        }
    return sizes


def _role(chunk: Chunk, n: int, role: str) -> Any:
    """Groups and slices are names, so only a label is read as a number."""
    text = chunk.text(n) if role == "label" else chunk.names(n)
    if role.startswith("by "):
        return slice_names(text)
    values = text.unique()
    is_nested = pa.types.is_nested(chunk.cells[n].type)
    if is_nested or is_missing(values, NO_LABEL).any():
        row = 0 if is_nested else int(is_missing(text, NO_LABEL).argmax())
        raise BadData(f"{chunk.place(row)} has no {role}, but {text[row].as_py() or ''!r:.100}.")
    return text


def all_columns(chunk: Chunk) -> Any:
    def plain(n: int) -> Any:
        try:
            return chunk.text(n)
        except BadData:
            return chunk.column(n)

    if chunk.kind != CSV:
        return chunk.cells.replace_schema_metadata()
    return pa.table(
        [plain(n) for n in range(chunk.cells.num_columns)], chunk.cells.column_names, metadata={CSV: ""}
    )


def joined(tables: list[Any]) -> Any:
    """For the user's own metrics. A CSV column becomes numbers if that changes none of its cells, as it would 007."""
    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise BadData(f"The files differ in the type of a column: {error!s:.300}") from None
    if not table.schema.metadata:
        return table
    columns = {}
    for name in table.column_names:
        text = table[name].combine_chunks()
        numbers, missing = as_numbers(text), is_missing(text)
        is_code = pc.any(pc.match_substring_regex(text, r"^(0\d+|\d{16,})$")).as_py()
        if set(text.unique().to_pylist()) <= {"True", "False", "true", "false", "TRUE", "FALSE"}:
            columns[name] = text.cast(pa.bool_())
        elif is_code or (np.isnan(numbers) & ~missing).any():
            columns[name] = text
        else:
            is_whole = not (numbers % 1).any() and np.abs(numbers).max() < 2**53
            columns[name] = numbers.astype(int) if is_whole else numbers
    return pa.table(columns)
