"""Makes requests of a model's training data. Nothing says what a model takes, so there is one for each usual form."""

import base64
import csv
import io
import json
import mimetypes
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from pathlib import PurePosixPath
from typing import Any, NamedTuple, NotRequired, TypedDict

from pipelines.functions.lib.clients import client, unless_refused
from pipelines.functions.lib.s3 import split_uri

_ROWS, _LARGEST_BODY = 48, 1 << 20
_MOST_CLASSES, _COMMON = _ROWS // 2, 20
_WITH_NAMES = ("JSON Lines", "with a header", "objects", "one JSON row", "alone")
"""How the names of the forms end in which the order of the columns does not matter."""
SINGLE_ROWS = ("one CSV row", "one JSON row")
_PIECES, _PIECE = 8, 1 << 16
_CSV, _JSON, _JSON_LINES = "text/csv", "application/json", "application/jsonlines"
_TABLES = {"", ".csv", ".tsv", ".txt", ".data", ".json", ".jsonl", ".ndjson"}
_MISSING = ("", "nan", "na", "null", "none", "?")


class Request(TypedDict):
    body: str
    """In base64."""
    content_type: str
    accept: str | None
    expect: str | None
    form: NotRequired[str]
    """How its rows are written. The requests of one form differ in the column that they leave out."""
    rows: NotRequired[int]
    drawn_from: NotRequired[int]
    """How many rows were read to choose them. Of a large file, that is only a part."""
    leaves_out: NotRequired[str | None]
    """The "first" or the "last" column, whose values are the `labels`."""
    labels: NotRequired[list[str]]
    common_classes: NotRequired[list[str]]
    """If the labels are classes: those that the data has too often for another sample to lack them."""
    unnamed_columns: NotRequired[list[str]]
    """The names of its columns, if the data has them and the request does not."""
    is_numeric: NotRequired[bool]


class Table(NamedTuple):
    names: list[str] | None
    rows: list[list[Any]]
    is_json: bool


def new_request(body: bytes, content_type: str, accept: str | None = None) -> Request:
    return {
        "body": base64.b64encode(body).decode(),
        "content_type": content_type,
        "accept": accept,
        "expect": None,
    }


def requests_from(uris: Sequence[str], keys: Sequence[str] = ()) -> list[Request]:
    """From the first table among the data, or else the first small file of a known type.

    `keys` are those under which the model may look for rows in JSON.
    """
    files = [file for uri in uris for file in _first_files(uri)]
    for bucket, key, size in files:
        if _suffix(key) in _TABLES and (table := _table_in(_lines(bucket, key, size), _suffix(key))):
            return [each for each in requests_of(table, keys) if len(each["body"]) <= _LARGEST_BODY]
    for bucket, key, size in files:
        content_type = "application/x-npy" if key.endswith(".npy") else mimetypes.guess_type(key)[0]
        if content_type and size <= _LARGEST_BODY and (body := _read(bucket, key, 0, size)):
            return [new_request(body, content_type)]
    return []


def _first_files(uri: str) -> list[tuple[str, str, int]]:
    bucket, prefix = split_uri(uri)
    listed = []
    with unless_refused():
        listed = client("s3").list_objects_v2(Bucket=bucket, Prefix=prefix, MaxKeys=100).get("Contents", [])
    data = [
        each for each in listed if each["Size"] and not PurePosixPath(each["Key"]).name.startswith(("_", "."))
    ]
    return [(bucket, each["Key"], each["Size"]) for each in sorted(data, key=lambda each: -each["Size"])[:3]]


def _read(bucket: str, key: str, start: int, length: int) -> bytes:
    """A job may read data that this function may not."""
    with unless_refused():
        reply = client("s3").get_object(Bucket=bucket, Key=key, Range=f"bytes={start}-{start + length - 1}")
        return bytes(reply["Body"].read())
    return b""


def _suffix(key: str) -> str:
    return PurePosixPath(key.lower().removesuffix(".gz")).suffix


