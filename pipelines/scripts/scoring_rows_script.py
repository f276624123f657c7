"""Writes the requests for this instance's share of the files that are to be scored."""

import hashlib
import json
import shutil
import sys
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from own_job import BadData, arguments, channel, listed, output, run, run_settings
from request_files import Requests
from table_files import Table


def cut_rows(data: Path, features: Path, kept: Path, plans: Path, settings: Mapping[str, Any]) -> str | None:
    """`kept` gets a copy of each file, which may change before its scores are written. Gives a hint for a failure.

    `plans` gets a file that says how they were read, and which requests belong to each.
    """
    known, exclude = settings["columns"], settings["exclude"]
    table = Table(data, settings, [*(known or ()), *(each for each in exclude if isinstance(each, str))])
    if table.is_empty and settings["instances"] == 1:
        raise BadData("The data has no rows.")
    if not table.width:
        return None
    sent = _columns_to_send(table, known, exclude)
    names = table.names and [table.names[n] for n in sent]
    hint = (
        _check_order(names or [], settings.get("order", []))
        if "json" not in settings["content_type"]
        else None
    )
    requests, files = Requests(features, settings["content_type"], sent, names), {}
    # No two instances have the same first file.
    stem = hashlib.sha256(min(table.files).encode()).hexdigest()[:16]
    for file, chunks in groupby(table, key=lambda chunk: chunk.file):
        before = len(requests.written)
        for chunk in filter(len, chunks):
            requests.write(chunk, stem)
        files[file] = requests.written[before:]
        (kept / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(table.files[file], kept / file)
    options = {"sep": settings.get("sep"), "header": table.header}
    plan = {"options": options, "sent": names or [str(len(sent))], "files": files}
    (plans / f"{stem}.json").write_text(json.dumps(plan))
    print(f"{sum(each.rows for each in requests.written):,} rows")
    return hint or requests.hint


def _columns_to_send(table: Table, known: list[str] | None, exclude: list[str | int]) -> list[int]:
    if known and table.names:
        return table.indexes_of(known, "data")
    sent = table.columns_but(table.index_of(column, "excluded") for column in exclude)
    if not sent or (known and len(sent) != len(known)):
        needs = f"{len(known)}: {listed(known)}" if known else "at least one"
        raise BadData(
            f"The model would be sent {len(sent)} columns, and it takes {needs}. Start each file with a header and "
            "nothing above it, or correct exclude."
        )
    return sent


def _check_order(names: list[str], order: list[str]) -> str | None:
    """`order` is that of the model's training data. Gives a hint for a failure.

    It sorts no columns, since only the script knows whether it does so itself.
    """
    if [each for each in names if each in order] != [each for each in order if each in names]:
        raise BadData(
            f"The data has the columns {listed(names)}, and the model's training data had {listed(order)}. The "
            "model is sent no names, so put them in that order, or release it with an evaluation."
        )
    if names and order and len(names) != len(order):
        return f"The model was sent the columns {listed(names)}, and its training data had {listed(order)}."
    return None


def main() -> str | None:
    # The columns of another pipeline's model are only known during the run.
    settings = arguments() if sys.argv[1:] else run_settings()
    return cut_rows(channel("data"), output("features"), output("rows"), output("plans"), settings)


if __name__ == "__main__":
    run(main)
