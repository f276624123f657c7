"""Cuts a transform job's input file into the bodies of requests."""

import io
from collections.abc import Iterator
from typing import IO

from pipelines import recordio


class PayloadTooLarge(ValueError):
    def __init__(self) -> None:
        super().__init__(
            "Too much data for max payload size. Give a SplitType, or raise MaxPayloadInMB above the size "
            "of one record"
        )


def batches(file: IO[bytes], split_type: str, strategy: str, limit: int) -> Iterator[bytes]:
    """As many records as fit in `limit` bytes, or one at a time under the strategy `SingleRecord`."""
    single = strategy == "SingleRecord"
    batch = bytearray()
    for record in _records(file, split_type, limit, bare=single):
        if len(record) > limit:
            raise PayloadTooLarge
        if batch and (single or len(batch) + len(record) > limit):
            yield bytes(batch)
            batch.clear()
        batch += record
    if batch:
        yield bytes(batch)


def _records(file: IO[bytes], split_type: str, limit: int, *, bare: bool) -> Iterator[bytes]:
    """With `bare`, binary records lose their framing, as they do when SageMaker sends one per request."""
    if split_type == "Line":
        yield from iter(lambda: file.readline(limit + 1), b"")
    elif split_type == "RecordIO":
        for record in recordio.read(file):
            recordio.write(framed := io.BytesIO(), [record])
            yield record if bare else framed.getvalue()
    elif split_type == "TFRecord":
        while header := file.read(12):
            size = int.from_bytes(header[:8], "little")
            if size > limit:
                raise PayloadTooLarge
            if len(rest := file.read(size + 4)) < size + 4:
                raise ValueError("The file ends inside a TFRecord")
            yield rest[:-4] if bare else header + rest
    else:
        yield file.read(limit + 1)
