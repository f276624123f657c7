"""Splits an evaluation's rows into the features that a model is sent, and the labels that it never sees."""

import json
import sys

from evaluation_rows import split_files, split_rows
from own_job import channel, output, run


def main() -> str | None:
    settings = json.loads("".join(sys.argv[1:]))
    split = split_files if settings["is_folder"] else split_rows
    found = split(channel(settings["name"]), output("features"), output("labels"), settings)
    print(f"{found.rows:,} rows")
    return found.hint


if __name__ == "__main__":
    run(main)
