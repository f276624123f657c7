"""The one way in which this library makes a file or a folder appear whole."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomically(path: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Gives a path to write to, which replaces `path` once the block has ended well.

    A crash leaves the old file or the new one, never half of either. Meanwhile it lies in a hidden folder in
    `scratch`, which must be on the same file system and is by default beside `path`.
    """
    (scratch := scratch or path.parent).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix=".", suffix=".partial", dir=scratch, ignore_cleanup_errors=True
    ) as folder:
        yield (partial := Path(folder, "partial"))
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.replace(path)