def _lines(bucket: str, key: str, size: int) -> list[str]:
    """Whole lines from all over the file, which may be sorted by its label."""
    most = _PIECES * _PIECE
    if key.endswith(".gz"):
        text = b""
        with suppress(zlib.error):
            text = zlib.decompressobj(wbits=31).decompress(_read(bucket, key, 0, most), most)
        text = text if len(text) < most else text.rpartition(b"\n")[0]
    elif size <= most:
        text = _read(bucket, key, 0, size)
    else:
        first, *others = (_read(bucket, key, n * size // _PIECES, _PIECE) for n in range(_PIECES))
        pieces = [first, *(each.partition(b"\n")[2] for each in others)]
        text = b"\n".join(each.rpartition(b"\n")[0] for each in pieces)
    return [] if b"\0" in text else io.StringIO(text.decode("utf-8-sig", "replace"), newline=None).readlines()


def _table_in(lines: list[str], suffix: str) -> Table | None:
    """Its rows are those that are complete: a model need not answer one with a gap."""
    names, is_json = None, bool(lines) and lines[0].lstrip()[:1] in ("{", "[")
    try:
        if is_json:
            records = (
                json.loads("".join(lines)) if suffix == ".json" and lines[0].lstrip()[0] == "[" else None
            )
            records = records or [json.loads(line) for line in lines if line.strip()]
            names = list(records[0]) if isinstance(records[0], dict) else None
            rows = [[each.get(name) for name in names] if names else list(each) for each in records]
        else:
            rows = list(filter(None, csv.reader(lines, delimiter="\t" if suffix == ".tsv" else ",")))
    except (ValueError, TypeError, AttributeError, csv.Error):
        return None
    if not is_json and len(rows) > 1:  # The first row may be a header, so it is never sent as data.
        first, *rows = rows
        names = first if all(isinstance(_typed(cell), str) for cell in first) else None
    width = len(names) if names else next((each for each, _ in Counter(map(len, rows)).most_common(1)), 0)
    rows = [row for row in rows if len(row) == width]
    whole = [row for row in rows if not any(str(cell).strip().lower() in _MISSING for cell in row)]
    return Table(names, whole or rows, is_json) if rows and width else None


def requests_of(table: Table, keys: Sequence[str]) -> Iterator[Request]:
    width, by_form = len(table.rows[0]), defaultdict(list)
    columns = {"first": 0, "last": width - 1} if width > 1 else {}
    for leaves_out, label in [*columns.items(), (None, None)]:
        kept = [n for n in range(width) if n != label]
        sample = _sample(table.rows, label)
        names, rows = (
            table.names and [table.names[n] for n in kept],
            [[row[n] for n in kept] for row in sample],
        )
        is_numeric = all(isinstance(_typed(cell), int | float) for row in rows for cell in row)
        classes = Counter(str(row[label]) for row in table.rows) if label is not None else Counter()
        for form, content_type, count, body in _forms(names, rows, keys, is_json=table.is_json):
            request = new_request(body.encode(), content_type)
            request.update({"form": form, "leaves_out": leaves_out, "rows": count, "is_numeric": is_numeric})
            request["drawn_from"] = len(table.rows)
            if label is not None:
                request["labels"] = [str(row[label]) for row in sample[:count]]
            if 0 < len(classes) <= _MOST_CLASSES and count > 1:
                request["common_classes"] = [each for each, often in classes.items() if often >= _COMMON]
            if names and not form.endswith(_WITH_NAMES):
                request["unnamed_columns"] = names
            by_form[form].append(request)
    return chain.from_iterable(by_form.values())


def _sample(rows: list[list[Any]], label: int | None) -> list[list[Any]]:
    """Evenly spread. Where the label has few values, each is as frequent as the data allows."""
    groups = defaultdict(list)
    for row in rows:
        groups[None if label is None else str(row[label])].append(row)
    classes = list(groups.values()) if len(groups) <= _MOST_CLASSES else [rows]
    spread = (each[:: max(len(each) * len(classes) // _ROWS, 1)] for each in classes)
    return list(filter(None, chain.from_iterable(zip_longest(*spread))))[:_ROWS]


def _forms(
    names: list[str] | None, rows: list[list[Any]], keys: Sequence[str], *, is_json: bool
) -> Iterator[tuple[str, str, int, str]]:
    """Each with its content type, its number of rows and its body. The likeliest comes first."""
    values = rows if is_json else [list(map(_typed, row)) for row in rows]
    records = [dict(zip(names, row, strict=True)) for row in values] if names else values
    if is_json:
        yield "JSON Lines", _JSON_LINES, len(rows), "\n".join(map(json.dumps, records))
    yield "CSV", _CSV, len(rows), _as_csv(rows)
    if names:
        yield "CSV with a header", _CSV, len(rows), _as_csv([names, *rows])
        yield "JSON objects", _JSON, len(rows), json.dumps(records)
    yield "JSON arrays", _JSON, len(rows), json.dumps(values)
    plain, texts = [row[0] if len(row) == 1 else row for row in values], _texts_in(values)
    for key in dict.fromkeys([*keys, "inputs", "instances"]):
        yield f"JSON {key}", _JSON, len(rows), json.dumps({key: plain})
        if key in keys and names:
            yield f"JSON {key}, as objects", _JSON, len(rows), json.dumps({key: records})
        if key in keys and texts:
            yield f"JSON {key}, the text alone", _JSON, len(rows), json.dumps({key: texts})
    yield "one CSV row", _CSV, 1, _as_csv(rows[:1])
    yield "one JSON row", _JSON, 1, json.dumps(records[0])
    for key in keys:
        yield f"one row in JSON {key}", _JSON, 1, json.dumps({key: plain[0]})
        if texts:
            yield f"one row in JSON {key}, the text alone", _JSON, 1, json.dumps({key: texts[0]})


def _texts_in(rows: list[list[Any]]) -> list[Any] | None:
    """The column of sentences, where there are others beside it, such as an id."""
    columns = [list(column) for column in zip(*rows, strict=True)]
    wordiest = max(columns, key=lambda column: sum(str(cell).count(" ") for cell in column))
    return (
        wordiest
        if len(columns) > 1 and sum(str(cell).count(" ") for cell in wordiest) > 2 * len(rows)
        else None
    )


def _as_csv(rows: Sequence[Sequence[Any]]) -> str:
    """With no last newline, to which XGBoost's server answers with an error."""
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue().removesuffix("\n")


def _typed(cell: Any) -> Any:
    if isinstance(cell, str) and cell.strip().lower() not in _MISSING:
        for number in (int, float):
            with suppress(ValueError):
                return number(cell)
    return cell
