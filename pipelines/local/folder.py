"""The folder in which a local cloud keeps its files. docs/architecture.md describes the format."""

import contextlib
import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

from pipelines.errors import TargetError
from pipelines.files import atomically

FORMAT_VERSION = 1

SUBFOLDERS = (
    *("data", "deployments", "logs", "machines", "runs", "s3"),
    *("sagemaker", "tables", "unsettled", "uploads", "work"),
)


def write_json(path: Path, value: Any) -> None:
    with atomically(path) as partial:
        partial.write_text(json.dumps(value, indent=1), encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise TargetError(f"{path} is damaged ({error}). Restore it, or delete it.") from None


def slug(name: str) -> str:
    """A file name for any name, distinct even where the file system ignores case."""
    plain = re.sub(r"[^a-z0-9_-]", "_", name.lower())[:80]
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:16]
    return name if name and plain == name else f"{plain}~{digest}"


def names_in(folder: Path) -> list[str]:
    """Sorted, and without what a file manager leaves behind, such as .DS_Store."""
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))  # noqa: PTH208 - faster
    except FileNotFoundError:
        return []


def region_of(root: Path, *, any_format: bool = False) -> str | None:
    """The region that a folder's ARNs name, or None if no cloud has used it."""
    marker = root / "format.json"
    if not marker.is_file():
        return None
    match read_json(marker):
        case {"version": version} if version != FORMAT_VERSION and not any_format:
            raise TargetError(
                f"{root} has format {version}, and this release reads format {FORMAT_VERSION}. "
                "Upgrade, or use another root."
            )
        case {"version": _, "region": str(region)}:
            return region
    raise TargetError(f"{marker} is not a local cloud's. Delete {root}, or use another root.")


def make(root: Path) -> None:
    root.mkdir(parents=True, exist_ok=True)
    # The cloud writes and clears its subfolders, which must not be somebody else's.
    taken = [name for name in SUBFOLDERS if (root / name).exists()]
    if taken and region_of(root) is None:
        raise TargetError(f"{root} has a {taken[0]!r} of its own. Give LocalCloud a new folder as its root.")
    if not names_in(root) and not any(root.iterdir()):
        with contextlib.suppress(OSError):
            (root / ".gitignore").write_text("*\n")


def mark(root: Path, region: str) -> None:
    """Write `format.json` in a new folder, or check the one that is there. The caller holds the lock."""
    if (own := region_of(root)) is None:
        write_json(root / "format.json", {"version": FORMAT_VERSION, "region": region})
    elif own != region:
        raise TargetError(f"The local cloud in {root} is in {own}. For {region}, use another root.")
