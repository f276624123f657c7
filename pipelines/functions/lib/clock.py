"""How a handler waits. The local cloud puts its own clock here."""

import time
from collections.abc import Callable
from contextvars import ContextVar

SLEEP: ContextVar[Callable[[float], None]] = ContextVar("sleep", default=time.sleep)


def sleep(seconds: float) -> None:
    SLEEP.get()(seconds)
