"""A processing script. It writes the lines of all its inputs, with its tag added, to each of its outputs."""

import argparse
import os
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--tag", default="")
parser.add_argument("--skip", default="", help="An output to leave empty.")
args = parser.parse_args()


def folders(kind):
    found = {
        name.removeprefix(kind).lower(): Path(path)
        for name, path in os.environ.items()
        if name.startswith(kind)
    }
    return {name: path for name, path in sorted(found.items()) if name != "code"}


lines = [
    line
    for folder in folders("SM_CHANNEL_").values()
    for path in sorted(folder.iterdir())
    for line in path.read_text(errors="replace").splitlines()[:5]
]
print(f"read {len(lines)} lines")
if "crash" in lines:
    raise ZeroDivisionError("the split broke")
time.sleep(60 if "sleep" in lines else 0)
for name, folder in folders("SM_OUTPUT_").items():
    (folder / "rows.csv").write_text(
        "" if name == args.skip else "".join(f"{line}{args.tag}\n" for line in lines)
    )
