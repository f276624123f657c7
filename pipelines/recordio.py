"""RecordIO, the framing of records in SageMaker's Pipe mode.

A frame is a magic number, a word that holds a flag and a length, the payload, and zeros up to a multiple of
four bytes. There is no checksum. This file needs only the standard library of Python 3.8, so a script can
take it along as a dependency.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from typing import IO

MAGIC = 0xCED7230A
MAX_PART = (1 << 29) - 1
"""The most bytes that one frame holds. A longer record is written in parts."""

_HEADER = struct.Struct("<II")
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_CHUNK = 1 << 20


class RecordIOError(ValueError):
    """The data is truncated, or is not RecordIO. `offset` is the byte at which the bad frame starts."""

    def __init__(self, problem: str, offset: int) -> None:
        super().__init__(problem, offset)
        self.problem, self.offset = problem, offset

    def __str__(self) -> str:
        return f"Bad RecordIO at offset {self.offset}: {self.problem}."


def write(file: IO[bytes], records: Iterable[bytes], *, max_part: int = MAX_PART) -> int:
    """Frame each record into a binary file, and return how many there were."""
    count = 0
    for record in records:
        if not isinstance(record, (bytes, bytearray, memoryview)):
            raise TypeError(
                f"Record {count} is of type {type(record).__name__}. Give a list of bytes objects."
            )
        view, at = memoryview(bytes(record)), 0
        for header, size, padding in frames(len(view), max_part):
            for piece in (header, view[at : at + size], padding):
                _write_all(file, memoryview(piece))
            at += size
        count += 1
    return count


def frames(length: int, max_part: int = MAX_PART) -> Iterator[tuple[bytes, int, bytes]]:
    """For a record of this length: each frame's header, the size of its payload, and its padding."""
    if not 1 <= max_part <= MAX_PART:
        raise ValueError(f"max_part is {max_part!r}. Give a number of bytes from 1 to {MAX_PART}.")
    for start in range(0, max(length, 1), max_part):
        size = min(max_part, length - start)
        is_last = start + size == length
        flag = (_LAST if is_last else _MIDDLE) if start else (_WHOLE if is_last else _FIRST)
        yield _HEADER.pack(MAGIC, flag << 29 | size), size, bytes(-size % 4)


def read(file: IO[bytes]) -> Iterator[bytes]:
    """Each record of a binary file or a pipe, one at a time, with its parts joined."""
    parts: list[bytes] = []
    offset = began = 0
    while header := _take(file, _HEADER.size):
        flag, size = _parse(header, offset, inside_record=bool(parts))
        payload, padding = _take(file, size), _take(file, -size % 4)
        if missing := size + -size % 4 - len(payload) - len(padding):
            raise RecordIOError(f"the data ends {missing} bytes before the frame does", offset)
        if any(padding):
            raise RecordIOError("the padding is not zeros, so the frame's length is wrong", offset)
        parts.append(payload)
        offset += _HEADER.size + size + len(padding)
        if flag in (_WHOLE, _LAST):
            yield b"".join(parts)
            parts, began = [], offset
    if parts:
        raise RecordIOError("the data ends before the last part of the record", began)


def _parse(header: bytes, offset: int, *, inside_record: bool) -> tuple[int, int]:
    if len(header) < _HEADER.size:
        raise RecordIOError("the data ends inside a frame's header", offset)
    magic, word = _HEADER.unpack(header)
    flag = word >> 29
    if magic != MAGIC:
        raise RecordIOError(f"found {magic:#010x} in place of the magic number {MAGIC:#x}", offset)
    if flag > _LAST:
        raise RecordIOError(f"the flag is {flag}, and only 0 to 3 exist", offset)
    if inside_record and flag in (_WHOLE, _FIRST):
        raise RecordIOError("a record starts before the last one has ended", offset)
    if not inside_record and flag in (_MIDDLE, _LAST):
        raise RecordIOError("the frame continues a record that never started", offset)
    return flag, word & MAX_PART


def _take(file: IO[bytes], size: int) -> bytes:
    """Fewer bytes only at the end. A pipe gives short reads, and a corrupt length must not cost memory."""
    pieces = []
    while size and (piece := file.read(min(size, _CHUNK))):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def _write_all(file: IO[bytes], data: memoryview) -> None:
    while data:  # An unbuffered file may take only a part.
        data = data[file.write(data) :]
