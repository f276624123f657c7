"""The settings of a function that an event calls, and that so has no state to pass them."""

import json
import os
from typing import Any

SETTINGS = "PIPELINES_SETTINGS"


def settings() -> dict[str, Any]:
    found: dict[str, Any] = json.loads(os.environ[SETTINGS])
    return found
