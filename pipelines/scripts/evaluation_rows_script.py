"""Splits an evaluation's rows into requests and labels, and writes what the data checks find to `checks.json`."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from data_checks import changed_names, changed_values, emptied_slices, finding
from evaluation_rows import Split, split_files, split_rows
from overlap_check import overlap
from own_job import arguments, channel, output, run, run_settings


def check_data(
    split: Split, settings: Mapping[str, Any], found: Mapping[str, Path]
) -> Iterator[dict[str, Any]]:
    """`found` has those of the folders `profile`, `captured` and `training` that there is anything for."""
    if "training" in found and (change := overlap(split, found["training"], settings)):
        yield finding(None, change)
    is_ordered = settings["content_type"] == "text/csv"
    yield from (renamed := list(changed_names(settings["live_columns"], split.names, is_ordered=is_ordered)))
    if "profile" in found and not renamed:
        before = pq.read_table(found["profile"] / "profile.parquet")
        yield from changed_values(before, split.profile, found.get("captured"), split.names)
        yield from emptied_slices(before, split.profile)


def main() -> str | None:
    settings = arguments() | run_settings("checks.settings")
    stored, split_data = output("labels"), split_files if settings["is_folder"] else split_rows
    split = split_data(channel(settings["name"]), output("features"), stored, settings)
    pq.write_table(split.profile, stored / "profile.parquet")
    found = {name: channel(f"checks.{name}") for name, is_there in settings["has"].items() if is_there}
    findings = list(check_data(split, settings, found))
    (stored / "checks.json").write_text(json.dumps(findings))
    print(f"{split.rows:,} rows", *findings, sep="\n")
    return split.hint


if __name__ == "__main__":
    run(main)
