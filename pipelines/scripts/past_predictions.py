"""Reads what a model has predicted, from captured requests or from a scoring's files, with the key of each row."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from captured_requests import Captured, decoded
from cells import MISSING, as_name
from labels import is_float
from model_replies import reply_rows
from own_job import BadData, listed
from predictions import SCORE_KEYS
from request_bodies import NotATable, table_in
from table_files import JSON_LINES, Chunk, Table

INFERENCE_ID = "inference_id"

_PREDICTION = re.compile(r"((?:new_)*prediction)(?:_(.+))?")


class Predicted(NamedTuple):
    key: str | None
    row: int | None
    """Its place in a request of several rows, where they all have that request's id as their key."""
    time: str
    reply: Any
    cells: list[str | None]
    """Of the further columns that were asked for."""


class CapturedPredictions(Captured[Predicted]):
    """`settings` has `start`, `end`, `on`, and the model's `columns` if they are known."""

    def __init__(self, folder: Path, settings: Mapping[str, Any], further: list[str | int]) -> None:
        super().__init__(folder, settings["start"])
        self._end = settings["end"]
        self._has_ids, self._known = settings["on"] == INFERENCE_ID, settings["columns"]
        self._wanted = [*([] if self._has_ids else [settings["on"]]), *further]
        self._names = self._known or [each for each in self._wanted if isinstance(each, str)]
        self.without_id = 0

    def _is_wanted(self, metadata: dict[str, str]) -> bool:
        is_test = metadata.get("inferenceId", "").startswith("pipelines-smoke-test-")
        return self._start <= metadata["inferenceTime"] <= self._end and not is_test

    def _read(self, halves: dict[str, Any], metadata: dict[str, str]) -> list[Predicted]:
        try:
            rows = table_in(*decoded(halves["endpointInput"]), self._names, len(self._known or ()) or None)
        except NotATable:
            if self._wanted:
                raise
            rows = [[]]  # Such as an image.
        if len(rows) > 1 and _is_header(*rows[:2]):
            rows = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
        reply, time = decoded(halves["endpointOutput"])[1], metadata["inferenceTime"]
        if len(rows) == 1 and not self._wanted and _are_texts(rows[0]):
            rows = _as_many_as_replies(rows[0], reply)
        replies = reply_rows(reply, len(rows)) if rows else []
        cells = [[as_name(self._cell(row, column)) for column in self._wanted] for row in rows]
        if not self._has_ids:
            return [
                Predicted(own[0], None, time, each, own[1:]) for each, own in zip(replies, cells, strict=True)
            ]
        # Model Monitor falls back on the event's id too.
        self.without_id += "inferenceId" not in metadata
        key = as_name(metadata.get("inferenceId") or metadata["eventId"])
        return [
            Predicted(key, n if len(rows) > 1 else None, time, each, cells[n])
            for n, each in enumerate(replies)
        ]

    def _cell(self, row: Any, column: str | int) -> Any:
        if not isinstance(row, dict) and len(row) == len(self._known or ()):
            row = dict(zip(self._known, row, strict=True))
        try:
            return (
                list(row.values())[column]
                if isinstance(row, dict) and isinstance(column, int)
                else row[column]
            )
        except (LookupError, TypeError):
            has = listed(row) if isinstance(row, dict) else f"{len(row)} with no names, so give an index"
            raise BadData(f"A request lacks the column {column!r}. Of columns, it has {has}.") from None


def _is_header(first: Any, second: Any) -> bool:
    """Of a request to a model whose columns are not known."""
    are_names = _are_texts(first) and all(
        each.lower() not in MISSING and not is_float(each) for each in first
    )
    return are_names and _are_texts(second) and any(map(is_float, second))


def _are_texts(row: Any) -> bool:
    return isinstance(row, list) and len(row) > 1 and all(isinstance(each, str) for each in row)


def _as_many_as_replies(texts: list[str], reply: bytes) -> list[Any]:
    """A list of texts is one row, or a row for each. Hugging Face replies with an object for each."""
    if re.match(rb"\s*\[[\s\[]*\{", reply) and len(json.loads(reply)) == len(texts):
        return [[each] for each in texts]
    return [texts]


def scored_rows(folder: Path, time: str, on: str | int, further: list[str | int]) -> Iterator[Predicted]:
    """Of one run of a `ScoringPipeline`."""
    table = Table(folder, {"sep": ",", "thousands": ""}, ["prediction", "prediction_0"])
    if not (table.names and (last := _PREDICTION.fullmatch(table.names[-1]))):
        raise BadData(
            "The scores have no header, so their predictions cannot be found. Give the scored data one."
        )
    # A column of the input may have a name that starts as those of the prediction do.
    is_list = (last[2] or "").isdecimal()
    own = [name for name in table.names if re.fullmatch(last[1] + (r"_\d+" if is_list else "_.+"), name)]
    own = own if last[2] else [last[0]]
    wanted = [table.index_of(on, "key"), *(table.index_of(each, "slice") for each in further)]
    for chunk in table:
        columns = [chunk.names(n).to_pylist() for n in wanted]
        for reply, key, *cells in zip(_replies(chunk, last[1], own), *columns, strict=True):
            yield Predicted(as_name(key), None, time, reply, cells)


def _replies(chunk: Chunk, name: str, columns: list[str]) -> list[Any]:
    if chunk.kind == JSON_LINES:
        return [json.loads(line)[name] for line in chunk.original]
    parts = {each.removeprefix(name).removeprefix("_"): chunk.cells[each].to_pylist() for each in columns}
    return parts.get("") or [
        _unflattened(dict(zip(parts, row, strict=True))) for row in zip(*parts.values(), strict=True)
    ]


def _unflattened(parts: dict[str, Any]) -> Any:
    """Undoes `scoring_join_script._flat`, for lists and for objects of values and lists."""
    if all(map(str.isdecimal, parts)):
        return list(parts.values())
    whole: dict[str, Any] = {}
    for key, value in parts.items():
        name, _, place = key.rpartition("_")
        if name in SCORE_KEYS and place.isdecimal():
            whole.setdefault(name, []).append(value)
        else:
            whole[key] = value
    return whole
