"""What the library's own processing jobs share. Their code runs in the scikit-learn image, and on a user's Python."""

import gc
import json
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn


class BadData(Exception):
    """The files cannot be used. The message tells their owner why."""


def channel(name: str) -> Path:
    return Path(os.environ[f"SM_CHANNEL_{re.sub('[-.]', '_', name.upper())}"])


def output(name: str) -> Path:
    return Path(os.environ[f"SM_OUTPUT_{name.upper()}"])


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def arguments() -> Any:
    """The settings that were known when the pipeline was built: JSON, cut into pieces that SageMaker takes."""
    return json.loads("".join(sys.argv[1:]))


def run_settings(name: str = "settings") -> Any:
    """Those that a function of the run has written for the input `name`."""
    return read_json(channel(name) / "settings.json")


def run(main: Callable[[], str | None]) -> NoReturn:
    """What `main` returns becomes the job's ExitMessage."""
    try:
        message = main()
    except BadData as error:
        print(error, file=sys.stderr)
        _exit(1)
    if message:
        folder = Path(os.environ.get("SAGEMAKER_BASE_DIR", "/opt/ml"), "output")
        folder.mkdir(exist_ok=True)
        (folder / "message").write_text(message, encoding="utf-8")
    _exit(0)


def _exit(status: int) -> NoReturn:
    """Now and then one of pyarrow's threads aborts a Python that is shutting down, so this skips that."""
    gc.collect()  # Closes any file that is still open.
    sys.stdout.flush()
    os._exit(status)


def listed(values: Any, most: int = 300) -> str:
    """For a message."""
    return ", ".join(map(str, values))[:most]
