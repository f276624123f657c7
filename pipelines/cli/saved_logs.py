"""Takes the messages out of a saved log: a script's own output, or CloudWatch's in any of its wrappings."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby, islice
from typing import Any, TextIO

from pipelines.cli.failures import Refused

Record = Mapping[str, Any]
Streams = Iterator[tuple[str, Iterable[str]]]

_FIELDS = {"timestamp", "message", "ingestiontime", "logstreamname", "logstream", "log", "eventid", "ptr"}
_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)?"
# `aws logs tail` puts the stream after the time. The console and an export to S3 do not.
_STAMPED = re.compile(
    rf"(?P<timestamp>{_TIME})[ \t](?:(?P<logstream>[\w.-]+/[\w.-]*algo-\d+-\d+) )?(?P<message>.*)"
)
_AS_TEXT = re.compile(
    r"EVENTS\t(?:\d+\t\d+\t(?P<logstream>[^\t]+)|\d+)\t(?P<message>.*)\t(?P<timestamp>\d{13})", re.DOTALL
)
_HEADER = re.compile(r"==> (.+) <==")
_NOT_TEXT = re.compile("PK\x03\x04|%PDF|\ufffdPNG|[\x01-\x06]")


def streams_in(file: TextIO, name: str) -> Streams:
    """Each stream's name with its messages, oldest first. Plain text is read as it is consumed."""
    head = list(islice(file, 12))
    start = "".join(line[:1000] for line in head)
    if _NOT_TEXT.match(start) or start.count("\ufffd") + start.count("\0") > len(start) / 4:
        raise Refused(f"{name} is not a text file. Give the log as text, CSV or JSON.")
    lines = chain(head, file)
    sample = [line.strip("\r\n") for line in head if line.strip()]
    if _looks_like_json(start):
        text = "".join(lines)
        if (records := _from_json(text, name)) is not None:
            return _by_stream(records)
        lines = chain(text.split("\n"))
    elif (table := _table(sample, lines)) is not None:
        return _by_stream(table)
    elif any(map(_AS_TEXT.fullmatch, sample)):
        return _by_stream(
            match.groupdict() for line in lines if (match := _AS_TEXT.fullmatch(line.strip("\r\n")))
        )
    elif sample and _STAMPED.fullmatch(sample[0]):
        return _by_stream(_stamped(lines))
    elif len(sample) == 1 and sample[0].count("\t") > 2:  # --query 'events[].message' --output text
        lines = chain(sample[0].split("\t"), file)
    return _sections(line.rstrip("\r\n") for line in lines)


def _sections(lines: Iterable[str]) -> Streams:
    """`pipelines logs` and `tail` put a header before each stream."""
    current = "log"

    def section(line: str) -> str:
        nonlocal current
        if line.startswith("==> ") and (header := _HEADER.fullmatch(line)):
            current = header[1]
        return current

    return groupby(lines, section)


def _by_stream(records: Iterable[Record]) -> Streams:
    streams: dict[str, list[Record]] = {}
    for record in records:
        streams.setdefault(str(record.get("logstreamname") or record.get("logstream") or "log"), []).append(
            record
        )
    for name, events in streams.items():
        times = [str(event.get("timestamp") or "") for event in events]
        # Logs Insights lists the newest first, and pages that were saved backwards are out of order.
        if all(re.fullmatch(r"\d{13}|\d{4}-\d\d-\d\d[T ].*", time) for time in times):
            places = range(len(events))
            is_backward = times[0] > times[-1] and times == sorted(times, reverse=True)
            events = [
                events[at]
                for at in sorted(reversed(places) if is_backward else places, key=times.__getitem__)
            ]
        yield name, (str(event["message"]).rstrip("\r\n") for event in events if event.get("message"))


def _field(name: object) -> str:
    return re.sub(r"[^a-z]", "", str(name).lower())


def _looks_like_json(start: str) -> bool:
    return bool(
        re.match(r'\s*(\[\s*["{\[]|\{\s*"@?(events|results|timestamp|message|log|event|ingest|next))', start)
    )


def _from_json(text: str, name: str) -> list[Record] | None:
    """One document, or several in a row. None if it is a script's own lines of JSON."""
    decoder, records, at = json.JSONDecoder(strict=False), [], 0
    while begin := re.compile(r"\S").search(text, at):
        try:
            document, at = decoder.raw_decode(text, begin.start())
        except json.JSONDecodeError as error:
            if re.match(r'\s*\{\s*"(events|results)"\s*:\s*\[', text):
                raise Refused(
                    f"{name} is cut short or damaged: {error.msg} at line {error.lineno}. Save it again."
                ) from None
            return None
        if (found := _records_in(document)) is None:
            return None
        records += found
    return records


def _records_in(document: Any) -> list[Record] | None:
    match document:
        case {"events": list(items)} | {"results": list(items)}:
            return _records_in(items)
        case [{"field": _}, *_]:  # A row of `get-query-results`.
            return _records_in(
                {cell.get("field"): cell.get("value") for cell in document if isinstance(cell, dict)}
            )
        case [int(time), str(message)]:
            return [{"timestamp": time, "message": message}]
        case list():
            parts = [[{"message": item}] if isinstance(item, str) else _records_in(item) for item in document]
            return None if None in parts else [record for part in parts for record in part or ()]
        case dict():
            record = {_field(key): value for key, value in document.items()}
            if "message" in record and record.keys() <= _FIELDS:
                # Logs Insights unpacks a message that is JSON.
                is_text = isinstance(record["message"], str)
                return [record if is_text else record | {"message": json.dumps(record["message"])}]
    return None


def _table(sample: list[str], lines: Iterable[str]) -> Iterator[Record] | None:
    """CSV with any usual separator, or a table with borders, whose heading may come after a title."""
    for heading in sample:
        for separator in ",;\t|":
            names = [_field(cell) for cell in heading.split(separator)]
            if "message" in names and {"timestamp", "message"} <= set(names) <= _FIELDS | {""}:
                return _rows(lines, heading, names, separator)
    return None


def _rows(lines: Iterable[str], heading: str, names: list[str], separator: str) -> Iterator[Record]:
    rest = iter(lines)
    next(line for line in rest if line.strip("\r\n") == heading)
    csv.field_size_limit(min(sys.maxsize, 2**31 - 1))
    quote = None if separator == "|" else '"'
    at = names.index("message")
    for cells in csv.reader(rest, delimiter=separator, quotechar=quote, skipinitialspace=True):
        end = at + 1 + max(len(cells) - len(names), 0)  # A message may hold the separator unquoted.
        cells[at:end] = [separator.join(cells[at:end])]
        record = dict(zip(names, map(str.strip, cells), strict=False))
        if re.search(r"\d", record.get("timestamp", "")):
            yield record


def _stamped(lines: Iterable[str]) -> Iterator[Record]:
    record: Record = {}
    for line in lines:
        stamped = _STAMPED.fullmatch(line.rstrip("\r\n"))
        record = stamped.groupdict() if stamped else {**record, "message": line}
        yield record
