"""Reads labels that came after their predictions: a table, or Model Monitor's ground-truth lines."""

import json
import re
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from captured_requests import decoded
from cells import NO_LABEL, as_name, as_numbers, as_text, column_of, is_missing
from evaluation_rows import all_columns, joined, slice_names
from own_job import BadData
from past_predictions import INFERENCE_ID
from table_files import Chunk, Table

ROW = "row"
"""The column that says which row of a request a label is for."""

Key = str | tuple[str, int]
"""A row's key, or the id of a request of several rows and the row's place in it."""


class LateLabels:
    """`settings` has `label`, `on`, `group`, `by`, the options of a table, and when each file was `uploaded`."""

    def __init__(self, folder: Path, settings: Mapping[str, Any]) -> None:
        self._settings, on = settings, settings["on"]
        is_named = any(isinstance(each, str) for each in (on, settings["label"]))
        self._table = table = Table(folder, {**settings, "header": True} if is_named else settings)
        uploaded = settings.get("uploaded") or {}
        table.files = dict(sorted(table.files.items(), key=lambda each: uploaded.get(each[0], 0)))
        names = {re.sub("[ _-]", "", name.casefold()): n for n, name in enumerate(table.names or ())}
        self._is_ground_truth = "groundtruthdata" in names
        self._row = names.get(ROW) if on == INFERENCE_ID else None
        self.roles: dict[str, int] = {}
        """Where the key, the label, the group and those of the slices' columns lie that the labels have."""
        self.lacking: list[str | int] = [] if table.is_empty else list(settings["by"])
        """The other columns of slices."""
        self.count = 0
        if table.is_empty or self._is_ground_truth:
            if self._is_ground_truth and (settings["group"] is not None or settings["functions"]):
                raise BadData("Ground-truth lines have no columns for a group or a Metric. Give a table.")
            return
        if settings["label"] is None:
            raise BadData("The labels are a table. Give the QualityPipeline label=..., their column.")
        on = names.get("inferenceid", on) if on == INFERENCE_ID else on
        given = {"key": on, "label": settings["label"], "group": settings["group"]}
        self.roles = {role: table.index_of(each, role) for role, each in given.items() if each is not None}
        if self.roles["key"] == self.roles["label"]:
            raise BadData("The key and the label are the same column. Give two.")
        present = {name.casefold() for name in table.names or ()}
        self.lacking = [
            each for each in self.lacking if isinstance(each, str) and each.casefold() not in present
        ]
        self.roles |= {
            f"by {by}": table.index_of(by, "slice") for by in settings["by"] if by not in self.lacking
        }

    def join(self, wanted: Container[Key]) -> tuple[dict[Key, int], Any, Any]:
        """For each of the `wanted` keys that has a label, the row of its last one in two tables.

        The first has a column for each role but the key. The second has all columns, if a `Metric` needs them.
        """
        found: dict[Key, int] = {}
        kept, whole, count, first_row = [], [], 0, np.inf
        for chunk in filter(len, self._table):
            keys, rows, roles = self._ground_truth(chunk) if self._is_ground_truth else self._columns(chunk)
            taken: list[int] = []
            for n in np.flatnonzero(~is_missing(roles["label"], NO_LABEL)).tolist():
                self.count, key = self.count + 1, as_name(keys[n])
                for each in (key, (key, rows[n])) if rows else (key,):
                    if each in wanted:
                        found[each] = count + len(taken)  # type: ignore[index]
                        taken.append(n)
                        first_row = min(first_row, each[1]) if isinstance(each, tuple) else first_row
            places, count = np.array(taken, int), count + len(taken)
            kept.append(pa.table(roles).take(places))
            whole += [all_columns(chunk).take(places)] if self._settings["functions"] else []
        if first_row == 1:
            raise BadData(f"The column {ROW} starts at 1. It must count the rows of a request from 0.")
        return found, kept and pa.concat_tables(kept), whole and joined(whole)

    def _columns(self, chunk: Chunk) -> tuple[list[Any], list[Any] | None, dict[str, Any]]:
        label = self.roles["label"]
        if pa.types.is_nested(chunk.cells[label].type):
            raise BadData(f"{chunk.place(0, label)} has several values, and a label is one.")
        roles = {role: chunk.names(n) for role, n in self.roles.items() if role != "label"}
        roles |= {role: slice_names(each) for role, each in roles.items() if role.startswith("by ")}
        keys = roles.pop("key").to_pylist()
        # 1.0 finds the key that has 1.
        rows = None if self._row is None else as_numbers(chunk.text(self._row)).tolist()
        return keys, rows, roles | {"label": chunk.text(label)}

    def _ground_truth(self, chunk: Chunk) -> tuple[list[Any], list[Any] | None, dict[str, Any]]:
        found = []
        for n, line in enumerate(chunk.original):
            try:
                record = json.loads(line)
                key = record["eventMetadata"]["eventId"]
                found += [(key, *each) for each in enumerate(self._values(record["groundTruthData"]))]
            except (ValueError, LookupError, TypeError, AttributeError):
                raise BadData(
                    f"{chunk.place(n)} is no ground-truth line, with an eventMetadata.eventId and a label in "
                    "groundTruthData. Where that is an object with several keys, give the label's as label=...."
                ) from None
        keys, rows, labels = ([each[n] for each in found] for n in range(3))
        return keys, rows, {"label": as_text(column_of(labels))}

    def _values(self, truth: dict[str, Any]) -> Iterator[Any]:
        """One for each row of the request."""
        text = decoded(truth | {"data": str(truth["data"])})[1].decode().strip()
        if truth["encoding"] != "JSON" and not text.startswith(("[", "{")):
            # A row's label has no comma, so those of several rows may share a line.
            yield from (cell.strip() for line in text.splitlines() for cell in line.split(","))
            return
        document = json.loads(text) if isinstance(truth["data"], str) else truth["data"]
        for each in document if isinstance(document, list) else [document]:
            if isinstance(each, dict | list):
                values = list(each.values()) if isinstance(each, dict) else each
                (value,) = values if len(values) == 1 else [each[self._settings["label"]]]
                yield value
            else:
                yield each
